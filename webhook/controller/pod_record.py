"""The little that the guard and the health check keep of each pod and node."""

import sys
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from webhook.kube.objects import Condition, Container, ContainerStatus, Node, Pod, PodSpec
from webhook.kube.pod import effective_requests, is_sidecar
from webhook.kube.quantity import parse_quantity

GUARD = (
    "bindings.jobpack.io"  # Its name in the registration, which the API server's refusals quote.
)
_FORBIDDEN = 'is forbidden: User "'  # RBAC's words. A pod's condition has no code for it.
_EVERY_ADDRESS = "0.0.0.0"

Allocatable = Mapping[str, Decimal]
Waiting = Literal[
    "queued",  # Its scheduler has said nothing about it yet.
    "gated",
    "unschedulable",
    "refused",  # By the guard.
    "failing",  # Its binding failed for any other reason, or its scheduler may not prepare it.
    "error",  # It failed before its binding, as with a volume that cannot be made.
]


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str

    def conflicts_with(self, other: "HostPort") -> bool:
        if (self.number, self.protocol) != (other.number, other.protocol):
            return False
        return self.address == other.address or _EVERY_ADDRESS in (self.address, other.address)


class Claim(NamedTuple):
    """All that a kubelet counts when it admits a pod. `amounts` includes one of `pods`."""

    amounts: Mapping[str, Decimal]
    ports: tuple[HostPort, ...]


class PodRecord(NamedTuple):
    uid: str
    scheduler: str
    claim: Claim
    priority: int = 0
    node: str = ""
    bound_at: float = 0  # In seconds since 1970, by the API server's clock.
    preempted_by: str = ""  # The scheduler that is removing it to make room.
    # The rest is for a pod with no node.
    nominated_node: str = ""
    waiting: Waiting | None = None
    error: str = ""  # Why it is failing.
    is_forbidden: bool = False  # It is failing because its scheduler lacks a permission.
    has_claims: bool = False  # For volumes or devices, which are prepared before it is bound.


def record_of(pod: Pod) -> PodRecord | None:
    """None for a finished pod, which takes no room."""
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status", {})
    if status.get("phase") in ("Succeeded", "Failed"):
        return None
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    scheduled = conditions.get("PodScheduled", {"type": "PodScheduled"})
    scheduler = sys.intern(spec.get("schedulerName", ""))
    record = PodRecord(metadata["uid"], scheduler, _claim_of(pod), spec.get("priority", 0))
    if node := spec.get("nodeName"):
        time = scheduled.get("lastTransitionTime") or metadata.get("creationTimestamp")
        return record._replace(
            node=sys.intern(node),
            bound_at=datetime.fromisoformat(time).timestamp() if time else 0,
            preempted_by=_preemptor(conditions.get("DisruptionTarget")),
        )
    if metadata.get("deletionTimestamp"):  # A finalizer holds it, and it will never be bound.
        return None
    waiting = _waiting(spec, scheduled)
    return record._replace(
        nominated_node=status.get("nominatedNodeName", ""),
        waiting=waiting,
        error=scheduled.get("message", "")[:400] if waiting == "failing" else "",
        is_forbidden=waiting == "failing" and _FORBIDDEN in scheduled.get("message", ""),
        has_claims=_has_claims(spec),
    )


def allocatable_of(node: Node) -> Allocatable:
    allocatable = node.get("status", {}).get("allocatable", {})
    return {sys.intern(name): parse_quantity(amount) for name, amount in allocatable.items()}


def _waiting(spec: PodSpec, scheduled: Condition) -> Waiting:
    reason, message = scheduled.get("reason"), scheduled.get("message", "")
    if spec.get("schedulingGates"):
        return "gated"
    if reason == "Unschedulable":
        return "unschedulable"
    if reason != "SchedulerError":
        return "queued"
    if GUARD in message:
        return "refused"
    return "failing" if "DefaultBinder" in message or _FORBIDDEN in message else "error"


def _has_claims(spec: PodSpec) -> bool:
    volumes = spec.get("volumes", ())
    return bool(spec.get("resourceClaims")) or any(
        "persistentVolumeClaim" in volume or "ephemeral" in volume for volume in volumes
    )


def _preemptor(disruption: Condition | None) -> str:
    """From 1.27 a victim is told: "NAME: preempting to accommodate a higher priority pod"."""
    if not disruption or disruption.get("reason") != "PreemptionByScheduler":
        return ""
    return disruption.get("message", "").partition(":")[0]


def _claim_of(pod: Pod) -> Claim:
    spec = _as_allocated(pod)
    sidecars = filter(is_sidecar, spec.get("initContainers", ()))
    ports = tuple(
        HostPort(
            port["hostPort"], port.get("protocol", "TCP"), port.get("hostIP") or _EVERY_ADDRESS
        )
        for container in (*spec.get("containers", ()), *sidecars)
        for port in container.get("ports", ())
        if port.get("hostPort")
    )
    return _shared_claim(tuple(effective_requests(spec).items()), ports)


@lru_cache(maxsize=4096)  # Most pods ask for the same as many others, so they share one object.
def _shared_claim(requests: tuple[tuple[str, Decimal], ...], ports: tuple[HostPort, ...]) -> Claim:
    amounts = {sys.intern(name): amount for name, amount in requests if amount > 0}
    return Claim({**amounts, "pods": Decimal(1)}, ports)


def _as_allocated(pod: Pod) -> PodSpec:
    """The kubelet counts a pod that is being resized at the size that it has granted."""
    spec, status = pod["spec"], pod.get("status", {})
    if "containerStatuses" not in status:
        return spec
    return spec | {
        "containers": _allocated(spec.get("containers", []), status["containerStatuses"]),
        "initContainers": _allocated(
            spec.get("initContainers", []), status.get("initContainerStatuses", [])
        ),
    }


def _allocated(containers: list[Container], statuses: list[ContainerStatus]) -> list[Container]:
    granted = {status.get("name"): status.get("allocatedResources") for status in statuses}
    allocated: list[Container] = []
    for container in containers:
        if amounts := granted.get(container.get("name")):
            requests = container.get("resources", {}).get("requests", {}) | amounts
            container = container | {"resources": {"requests": requests}}
        allocated.append(container)
    return allocated
