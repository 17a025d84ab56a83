"""Requirements on labels, as label selectors and node selector terms state them."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from webhook.kube.objects import Expression, LabelSelector


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str]

    def allows(self, value: str | None) -> bool:
        """Whether the label may have this value. None is a missing label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        bound = self.bound()
        if bound is None or value is None or not value.isdecimal():
            return False
        return int(value) > bound if self.operator == "Gt" else int(value) < bound

    def bound(self) -> int | None:
        """The number after Gt or Lt. The API server admits pods where it is none."""
        try:
            (text,) = self.values
            return int(text)
        except ValueError:
            return None

    def __str__(self) -> str:
        values = ",".join(sorted(self.values))
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={values}"
        return f"{self.key} {self.operator} {values}".rstrip()


def from_expressions(expressions: Iterable[Expression], key_prefix: str = "") -> list[Requirement]:
    return [
        Requirement(key_prefix + e["key"], e["operator"], frozenset(e.get("values", ())))
        for e in expressions
    ]


def from_labels(labels: Mapping[str, str]) -> list[Requirement]:
    return [Requirement(key, "In", frozenset([value])) for key, value in labels.items()]


def from_selector(selector: LabelSelector) -> list[Requirement]:
    expressions = from_expressions(selector.get("matchExpressions", ()))
    return from_labels(selector.get("matchLabels", {})) + expressions


def satisfied(requirements: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    return all(each.allows(labels.get(each.key)) for each in requirements)


def satisfiable(requirements: Iterable[Requirement]) -> bool:
    """False only where no set of labels could meet all the requirements."""
    by_key: dict[str, list[Requirement]] = {}
    for requirement in requirements:
        by_key.setdefault(requirement.key, []).append(requirement)
    return all(_some_value_meets(group) for group in by_key.values())


def _some_value_meets(group: list[Requirement]) -> bool:
    operators = {requirement.operator for requirement in group}
    if "DoesNotExist" in operators:
        return all(requirement.allows(None) for requirement in group)
    # A label cannot hold a negative number.
    above = max((r.bound() or 0 for r in group if r.operator == "Gt"), default=-1)
    below = min((r.bound() or 0 for r in group if r.operator == "Lt"), default=math.inf)
    if "In" not in operators:
        return above + 1 < below
    listed = frozenset.intersection(*(r.values for r in group if r.operator == "In"))
    candidates = listed.difference(*(r.values for r in group if r.operator == "NotIn"))
    if operators.isdisjoint({"Gt", "Lt"}):
        return bool(candidates)
    return any(value.isdecimal() and above < int(value) < below for value in candidates)
