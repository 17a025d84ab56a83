"""Problems that no single field shows: contradictions, and rules that feed on each other."""

import json
from collections.abc import Iterator
from typing import Any

from webhook.kube import Json, node_affinity
from webhook.kube.node_affinity import REQUIRED
from webhook.rules.model import Matcher, Rule
from webhook.rules.workloads import SIGNATURES
from webhook.yamlfile.document import Document, Path, quoted


def node_constraints(
    fragments: list[Json], document: Document, path: Path
) -> tuple[dict[str, str], list[Json]]:
    """The nodeSelector and required terms that the fragments ask for together."""
    selector: dict[str, str] = {}
    terms: list[Json] = []
    for fragment in fragments:
        for key, value in fragment.get("nodeSelector", {}).items():
            if selector.setdefault(key, value) != value:
                document.report(
                    path, f"contradicts itself: {key}={selector[key]} and {key}={value}"
                )
        joined = node_affinity.intersect(terms, node_affinity.required_terms(fragment))
        if joined is None or node_affinity.is_too_much(joined):
            document.report(path, f"its node affinity combines to {node_affinity.TOO_MUCH}")
            return selector, []
        terms = joined
    if not node_affinity.allows_any_node(selector, terms):
        wanted = node_affinity.describe(selector, terms[:1])
        document.report(path, f"contradicts itself: no node can have {wanted}")
    return selector, terms


def check_pod_affinity(fragments: list[Json], document: Document, path: Path) -> None:
    def required(kind: str) -> set[str]:
        lists = (f.get("affinity", {}).get(kind, {}).get(REQUIRED, ()) for f in fragments)
        return {json.dumps(term, sort_keys=True) for terms in lists for term in terms}

    if required("podAffinity") & required("podAntiAffinity"):
        document.report(path, "contradicts itself: it both requires and forbids the same pods")


def check_names(listed: list[Any], document: Document) -> None:
    first: dict[str, int] = {}
    for index, entry in enumerate(listed):
        name = entry.get("name") if isinstance(entry, dict) else None
        if isinstance(name, str) and first.setdefault(name, index) != index:
            message = f"{quoted(name)} is already the name of rules[{first[name]}]"
            document.report(("rules", index, "name"), message)


def check_combined_terms(rules: dict[int, Rule], listed: list[Any], document: Document) -> None:
    """Rules with the same criteria always apply together. Other overlaps show only on a pod."""
    terms: dict[str, list[Json]] = {}
    for index, rule in rules.items():
        criteria = json.dumps([listed[index].get(k) for k in ("match", "exclude")], sort_keys=True)
        joined = node_affinity.intersect(terms.get(criteria, []), rule.node_terms)
        if joined is None:
            message = f"with earlier rules, its node affinity combines to {node_affinity.TOO_MUCH}"
            document.report(("rules", index), message)
        # Of two rules that contradict, one is left out, so their terms do not multiply.
        terms[criteria] = joined if joined and node_affinity.allows_any_node({}, joined) else []


def check_no_feedback(rules: dict[int, Rule], implied: list[Json], document: Document) -> None:
    """The API server may send a pod back to us, and a second pass must change nothing."""
    setters: dict[tuple[str, str], str] = {}
    recognised_by: dict[str, tuple[str, str]] = {}
    for field, key, _ in _metadata_set_by(implied):
        setters[field, key] = "jobpack"
    for index, rule in rules.items():
        for field, key, value in _metadata_set_by(rule.fragments):
            setters[field, key] = f"rule {quoted(rule.name)}"
            for signature in SIGNATURES if field == "labels" else ():
                if signature.reads(key, value):
                    recognised_by[signature.workload] = field, key
                    if signature.role != "job":
                        message = f"sets the label {key}={value}, which marks a pod as no job"
                        document.report(("rules", index), message)

    for index, rule in rules.items():
        for section, matcher in (("match", rule.match), ("exclude", rule.exclude)):
            for criterion, (field, key) in _metadata_read_by(matcher, recognised_by):
                if setter := setters.get((field, key)):
                    document.report(
                        ("rules", index, section, criterion),
                        f"depends on the {field[:-1]} {key}, which {setter} sets, so a second pass "
                        "could change the pod; match on something that the pod comes with",
                    )


def _metadata_set_by(fragments: list[Json]) -> Iterator[tuple[str, str, str]]:
    for fragment in fragments:
        for field in ("labels", "annotations"):
            for key, value in fragment.get(field, {}).items():
                yield field, key, value


def _metadata_read_by(
    matcher: Matcher | None, recognised_by: dict[str, tuple[str, str]]
) -> Iterator[tuple[str, tuple[str, str]]]:
    if matcher:
        yield from (("podSelector", ("labels", label.key)) for label in matcher.labels)
        yield from (("annotations", ("annotations", key)) for key in matcher.annotations)
        for workload in sorted(recognised_by.keys() & (matcher.workloads or ())):
            yield "workloads", recognised_by[workload]
