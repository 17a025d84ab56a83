"""ANDs hard node constraints, leaving out those that would leave the pod no node."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from webhook.kube import Json, node_affinity
from webhook.rules.model import Rule


@dataclass(frozen=True)
class Constraint:
    """What is kept or left out as a whole: one nodeSelector key, or a rule's required affinity."""

    rule: str
    selector: dict[str, str]
    terms: list[Json]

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
    terms: list[Json]
    kept: list[Constraint] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def narrow(
    selector: dict[str, str], terms: list[Json], constraints: Iterable[Constraint], rival: str
) -> Narrowed:
    """Adds the constraints, strongest first. `rival` names whatever one of them can lose to."""
    result = Narrowed(selector, terms)
    for constraint in constraints:
        selector = constraint.selector | result.selector
        joined = node_affinity.intersect(result.terms, constraint.terms)
        if joined is None:
            problem = f"with {rival} it makes {node_affinity.TOO_MUCH}"
        elif constraint.selector.items() <= selector.items() and node_affinity.allows_any_node(
            selector, joined
        ):
            result.selector, result.terms = selector, joined
            result.kept.append(constraint)
            continue
        else:
            problem = f"it contradicts {rival}"
        result.warnings.append(f"rule {constraint.rule}: its {constraint} is left out: {problem}")
    return result
