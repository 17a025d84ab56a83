"""Reads an operator's YAML into plain values, and remembers the line of each.

Every scalar stays the text that was typed: the schema knows where Kubernetes wants a number, and
YAML's own guess would turn the label value 1.10 into 1.1.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from webhook.names import RULES_KEY
from webhook.yamlfile.bounds import MAX_DEPTH, Unreadable, check_bounds

MAX_BYTES = 2**20
MAX_PROBLEMS = 1000
# JSON may write an emoji as two escapes, which YAML does not read.
_JSON_ESCAPES = re.compile(rb"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}")

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    line: int
    path: str
    message: str

    def located(self, source: str) -> str:
        return ": ".join(filter(None, [f"{source}:{self.line}", self.path, self.message]))


class BadFile(Exception):
    def __init__(self, source: str, problems: list[Problem]) -> None:
        self.problems = sorted(problems, key=lambda problem: problem.line)
        self.lines = [problem.located(source) for problem in self.problems]
        super().__init__("\n".join(self.lines))


def quoted(value: object) -> str:
    """A user's text for a message: short, and with no character that could break a line."""
    text = str(value)
    return json.dumps(
        text if len(text) <= 80 else text[:77] + "...", ensure_ascii=not text.isprintable()
    )


class Document:
    """The values of a file, and the problems found in them so far."""

    def __init__(self, text: bytes | str, hint: str) -> None:
        """Takes YAML, or a ConfigMap of rules. `hint` says what to write. Raises Unreadable."""
        self.problems: list[Problem] = []
        # By the id of a mapping or a list, the line of each key or index.
        self._lines: dict[int, Mapping[Any, int]] = {}
        self._first_line = 1
        roots = _compose(text)
        if embedded := [
            node for root in roots if (node := _child(_child(root, "data"), RULES_KEY))
        ]:
            roots = self._compose_embedded(embedded[0])
        if not roots:
            raise Unreadable(1, f"is empty; {hint}")
        if len(roots) > 1:
            raise Unreadable(self._line(roots[1]), "a second document; put everything in one")
        if getattr(_child(roots[0], "kind"), "value", None) == "ConfigMap":
            raise Unreadable(self._line(roots[0]), f"the ConfigMap has no key {RULES_KEY} in data")
        self._root_line = self._line(roots[0])
        self.data = self._convert(roots[0], ())

    def report(self, path: Path, message: str) -> None:
        """At the line of as much of the path as the file has."""
        line, value = self._root_line, self.data
        for step in path:
            lines = self._lines.get(id(value), {})
            if step not in lines:
                break
            line, value = lines[step], value[step]
        self._report_at(line, path, message)

    def _report_at(self, line: int, path: Path, message: str) -> None:
        if len(self.problems) > MAX_PROBLEMS:
            return
        if len(self.problems) == MAX_PROBLEMS:
            message = "not checked from here on: there are too many problems"
        steps = (
            f"[{step}]" if isinstance(step, int) else f".{quoted(step)[1:-1]}" for step in path
        )
        self.problems.append(Problem(line, "".join(steps).lstrip("."), message))

    def _compose_embedded(self, node: yaml.Node) -> list[yaml.Node]:
        if not isinstance(node, yaml.ScalarNode):
            raise Unreadable(self._line(node), f"the rules must be text: write `{RULES_KEY}: |`")
        # In a block the lines are those of the outer file. In a quoted string they are its own.
        self._first_line = self._line(node) + 1 if node.style == "|" else 1
        try:
            return _compose(node.value)
        except Unreadable as error:
            raise Unreadable(error.line + self._first_line - 1, str(error)) from None

    def _line(self, node: yaml.Node) -> int:
        return int(node.start_mark.line + self._first_line)

    def _convert(self, node: yaml.Node, path: Path) -> Any:
        if len(path) > MAX_DEPTH:
            raise Unreadable(self._line(node), f"aliases nest more than {MAX_DEPTH} levels deep")
        if not node.tag.startswith("tag:yaml.org"):
            message = f"YAML reads {quoted(node.tag)} as a tag; put the value in quotes"
            self._report_at(self._line(node), path, message)
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, path)
        if isinstance(node, yaml.SequenceNode):
            items = [self._convert(item, (*path, i)) for i, item in enumerate(node.value)]
            self._lines[id(items)] = dict(enumerate(map(self._line, node.value)))
            return items
        return None if _is_null(node) else node.value

    def _convert_mapping(self, node: yaml.MappingNode, path: Path) -> dict[str, Any]:
        entries = self._entries(node, path, depth=0).items()
        result = {name: self._convert(value, (*path, name)) for name, (_, value) in entries}
        self._lines[id(result)] = {name: self._line(key) for name, (key, _) in entries}
        return result

    def _entries(self, node: yaml.Node, path: Path, depth: int) -> dict[str, Any]:
        """A mapping's (key, value) nodes by name, with `<<` merged in."""
        if not isinstance(node, yaml.MappingNode) or depth > MAX_DEPTH:
            raise Unreadable(self._line(node), "<< takes a mapping or a list of mappings")
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise Unreadable(self._line(key), "a key must be text; is a template unrendered?")
            if key.value == "<<":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self._entries(source, path, depth + 1) | merged
                continue
            if key.value in own:
                message = f"duplicate key; it is already on line {self._line(own[key.value][0])}"
                self._report_at(self._line(key), (*path, key.value), message)
            own[key.value] = key, value
        return merged | own


def _compose(text: bytes | str) -> list[yaml.Node]:
    text = text.encode() if isinstance(text, str) else text
    if len(text) > MAX_BYTES:
        raise Unreadable(1, "is larger than the limit of 1 MiB")
    if text.lstrip().startswith(b"{"):
        text = _JSON_ESCAPES.sub(_as_yaml_escape, text)
    try:
        check_bounds(text)
        return [root for root in yaml.compose_all(text, yaml.CBaseLoader) if not _is_null(root)]
    except yaml.YAMLError as error:
        raise Unreadable.because(error, text) from None


def _as_yaml_escape(match: re.Match[bytes]) -> bytes:
    character = json.loads(b'"%s"' % match[0])
    return match[0] if character == "\\" else b"\\U%08x" % ord(character)


def _is_null(node: yaml.Node) -> bool:
    plain = isinstance(node, yaml.ScalarNode) and not node.style
    return plain and node.value in ("", "~", "null", "Null", "NULL")


def _child(node: yaml.Node | None, name: str) -> yaml.Node | None:
    entries = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for key, value in entries if key.value == name), None)
