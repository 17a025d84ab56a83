"""Merges a plan's tolerations, affinity and spread into a pod."""

from webhook.kube import node_affinity, tolerations
from webhook.kube.canonical import canonical_form
from webhook.kube.node_affinity import PREFERRED, REQUIRED
from webhook.kube.objects import (
    Affinity,
    NodeAffinity,
    NodeTerm,
    PodAffinity,
    PodSpec,
    PodTerm,
    Toleration,
)
from webhook.names import COLOCATE_LABEL
from webhook.placement.constraints import Constraint, Narrowed
from webhook.placement.decision import Notice
from webhook.placement.patch import Patch, copy, extend, remove
from webhook.placement.plan import POD_AFFINITIES, Plan, PodAffinityTerms, spread_identity

# The first minor versions that have matchLabelKeys. An older API server drops the field without a
# word, and the term then covers every pod that its selector does.
_LABEL_KEYS_IN_SPREAD = 27
_LABEL_KEYS_IN_AFFINITY = 31
_TERMS_PATH = f"/spec/affinity/nodeAffinity/{REQUIRED}/nodeSelectorTerms"


def merge_tolerations(spec: PodSpec, wanted: list[Toleration]) -> Patch:
    if not wanted:
        return []
    own = spec.get("tolerations", [])
    # Left in place, the API server's 300 s would go on deciding when the pod is evicted.
    replaced = [
        index
        for index, toleration in enumerate(own)
        if toleration in tolerations.API_SERVER_DEFAULTS
        and toleration not in wanted
        and any(tolerations.tolerates(other, toleration) for other in wanted)
    ]
    kept = [toleration for index, toleration in enumerate(own) if index not in replaced]
    added = [t for t in wanted if not any(tolerations.covers(mine, t) for mine in kept)]
    if not added:
        return []
    removals = [remove(f"/spec/tolerations/{index}") for index in reversed(replaced)]
    return removals + extend(spec, "/spec", {"tolerations": added})


def merge_spread(spec: PodSpec, plan: Plan, minor: int | None) -> tuple[Patch, list[Notice]]:
    present = set(map(spread_identity, spec.get("topologySpreadConstraints", ())))
    added, warnings = [], []
    for identity, constraint in plan.spread.items():
        if identity in present:
            continue
        if "matchLabelKeys" in constraint and minor and minor < _LABEL_KEYS_IN_SPREAD:
            warnings.append(_too_new("a topology spread constraint", _LABEL_KEYS_IN_SPREAD))
        else:
            added.append(constraint)
    return extend(spec, "/spec", {"topologySpreadConstraints": added}), warnings


def merge_affinity(
    spec: PodSpec, plan: Plan, nodes: Narrowed, minor: int | None, may_crowd: bool
) -> tuple[Patch, list[Notice]]:
    """`may_crowd` is for a pod that must not be drawn to others, as `colocate` would draw it."""
    own, own_terms = spec.get("affinity", {}), node_affinity.required_terms(spec)
    added: Affinity = {}
    warnings: list[Notice] = []
    if for_nodes := _node_affinity(
        own.get("nodeAffinity", {}), plan, [] if own_terms else nodes.terms
    ):
        added["nodeAffinity"] = for_nodes
    for kind in POD_AFFINITIES:
        if kind in plan.pod_affinity:
            missing = _missing_terms(own.get(kind, {}), plan.pod_affinity[kind])
            usable, left_out = _usable_terms(missing, minor, may_crowd and kind == "podAffinity")
            warnings += left_out
            if usable:
                added[kind] = usable
    patch = _narrow_terms(own_terms, nodes.kept) + extend(spec, "/spec", {"affinity": added})
    return patch, warnings


def _node_affinity(own: NodeAffinity, plan: Plan, required: list[NodeTerm]) -> NodeAffinity:
    added: NodeAffinity = {REQUIRED: {"nodeSelectorTerms": required}} if required else {}
    if plan.preferred_nodes:
        present = {canonical_form(term["preference"]) for term in own.get(PREFERRED, ())}
        if missing := [term for key, term in plan.preferred_nodes.items() if key not in present]:
            added[PREFERRED] = missing
    return added


def _narrow_terms(own: list[NodeTerm], constraints: list[Constraint]) -> Patch:
    """Adds the constraints to each of the pod's terms, copying a term that gains alternatives."""
    patch: Patch = []
    for index, term in reversed(list(enumerate(own))):  # A copy shifts the terms after it.
        narrowed = [term]
        for constraint in constraints:
            narrowed = node_affinity.intersect(narrowed, constraint.terms) or narrowed
        patch += [
            copy(f"{_TERMS_PATH}/{index}", f"{_TERMS_PATH}/{index + 1}") for _ in narrowed[1:]
        ]
        expressions, fields = (
            len(term.get("matchExpressions", ())),
            len(term.get("matchFields", ())),
        )
        for position, result in enumerate(narrowed, index):
            gained = {
                "matchExpressions": result.get("matchExpressions", [])[expressions:],
                "matchFields": result.get("matchFields", [])[fields:],
            }
            patch += extend(term, f"{_TERMS_PATH}/{position}", gained)
    return patch


def _missing_terms(own: PodAffinity, wanted: PodAffinityTerms) -> PodAffinityTerms:
    required = set(map(canonical_form, own.get(REQUIRED, ())))
    preferred = {canonical_form(term["podAffinityTerm"]) for term in own.get(PREFERRED, ())}
    return PodAffinityTerms(
        {key: term for key, term in wanted.required.items() if key not in required},
        {key: term for key, term in wanted.preferred.items() if key not in preferred},
    )


def _usable_terms(
    terms: PodAffinityTerms, minor: int | None, may_crowd: bool
) -> tuple[PodAffinity, list[Notice]]:
    usable: PodAffinity = {}
    warnings = []
    for required in terms.required.values():
        if warning := _objection(required, minor, may_crowd):
            warnings.append(warning)
        else:
            usable.setdefault(REQUIRED, []).append(required)
    for preferred in terms.preferred.values():
        if warning := _objection(preferred["podAffinityTerm"], minor, may_crowd):
            warnings.append(warning)
        else:
            usable.setdefault(PREFERRED, []).append(preferred)
    return usable, warnings


def _objection(term: PodTerm, minor: int | None, may_crowd: bool) -> Notice | None:
    has_keys = "matchLabelKeys" in term or "mismatchLabelKeys" in term
    if has_keys and minor and minor < _LABEL_KEYS_IN_AFFINITY:
        return _too_new("a pod affinity term", _LABEL_KEYS_IN_AFFINITY)
    if may_crowd and COLOCATE_LABEL in term.get("labelSelector", {}).get("matchLabels", ()):
        return Notice("term-left-out", "colocate is left out: it would crowd this job's node")
    return None


def _too_new(what: str, minor: int) -> Notice:
    text = f"{what} is left out: its label keys need Kubernetes 1.{minor}, or it would be wider"
    return Notice("term-left-out", text)
