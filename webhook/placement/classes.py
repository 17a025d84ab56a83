"""Gives a pod a priority class and a runtime class, where the API server will accept them.

After any patch the API server runs its own plugins again. They fill in the class's number,
preemption policy, overhead, node selector and tolerations, as if the pod had named it.
"""

from dataclasses import dataclass, field

from webhook.kube import node_affinity
from webhook.kube.objects import PodSpec, RuntimeClass
from webhook.placement.decision import Notice
from webhook.placement.facts import Facts
from webhook.placement.patch import Patch, extend, remove
from webhook.placement.plan import ClassName


@dataclass
class ClassChange:
    patch: Patch = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


def priority_class(spec: PodSpec, wanted: ClassName | None, facts: Facts) -> ClassChange:
    own, known = spec.get("priorityClassName"), facts.priority_classes
    if wanted is None or own == wanted.name:
        return ClassChange()
    # The API server gives the cluster's default class to a pod that names none.
    if own and not (known and own in known and known[own].get("globalDefault")):
        return ClassChange()
    if known is not None and wanted.name not in known:
        return _left_out("priority", wanted, "no such class is known")
    # It rejects a pod in which these two differ from its class's.
    patch = [remove(f"/spec/{key}") for key in ("priority", "preemptionPolicy") if key in spec]
    return ClassChange(patch + extend(spec, "/spec", {"priorityClassName": wanted.name}))


def runtime_class(
    spec: PodSpec, wanted: ClassName | None, facts: Facts
) -> tuple[ClassChange, PodSpec]:
    """Also returns the spec as the API server will make it."""
    if wanted is None or "runtimeClassName" in spec:
        return ClassChange(), spec
    found: RuntimeClass | None = {"metadata": {}}
    if facts.runtime_classes is not None:
        found = facts.runtime_classes.get(wanted.name)
    if found is None:
        return _left_out("runtime", wanted, "no such class is known"), spec
    result = _with_class(spec, found)
    selector, terms = result["nodeSelector"], node_affinity.required_terms(spec)
    keeps_own = spec.get("nodeSelector", {}).items() <= selector.items()
    if not keeps_own or not node_affinity.allows_any_node(selector, terms):
        return _left_out("runtime", wanted, "its nodes are none that the pod may use"), spec
    return ClassChange(extend(spec, "/spec", {"runtimeClassName": wanted.name})), result


def feeds_back(wanted: ClassName) -> ClassChange:
    return _left_out("runtime", wanted, "its nodeSelector would change which rules match")


def _with_class(spec: PodSpec, found: RuntimeClass) -> PodSpec:
    scheduling = found.get("scheduling", {})
    result = spec.copy()
    result["nodeSelector"] = spec.get("nodeSelector", {}) | scheduling.get("nodeSelector", {})
    result["tolerations"] = spec.get("tolerations", []) + scheduling.get("tolerations", [])
    result["overhead"] = found.get("overhead", {}).get("podFixed", {})
    return result


def _left_out(kind: str, wanted: ClassName, why: str) -> ClassChange:
    text = f"rule {wanted.rule}: its {kind} class {wanted.name} is left out: {why}"
    return ClassChange(warnings=[Notice("class-left-out", text, wanted.rule)])
