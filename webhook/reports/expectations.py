"""Holds what the rules do to a pod against what an operator expects of them."""

import difflib
from collections.abc import Iterator
from typing import Any

from webhook.kube import Json
from webhook.kube.fit import misfit
from webhook.kube.pod import DEFAULT_SCHEDULER, effective_requests
from webhook.kube.quantity import parse_quantity
from webhook.reports.expectation_file import Case, Expect, Node
from webhook.reports.explain import Explanation, explain
from webhook.rules.model import Rules
from webhook.yamlfile.manifests import to_yaml


def failures(case: Case, pod: Json, rules: Rules) -> list[str]:
    """The lines of a diff from expected to actual, and then notes. No lines are a pass.

    Raises ValueError for a request that is no quantity.
    """
    result = explain(pod, rules, case.namespace, case.namespace_labels)
    expected = case.expect.model_dump(exclude_defaults=True, exclude={"runs_on", "kept_off"})
    actual = _actual(case.expect, result)
    lines = _diff(expected, {key: _as_expected(expected[key], actual[key]) for key in expected})
    lines += _node_failures(case.expect, result.after["spec"])
    return lines and [*lines, *_notes(result)]


def _actual(expect: Expect, result: Explanation) -> Json:
    decision, spec = result.decision, result.after["spec"]
    return {
        "rules": decision.rules,
        "unchanged": not decision.patch,
        # A piece of a warning stands for the whole of it.
        "warnings": [
            next((piece for piece in expect.warnings or () if piece in warning), warning)
            for warning in decision.warnings
        ],
        "metadata": result.after["metadata"],
        "spec": {"schedulerName": DEFAULT_SCHEDULER, **spec},
        "requests": _requests(expect.requests or {}, spec),
    }


def _requests(expected: dict[str, str], spec: Json) -> dict[str, str]:
    """The whole pod's. An amount that is as expected is spelt as expected."""
    amounts = effective_requests(spec)
    spelt = {name: _spell(name, amount) for name, amount in amounts.items()}
    return spelt | {k: v for k, v in expected.items() if parse_quantity(v) == amounts.get(k, 0)}


def _spell(name: str, amount: Any) -> str:
    for suffix in () if name == "cpu" else ("Gi", "Mi", "G", "M"):
        if amount % parse_quantity(f"1{suffix}") == 0:
            return f"{amount // parse_quantity(f'1{suffix}')}{suffix}"
    return f"{amount.normalize():f}"


def _as_expected(expected: Any, actual: Any) -> Any:
    """The actual value, put in the expected one's terms: equal to it exactly where it meets it.

    A mapping is held to the keys that are named, and a list to all its items, in any order.
    """
    if expected in (None, [], {}):
        return expected if actual in (None, [], {}) else actual
    if isinstance(expected, dict) and isinstance(actual, dict | None):
        found = {
            key: _as_expected(value, (actual or {}).get(key)) for key, value in expected.items()
        }
        return {
            key: value for key, value in found.items() if value is not None or expected[key] is None
        }
    if isinstance(expected, list) and isinstance(actual, list):
        return _list_as_expected(expected, actual)
    # The file's scalars are the text that was typed.
    return expected if isinstance(actual, int) and str(actual) == expected else actual


def _list_as_expected(expected: list[Any], actual: list[Any]) -> list[Any]:
    meets = [[i for i, a in enumerate(actual) if _as_expected(e, a) == e] for e in expected]
    taken: dict[int, int] = {}  # Which expected item each actual one answers for.

    def pair(item: int, tried: set[int]) -> bool:
        """A vague item gives way to a precise one, if it can be met by another."""
        for index in meets[item]:
            if index not in tried:
                tried.add(index)
                if index not in taken or pair(taken[index], tried):
                    taken[index] = item
                    return True
        return False

    met = [item for number, item in enumerate(expected) if pair(number, set())]
    return met + [item for index, item in enumerate(actual) if index not in taken]


def _diff(expected: Json, actual: Json) -> list[str]:
    differing = [key for key in expected if expected[key] != actual[key]]
    if not differing:
        return []
    old, new = (
        to_yaml({key: _text(side[key]) for key in differing}, sort_keys=True).splitlines()
        for side in (expected, actual)
    )
    return list(difflib.unified_diff(old, new, n=len(old) + len(new), lineterm=""))[3:]


def _text(value: Any) -> Any:
    """With numbers as text, so that the two sides do not differ in their quotes."""
    if isinstance(value, dict):
        return {key: _text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_text(item) for item in value]
    return str(value) if type(value) is int else value


def _node_failures(expect: Expect, spec: Json) -> Iterator[str]:
    def reason(node: Node) -> str | None:
        fields = node.model_dump()
        return misfit(spec, {"metadata": fields, "spec": fields})

    for index, node in enumerate(expect.runs_on):
        if why := reason(node):
            yield f"! runsOn[{index}]: {why}"
    for index, node in enumerate(expect.kept_off):
        if not reason(node):
            yield f"! keptOff[{index}]: nothing keeps the pod off this node"


def _notes(result: Explanation) -> Iterator[str]:
    decision = result.decision
    if decision.outcome == "skipped":
        yield f"# the pod is left alone: {decision.reason}"
        return
    for rule, miss in result.misses.items():
        if miss:
            yield f"# rule {rule.name} does not match: {miss}"
