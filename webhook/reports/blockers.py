"""Why an autoscaler will not evict a pod, and so will not remove its node."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from webhook.kube import Json, selectors
from webhook.kube.pod import MIRROR_ANNOTATION

_AUTOSCALER = "cluster-autoscaler.kubernetes.io"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_KARPENTER_POOLS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
_KNOWN_CONTROLLERS = ("ReplicationController", "ReplicaSet", "StatefulSet", "Job")
_EXPENDABLE_BELOW = -10  # Cluster Autoscaler's default priority cutoff.

_MOVABLE = f'If it may move, annotate it {_AUTOSCALER}/safe-to-evict: "true".'
# Each reason, and what can be done about it.
ADVICE = {
    "not safe-to-evict": "The pod's annotation forbids eviction. Wait for it to end.",
    "do-not-disrupt": "The pod's annotation forbids Karpenter to evict it. Wait for it to end.",
    "no controller": f"Nothing would recreate the pod. {_MOVABLE}",
    "unknown controller": f"Cluster Autoscaler does not know its owner's kind. {_MOVABLE}",
    "local storage": f"The pod has an emptyDir or hostPath volume. {_MOVABLE}",
    "kube-system": "A system pod moves only if it has a PodDisruptionBudget. Give it one.",
    "disruption budget": "Its PodDisruptionBudget allows no disruption now. See kubectl get pdb.",
    "node annotation": f"Remove {_AUTOSCALER}/scale-down-disabled or {_DO_NOT_DISRUPT}.",
}


class Budgets:
    """PodDisruptionBudgets, indexed by one label each: GitLab can make one for every job."""

    def __init__(self, budgets: list[Json]) -> None:
        self._index = defaultdict(list)
        for budget in budgets:
            if (selector := budget["spec"].get("selector")) is not None:
                label = next(iter(selector.get("matchLabels", {}).items()), None)
                allowed = budget["status"].get("disruptionsAllowed", 0)
                entry = selectors.from_selector(selector), allowed
                self._index[budget["metadata"]["namespace"], label].append(entry)

    def allowed(self, pod: Json) -> list[int]:
        """The disruptions that each budget over the pod allows."""
        labels = pod["metadata"].get("labels", {})
        return [
            allowed
            for label in (None, *labels.items())
            for requirements, allowed in self._index.get((pod["metadata"]["namespace"], label), ())
            if selectors.satisfied(requirements, labels)
        ]


def _controller(pod: Json) -> str | None:
    owners = pod["metadata"].get("ownerReferences", ())
    return next((owner["kind"] for owner in owners if owner.get("controller")), None)


def goes_with_node(pod: Json) -> bool:
    mirror = MIRROR_ANNOTATION in pod["metadata"].get("annotations", ())
    return mirror or _controller(pod) == "DaemonSet"


def node_is_pinned(node: Json) -> bool:
    annotations = node["metadata"].get("annotations", {})
    keys = (f"{_AUTOSCALER}/scale-down-disabled", _DO_NOT_DISRUPT)
    return any(annotations.get(key) == "true" for key in keys)


def reasons(pod: Json, node: Json, budgets: Budgets, now: datetime) -> list[str]:
    """Keys of ADVICE. Karpenter's nodes say so in a label; any other may have either autoscaler."""
    if goes_with_node(pod) or "deletionTimestamp" in pod["metadata"]:
        return []
    allowed = budgets.allowed(pod)
    karpenter = any(key in node["metadata"].get("labels", ()) for key in _KARPENTER_POOLS)
    expendable = pod["spec"].get("priority", 0) < _EXPENDABLE_BELOW
    found = [] if karpenter or expendable else list(_cluster_autoscaler(pod, bool(allowed)))
    if _karpenter_waits(pod, now):
        found.append("do-not-disrupt")
    if 0 in allowed:
        found.append("disruption budget")
    return found


def _cluster_autoscaler(pod: Json, has_budget: bool) -> Iterator[str]:
    annotations = pod["metadata"].get("annotations", {})
    safe = annotations.get(f"{_AUTOSCALER}/safe-to-evict")
    if safe == "true":
        return
    if safe in ("false", "on-completion"):
        yield "not safe-to-evict"
    if (controller := _controller(pod)) not in _KNOWN_CONTROLLERS:
        yield "unknown controller" if controller else "no controller"
    exempt = annotations.get(f"{_AUTOSCALER}/safe-to-evict-local-volumes", "").split(",")
    if any(_is_local(v) and v["name"] not in exempt for v in pod["spec"].get("volumes", ())):
        yield "local storage"
    if pod["metadata"]["namespace"] == "kube-system" and not has_budget:
        yield "kube-system"


def _is_local(volume: Json) -> bool:
    on_disk = "emptyDir" in volume and volume["emptyDir"].get("medium") != "Memory"
    return on_disk or "hostPath" in volume


def _karpenter_waits(pod: Json, now: datetime) -> bool:
    annotations = pod["metadata"].get("annotations", {})
    value = annotations.get(_DO_NOT_DISRUPT, "")
    if "true" in (value, annotations.get("karpenter.sh/do-not-evict")):
        return True
    # Or a Go duration, counted from the pod's start.
    parts = re.findall(r"([0-9]+(?:\.[0-9]+)?)(h|m(?!s)|s)", value)
    seconds = sum(float(number) * {"h": 3600, "m": 60, "s": 1}[unit] for number, unit in parts)
    return bool(parts) and (now - pod["status"].get("startTime", now)).total_seconds() < seconds
