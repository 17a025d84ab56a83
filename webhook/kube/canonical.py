"""Compares pieces of a pod spec by what they mean, not by how they are written."""

import json
from typing import Any

from webhook.kube import selectors


def canonical_form(value: Any) -> str:
    """Equal for values that differ only in order, repetition or the spelling of a selector.

    Pods carry hashes of this text, so a change to it makes every running pod look out of date.
    """
    if isinstance(value, list):
        return "[" + ",".join(sorted({canonical_form(item) for item in value})) + "]"
    if not isinstance(value, dict):
        return json.dumps(value)
    fields = {key: item for key, item in value.items() if item not in ([], "", None)}
    for key in fields.keys() & ("labelSelector", "namespaceSelector"):
        if isinstance(fields[key], dict):  # It is text if this is merely some label's key.
            fields[key] = [str(requirement) for requirement in selectors.from_selector(fields[key])]
    pairs = (f"{key}:{canonical_form(item)}" for key, item in sorted(fields.items()))
    return "{" + ",".join(pairs) + "}"
