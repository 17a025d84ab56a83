"""The rules that might match a pod, found without trying each one.

Each block of a `match` is filed under one of its keys, by how a matching value must start.
"""

from collections import defaultdict
from functools import lru_cache

from webhook.rules.matching import Matcher, Source, Subject
from webhook.rules.model import Rule, Rules

# Positions in the file, by the length of a prefix and then by that prefix.
_ByPrefix = dict[int, dict[str, list[int]]]


def shortlist(rules: Rules, pod: Subject) -> list[Rule]:
    """In file order. It has every rule that matches, or that might if the labels were known."""
    found: set[int] = set()
    for (source, key), by_length in _index(rules).items():
        if source == "namespaceSelector" and pod.namespace_labels is None:
            return list(rules)
        for value in pod.values(source, key):
            for length, by_prefix in by_length.items():
                found.update(by_prefix.get(value[:length], ()))
    return [rules[position] for position in sorted(found)]


@lru_cache(maxsize=2)  # The rules in force, and those that drift previews.
def _index(rules: Rules) -> dict[tuple[Source, str], _ByPrefix]:
    index: dict[tuple[Source, str], _ByPrefix] = defaultdict(dict)
    for position, rule in enumerate(rules):
        for block in rule.match:
            source, key, prefixes = _most_selective(block)
            for prefix in prefixes:
                by_prefix = index[source, key].setdefault(len(prefix), {})
                by_prefix.setdefault(prefix, []).append(position)
    return index


def _most_selective(block: Matcher) -> tuple[Source, str, set[str]]:
    keys: list[tuple[Source, str, set[str]]] = [("namespaces", "", {""})]  # Every pod has one.
    keys += [(test.source, test.key, test.globs.prefixes()) for test in block.tests]
    for required in block.pod_selector:
        if required.operator == "In":
            keys.append(("podSelector", required.key, set(required.values)))
    for required in block.namespace_selector:
        if required.operator == "In":
            keys.append(("namespaceSelector", required.key, set(required.values)))
    # Many rules share a workload, and an empty prefix rules nothing out. Of equals, the last wins.
    return max(reversed(keys), key=lambda each: ("" not in each[2], each[0] != "workloads"))
