"""From the bytes of a file to YAML nodes, and from those to values."""

import json
import re
from collections.abc import Callable
from typing import Any

import yaml

from webhook.yamlfile.bounds import MAX_DEPTH, Unreadable, check_bounds

# JSON may write an emoji as two escapes, which YAML does not read.
_JSON_ESCAPES = re.compile(rb"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}")
_STANDARD_TAG = "tag:yaml.org,2002:"
# The tag is not quoted: it may be a password that starts with an exclamation mark.
FOREIGN_TAG = "YAML reads a value that starts with ! as a tag; put the value in quotes"

# A mapping's key and value, by the text of the key.
Entries = dict[str, tuple[yaml.Node, yaml.Node]]


def compose(text: bytes) -> list[yaml.Node]:
    """The root of each document that is not empty. Raises Unreadable."""
    if text.lstrip().startswith(b"{"):
        text = _JSON_ESCAPES.sub(_as_yaml_escape, text)
    try:
        check_bounds(text)
        return [root for root in yaml.compose_all(text, yaml.CSafeLoader) if not is_null(root)]
    except yaml.YAMLError as error:
        raise Unreadable.because(error, text) from None


def _as_yaml_escape(match: re.Match[bytes]) -> bytes:
    character = json.loads(b'"%s"' % match[0])
    return match[0] if character == "\\" else b"\\U%08x" % ord(character)


def line_of(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def is_null(node: yaml.Node) -> bool:
    return node.tag == f"{_STANDARD_TAG}null"


def has_foreign_tag(node: yaml.Node) -> bool:
    return not node.tag.startswith(_STANDARD_TAG)


def check_depth(node: yaml.Node, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Unreadable(line_of(node), f"aliases nest more than {MAX_DEPTH} levels deep")


def entries(
    node: yaml.Node,
    on_duplicate: Callable[[yaml.Node, yaml.Node], None] | None = None,
    depth: int = 0,
) -> Entries:
    """With `<<` merged in. `on_duplicate` is given a repeated key, and its earlier twin."""
    if not isinstance(node, yaml.MappingNode) or depth > MAX_DEPTH:
        raise Unreadable(line_of(node), "<< takes a mapping or a list of mappings")
    own: Entries = {}
    merged: Entries = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise Unreadable(line_of(key), "a key must be text; is a template unrendered?")
        if key.value == "<<":
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                merged = entries(source, on_duplicate, depth + 1) | merged
            continue
        if on_duplicate and key.value in own:
            on_duplicate(key, own[key.value][0])
        own[key.value] = key, value
    return merged | own


def child(node: yaml.Node | None, name: str) -> yaml.Node | None:
    if not isinstance(node, yaml.MappingNode):
        return None
    entry = entries(node).get(name)
    return entry[1] if entry else None


def as_json(node: yaml.Node, depth: int = 0) -> Any:
    """As in a manifest: numbers and booleans are typed, dates stay text, empty keys are dropped."""
    check_depth(node, depth)
    if has_foreign_tag(node):
        raise Unreadable(line_of(node), FOREIGN_TAG)
    if isinstance(node, yaml.MappingNode):
        given = ((name, value) for name, (_, value) in entries(node).items() if not is_null(value))
        return {name: as_json(value, depth + 1) for name, value in given}
    if isinstance(node, yaml.SequenceNode):
        return [as_json(item, depth + 1) for item in node.value]
    if node.tag.removeprefix(_STANDARD_TAG) not in ("null", "bool", "int", "float"):
        return node.value
    try:
        return yaml.constructor.SafeConstructor().construct_object(node)
    except (LookupError, ValueError):
        raise Unreadable(line_of(node), "has a value that does not fit its !! tag") from None
