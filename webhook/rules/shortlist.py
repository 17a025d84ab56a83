"""The rules that might match a pod, found without trying each one."""

from collections import defaultdict
from functools import lru_cache

from webhook.rules.model import Rule, Rules, Subject

# The rules that read one field: by the length of the prefix that they want, and then that prefix.
_ByPrefix = defaultdict[int, defaultdict[str, list[int]]]


def shortlist(rules: Rules, pod: Subject) -> list[Rule]:
    """In file order. It has every rule that matches, or that might if the labels were known."""
    fields = {
        "namespace": {"": pod.namespace},
        "labels": pod.labels,
        "annotations": pod.annotations,
        "namespace_labels": pod.namespace_labels,
    }
    found: set[int] = set()
    for (field, key), by_length in _index(rules).items():
        if (values := fields[field]) is None:
            return list(rules)
        if key in values:
            for length, by_prefix in by_length.items():
                found.update(by_prefix.get(values[key][:length], ()))
    return [rules[position] for position in sorted(found)]


@lru_cache(maxsize=2)  # The rules in force, and those that drift previews.
def _index(rules: Rules) -> dict[tuple[str, str], _ByPrefix]:
    index: dict[tuple[str, str], _ByPrefix] = defaultdict(
        lambda: defaultdict(lambda: defaultdict(list))
    )
    for position, rule in enumerate(rules):
        field, key, prefixes = rule.match.gate
        for prefix in prefixes:
            index[field, key][len(prefix)][prefix].append(position)
    return index
