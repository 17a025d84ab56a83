"""Which nodes a nodeSelector and required node affinity allow.

Terms are alternatives, and the expressions of one term must all hold. No terms at all allow every
node, but an empty term allows none.
"""

from collections.abc import Iterable, Mapping
from typing import Final

import msgspec

from webhook.kube import Json, selectors
from webhook.kube.selectors import Requirement

REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED: Final = "preferredDuringSchedulingIgnoredDuringExecution"

# ANDing multiplies terms. The scheduler tries each on every node, and etcd must store them all.
_MAX_TERMS = 128
_MAX_BYTES = 128 * 1024
TOO_MUCH = "more than 128 terms or 128 KiB"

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
    selected = node_selector.items() <= labels.items()
    return selected and any(selectors.satisfied(way, labels) for way in _ways(terms))


def allows_any_node(node_selector: Mapping[str, str], terms: list[Json]) -> bool:
    """False only where the constraints provably contradict each other."""
    for way in _ways(terms):
        rivals = {each.key: node_selector[each.key] for each in way if each.key in node_selector}
        if selectors.satisfiable(way + selectors.from_labels(rivals)):
            return True
    return False


def describe(node_selector: Mapping[str, str], terms: list[Json]) -> str:
    always = selectors.from_labels(node_selector)
    return " or ".join(", ".join(map(str, always + way)) for way in _ways(terms))


def _ways(terms: list[Json]) -> Iterable[list[Requirement]]:
    return filter(None, map(requirements, terms)) if terms else [[]]


def is_too_much(terms: list[Json]) -> bool:
    return len(terms) > _MAX_TERMS or len(msgspec.json.encode(terms)) > _MAX_BYTES


def intersect(own: list[Json], added: list[Json]) -> list[Json] | None:
    """Terms for the nodes that both lists allow, or None if that takes TOO_MUCH."""
    if not own or not added:
        return own or added
    added_requirements = [set(requirements(term)) for term in added]
    result: list[Json] = []
    written = 0
    for term in own:
        present = set(requirements(term))
        # Filling an empty term would open nodes to the pod. A term that already holds an added
        # one is done, which is what makes a second pass change nothing.
        if not present or any(wanted <= present for wanted in added_requirements):
            result.append(term)
            continue
        for other in added:
            result.append(_join(term, other))
            written += len(msgspec.json.encode(result[-1]))
            if written > _MAX_BYTES:
                return None
    return None if len(result) > max(_MAX_TERMS, len(own)) else result


def _join(term: Json, other: Json) -> Json:
    joined = dict(term)
    for field, expressions in other.items():
        own = term.get(field, [])
        present = set(selectors.from_expressions(own))
        wanted = zip(expressions, selectors.from_expressions(expressions), strict=True)
        joined[field] = own + [e for e, requirement in wanted if requirement not in present]
    return joined
