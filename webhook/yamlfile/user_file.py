"""Reads the other YAML that operators write as rules are read: as typed, and with line numbers."""

from webhook.yamlfile.bounds import Unreadable
from webhook.yamlfile.document import BadFile, Document, Problem


def read_mapping(text: bytes, source: str, hint: str) -> Document:
    """`hint` says what the file should look like. Raises BadFile."""
    try:
        document = Document(text, hint)
    except Unreadable as error:
        raise BadFile(source, [Problem(error.line, "", str(error))]) from None
    if not isinstance(document.data, dict):
        raise BadFile(source, [Problem(1, "", f"is not a YAML mapping; {hint}")])
    return document
