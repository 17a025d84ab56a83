"""Reads the other YAML that operators write as rules are read: as typed, and with line numbers."""

from webhook.kube.yaml_input import Unreadable
from webhook.rules.document import Document, Problem


class BadFile(Exception):
    def __init__(self, source: str, problems: list[Problem]) -> None:
        in_order = sorted(problems, key=lambda problem: problem.line)
        self.lines = [problem.located(source) for problem in in_order]
        super().__init__("\n".join(self.lines))


def read_mapping(text: bytes, source: str, hint: str) -> Document:
    """`hint` says what the file should look like. Raises BadFile."""
    try:
        document = Document(text)
    except Unreadable as error:
        fault, _, advice = str(error).partition("; ")
        message = f"{fault}; {hint}" if "rules" in advice else str(error)
        raise BadFile(source, [Problem(error.line, "", message)]) from None
    if not isinstance(document.data, dict):
        raise BadFile(source, [Problem(1, "", f"is not a YAML mapping; {hint}")])
    return document
