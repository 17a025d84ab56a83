"""ANDs hard node constraints, leaving out those that would leave the pod no node."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from webhook.kube import node_affinity
from webhook.kube.objects import NodeTerm
from webhook.placement.decision import Notice
from webhook.rules.model import Rule


@dataclass(frozen=True)
class Constraint:
    """What is kept or left out as a whole: one nodeSelector key, or a rule's required affinity."""

    rule: str
    selector: dict[str, str]
    terms: list[NodeTerm]

    def __str__(self) -> str:
        if self.terms:
            return "required node affinity"
        return f"nodeSelector {node_affinity.describe(self.selector, [])}"


def constraints_of(rule: Rule) -> list[Constraint]:
    keys = [Constraint(rule.name, {k: v}, []) for k, v in sorted(rule.node_selector.items())]
    return [*keys, Constraint(rule.name, {}, rule.node_terms)] if rule.node_terms else keys


@dataclass
class Narrowed:
    selector: dict[str, str]
    terms: list[NodeTerm]
    kept: list[Constraint] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


def narrow(
    selector: dict[str, str],
    terms: list[NodeTerm],
    constraints: Iterable[Constraint],
    conflicts_with: str,
) -> Narrowed:
    """Adds the constraints, strongest first. A warning says that one lost to `conflicts_with`."""
    result = Narrowed(selector, terms)
    for constraint in constraints:
        selector = constraint.selector | result.selector
        joined = node_affinity.intersect(result.terms, constraint.terms)
        same_values = constraint.selector.items() <= selector.items()
        if joined is None:
            problem = f"with {conflicts_with} it makes {node_affinity.TOO_MUCH}"
        elif not same_values or not node_affinity.allows_any_node(selector, joined):
            problem = f"it contradicts {conflicts_with}"
        else:
            result.selector, result.terms = selector, joined
            result.kept.append(constraint)
            continue
        text = f"rule {constraint.rule}: its {constraint} is left out: {problem}"
        result.warnings.append(Notice("constraint-left-out", text, constraint.rule))
    return result
