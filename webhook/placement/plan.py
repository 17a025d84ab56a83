"""What a set of matching rules asks for together, before any pod has a say."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from webhook.kube import Json, tolerations
from webhook.kube.node_affinity import PREFERRED, REQUIRED
from webhook.kube.quantity import parse_quantity
from webhook.placement.constraints import Constraint, constraints_of, narrow
from webhook.placement.meaning import affinity_identity, meaning, spread_identity
from webhook.rules.load import built_in_preset
from webhook.rules.model import Rules
from webhook.rules.workloads import Role


@dataclass
class Plan:
    scheduler_name: str = ""
    override_scheduler: bool = False
    tolerations: list[Json] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)
    # Every other affinity term: by (kind, required or preferred), and then by identity.
    affinity: dict[tuple[str, str], dict[str, Json]] = field(default_factory=dict)
    spread: dict[tuple[str, str], Json] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    override_annotations: set[str] = field(default_factory=set)
    default_requests: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    hash: str = ""


@lru_cache(maxsize=512)
def plan_for(rules: Rules, role: Role, spread_nodes: bool = False) -> Plan:
    """Few sets of rules ever match together, so plans are shared: treat one as read-only.

    `spread_nodes` puts that preset beneath the rules, and so changes the hash.
    """
    plan = Plan()
    for fragment in built_in_preset("spread-nodes") if spread_nodes else ():
        _add(plan, fragment, frozenset())
    for rule in rules:
        for fragment in rule.fragments:
            _add(plan, _share_of(role, fragment), rule.override)
    plan.tolerations = _without_redundant(plan.tolerations)
    strongest_first = (
        constraint for rule in reversed(rules) for constraint in constraints_of(rule)
    )
    nodes = narrow({}, [], strongest_first, "a later rule")
    plan.constraints, plan.warnings = nodes.kept, nodes.warnings
    plan.hash = _hash(plan, nodes.selector, nodes.terms)
    return plan


def _share_of(role: Role, fragment: Json) -> Json:
    if role == "placeholder":  # It must stay evictable, and its size is its purpose.
        return {k: v for k, v in fragment.items() if k not in ("annotations", "defaultRequests")}
    if role == "assistant":  # It only has to land where its jobs can follow.
        return {
            "tolerations": fragment.get("tolerations", []),
            "affinity": {"nodeAffinity": fragment.get("affinity", {}).get("nodeAffinity", {})},
        }
    return fragment


def _add(plan: Plan, fragment: Json, override: frozenset[str]) -> None:
    """Lays a fragment over the plan: where both have a value, the fragment's wins."""
    if "schedulerName" in fragment:
        repeated = plan.override_scheduler and plan.scheduler_name == fragment["schedulerName"]
        plan.override_scheduler = repeated or "schedulerName" in override
        plan.scheduler_name = fragment["schedulerName"]
    for key, value in fragment.get("annotations", {}).items():
        if "annotations" in override:
            plan.override_annotations.add(key)
        elif plan.annotations.get(key) != value:
            plan.override_annotations.discard(key)
        plan.annotations[key] = value
    if added := fragment.get("tolerations"):
        replaced = set(map(_taints, added))
        plan.tolerations = [t for t in plan.tolerations if _taints(t) not in replaced] + added
    for kind, lists in fragment.get("affinity", {}).items():
        for when in (PREFERRED,) if kind == "nodeAffinity" else (REQUIRED, PREFERRED):
            for term in lists.get(when, ()):
                plan.affinity.setdefault((kind, when), {})[affinity_identity(term)] = term
    plan.spread |= {spread_identity(c): c for c in fragment.get("topologySpreadConstraints", ())}
    plan.labels |= fragment.get("labels", {})
    plan.default_requests |= fragment.get("defaultRequests", {})


def _taints(toleration: Json) -> str:
    return meaning({**toleration, "tolerationSeconds": None})


def _without_redundant(wanted: list[Json]) -> list[Json]:
    """Drops each toleration that another covers for the same time, whatever their order."""
    unique = list({meaning(toleration): toleration for toleration in wanted}.values())
    by_key: defaultdict[str, list[Json]] = defaultdict(list)
    for toleration in unique:
        by_key[toleration.get("key", "")].append(toleration)
    return [
        toleration
        for toleration in unique
        if not any(
            other is not toleration
            and tolerations.covers(other, toleration)
            and other.get("tolerationSeconds") == toleration.get("tolerationSeconds")
            for other in by_key[""] + by_key[toleration.get("key", "")]
        )
    ]


def _hash(plan: Plan, node_selector: dict[str, str], node_terms: list[Json]) -> str:
    def pairs(mapping: dict[str, str]) -> list[str]:
        return [f"{key}={value}" for key, value in mapping.items()]

    requests = {k: f"{parse_quantity(v).normalize():f}" for k, v in plan.default_requests.items()}
    asked = {
        "schedulerName": plan.scheduler_name,
        "override": [*plan.override_annotations, *[" schedulerName"] * plan.override_scheduler],
        "tolerations": plan.tolerations,
        "nodeSelector": pairs(node_selector),
        "nodeTerms": node_terms,
        "spread": list(plan.spread.values()),
        "labels": pairs(plan.labels),
        "annotations": pairs(plan.annotations),
        "defaultRequests": pairs(requests),
        **{".".join(path): list(terms.values()) for path, terms in plan.affinity.items()},
    }
    return hashlib.sha256(meaning(asked).encode()).hexdigest()[:16]
