"""The checks that YAML from a user passes before anything is built from it."""

import yaml

MAX_DEPTH = 100
# Characters that aliases may add. Ten nested aliases of ten would otherwise expand to gigabytes.
MAX_ALIAS_EXPANSION = 2**20


class Unreadable(ValueError):
    """Text that is no YAML, or too much of it."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line

    @classmethod
    def because(cls, error: yaml.YAMLError, data: bytes) -> "Unreadable":
        if not isinstance(error, yaml.MarkedYAMLError):
            return cls(1, "is not text; save the file as UTF-8")
        message = " ".join(filter(None, [error.problem, error.context]))
        if "\N{NO-BREAK SPACE}".encode() in data:
            message += "; the file has no-break spaces, as pasted text can: replace them"
        elif data.lstrip().startswith(b"```"):
            message += "; remove the ``` lines"
        elif "alias" in message:
            message += '; put a value that starts with * in quotes, like "*-ci"'
        elif "cannot start any token" in message:
            message += "; indent with spaces, not tabs, and quote values that start with @ or %"
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        return cls(line, f"not valid YAML: {message}")


def check_bounds(text: bytes) -> None:
    """Refuses deep nesting and alias bombs from the event stream, which expands nothing."""
    sizes: dict[str | None, int] = {}  # by anchor
    open_collections: list[tuple[str | None, int]] = []
    size = expansion = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            size += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, size))
            size += 1
            if len(open_collections) > MAX_DEPTH:
                raise Unreadable(line, f"is nested more than {MAX_DEPTH} levels deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            sizes[anchor] = size - start
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_collections):
                raise Unreadable(line, f"the alias *{event.anchor} refers to itself")
            size += sizes.get(event.anchor, 0)
            expansion += sizes.get(event.anchor, 0)
            if expansion > MAX_ALIAS_EXPANSION:
                raise Unreadable(line, "aliases expand to more than the limit of 1 MiB")
