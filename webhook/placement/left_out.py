"""Takes out of a plan the pod affinity and spread that would harm this pod."""

from dataclasses import replace

from webhook.kube.objects import PodTerm, SpreadConstraint
from webhook.names import COLOCATE_LABEL
from webhook.placement.decision import Notice
from webhook.placement.plan import Plan, PodAffinityTerms

# The first minor versions that have matchLabelKeys. An older API server drops the field without a
# word, and the term then covers every pod that its selector does.
_LABEL_KEYS_IN_SPREAD = 27
_LABEL_KEYS_IN_AFFINITY = 31
_ON_ONE_NODE = "this pod must run on one given node, and it could keep the pod off"


def without_harmful_terms(plan: Plan, minor: int | None, may_crowd: bool, is_tied: bool) -> Plan:
    """The result has a warning for each. `may_crowd` is for a pod that is not safe to pack."""
    if not plan.pod_affinity and not plan.spread:
        return plan
    labels, warnings = dict(plan.labels), list(plan.warnings)

    def keeps(term: PodTerm | SpreadConstraint, what: str, is_hard: bool, since: int) -> bool:
        selected = term.get("labelSelector", {}).get("matchLabels", {})
        if minor and minor < since and ("matchLabelKeys" in term or "mismatchLabelKeys" in term):
            why = f"its label keys need Kubernetes 1.{since}, or it would be wider"
        elif is_tied and is_hard:
            why = _ON_ONE_NODE
        elif may_crowd and COLOCATE_LABEL in selected:
            why = "colocate would crowd this job's node"
        else:
            return True
        warnings.append(Notice("term-left-out", f"{what} is left out: {why}"))
        # Other pods' terms act on whichever pod has a preset's label, so that goes too.
        for key in selected:
            if key.startswith("jobpack.io/"):
                labels.pop(key, None)
        return False

    pod_affinity = {}
    for kind, terms in plan.pod_affinity.items():
        kept = pod_affinity[kind] = PodAffinityTerms()
        for key, required in terms.required.items():
            if keeps(required, f"a required {kind} term", True, _LABEL_KEYS_IN_AFFINITY):
                kept.required[key] = required
        for key, weighted in terms.preferred.items():
            term = weighted["podAffinityTerm"]
            if keeps(term, f"a preferred {kind} term", False, _LABEL_KEYS_IN_AFFINITY):
                kept.preferred[key] = weighted
    spread = {}
    for identity, constraint in plan.spread.items():
        is_hard = constraint["whenUnsatisfiable"] == "DoNotSchedule"
        if keeps(constraint, "a topology spread constraint", is_hard, _LABEL_KEYS_IN_SPREAD):
            spread[identity] = constraint
    return replace(plan, pod_affinity=pod_affinity, spread=spread, labels=labels, warnings=warnings)
