"""How much room a node has and a pod takes, counted as the scheduler and the kubelet count it."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal

from webhook.kube.objects import Container, ContainerStatus, Node, Pod, PodSpec, Quantities
from webhook.kube.pod import MIRROR_ANNOTATION, effective_requests, is_sidecar
from webhook.kube.quantity import format_quantity, parse_quantity

# By resource: CPU in thousandths of a core, and the rest in whole units, such as bytes or pods.
Amounts = Counter[str]


def allocatable_of(node: Node) -> Amounts:
    stated = node.get("status", {}).get("allocatable", {})
    return _rounded_up({name: parse_quantity(amount) for name, amount in stated.items()})


def requested_by(pod: Pod) -> Amounts:
    """With one of `pods`. A pod that is being resized counts at the larger of its two sizes."""
    amounts = _rounded_up(effective_requests(_spec_at_larger_size(pod)))
    amounts["pods"] = 1
    return amounts


def _rounded_up(amounts: Mapping[str, Decimal]) -> Amounts:
    return Counter({k: math.ceil(v * 1000 if k == "cpu" else v) for k, v in amounts.items()})


def _spec_at_larger_size(pod: Pod) -> PodSpec:
    status = pod.get("status", {})
    listed = [*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())]
    if not listed:
        return pod["spec"]
    statuses = {each.get("name"): each for each in listed}

    def resized(containers: list[Container]) -> list[Container]:
        return [_at_larger_size(each, statuses.get(each.get("name"), {})) for each in containers]

    spec = pod["spec"].copy()
    spec["containers"] = resized(spec.get("containers", []))
    spec["initContainers"] = resized(spec.get("initContainers", []))
    return spec


def _at_larger_size(container: Container, status: ContainerStatus) -> Container:
    requests: Quantities = dict(container.get("resources", {}).get("requests", {}))
    in_force = status.get("resources", {}).get("requests", {})
    for name, amount in [*in_force.items(), *status.get("allocatedResources", {}).items()]:
        requests[name] = max(amount, requests.get(name, 0), key=parse_quantity)
    return {**container, "resources": {**container.get("resources", {}), "requests": requests}}


def is_extended(resource: str) -> bool:
    """Such as nvidia.com/gpu. Kubernetes' own resources have no domain."""
    return "/" in resource


def host_ports(spec: PodSpec) -> Iterator[str]:
    """Each as 8080/TCP."""
    sidecars = [c for c in spec.get("initContainers", ()) if is_sidecar(c)]
    for container in [*spec.get("containers", ()), *sidecars]:
        for port in container.get("ports", ()):
            if port.get("hostPort"):
                yield f"{port['hostPort']}/{port.get('protocol', 'TCP')}"


def controller_kind(pod: Pod) -> str | None:
    for owner in pod["metadata"].get("ownerReferences", ()):
        if owner.get("controller"):
            return owner["kind"]
    return None


def is_mirror(pod: Pod) -> bool:
    return MIRROR_ANNOTATION in pod["metadata"].get("annotations", ())


def goes_with_node(pod: Pod) -> bool:
    """Whether the pod would end with its node, and need no room on another."""
    # Cluster Autoscaler's mark for the pods of a controller that acts like a DaemonSet.
    marked = (
        pod["metadata"].get("annotations", {}).get("cluster-autoscaler.kubernetes.io/daemonset-pod")
    )
    return is_mirror(pod) or controller_kind(pod) == "DaemonSet" or marked == "true"


def spelt(resource: str, amount: int) -> str:
    """As a quantity, such as 1500m or 4Gi."""
    return format_quantity(resource, Decimal(amount) / (1000 if resource == "cpu" else 1))
