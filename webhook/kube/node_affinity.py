"""Which nodes a nodeSelector and required node affinity allow.

Terms are alternatives, and the expressions of one term must all hold. No terms at all allow every
node, but an empty term allows none.
"""

from collections.abc import Mapping
from typing import Final

from webhook.kube import Json, selectors
from webhook.kube.selectors import Requirement

REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED: Final = "preferredDuringSchedulingIgnoredDuringExecution"

# Keeps matchFields apart from labels: no label key holds a space.
_FIELD = "field "


def required_terms(spec: Json) -> list[Json]:
    node_affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    return list(node_affinity.get(REQUIRED, {}).get("nodeSelectorTerms") or ())


def requirements(term: Json) -> list[Requirement]:
    fields = selectors.from_expressions(term.get("matchFields", ()), _FIELD)
    return selectors.from_expressions(term.get("matchExpressions", ())) + fields


def allows_node(node_selector: Mapping[str, str], terms: list[Json], node: Json) -> bool:
    metadata = node["metadata"]
    labels = {**metadata.get("labels", {}), f"{_FIELD}metadata.name": metadata["name"]}
    return any(selectors.satisfied(way, labels) for way in _ways(node_selector, terms))


def allows_any_node(node_selector: Mapping[str, str], terms: list[Json]) -> bool:
    """False only where the constraints provably contradict each other."""
    return any(selectors.satisfiable(way) for way in _ways(node_selector, terms))


def describe(node_selector: Mapping[str, str], terms: list[Json]) -> str:
    return " or ".join(", ".join(map(str, way)) for way in _ways(node_selector, terms))


def _ways(node_selector: Mapping[str, str], terms: list[Json]) -> list[list[Requirement]]:
    always = selectors.from_labels(node_selector)
    return [always + way for way in map(requirements, terms) if way] if terms else [always]


def intersect(own: list[Json], added: list[Json], limit: int) -> list[Json] | None:
    """Terms for the nodes that both lists allow, or None if that takes more than `limit` terms."""
    if not own or not added:
        return own or added
    added_requirements = [set(requirements(term)) for term in added]
    result: list[Json] = []
    for term in own:
        present = set(requirements(term))
        # Filling an empty term would open nodes to the pod. A term that already holds an added
        # one is done, which is what makes a second pass change nothing.
        if not present or any(wanted <= present for wanted in added_requirements):
            result.append(term)
        else:
            result += (_join(term, other) for other in added)
        if len(result) > max(limit, len(own)):
            return None
    return result


def _join(term: Json, other: Json) -> Json:
    joined = dict(term)
    for field, expressions in other.items():
        own = term.get(field, [])
        present = set(selectors.from_expressions(own))
        wanted = zip(expressions, selectors.from_expressions(expressions), strict=True)
        joined[field] = own + [e for e, requirement in wanted if requirement not in present]
    return joined
