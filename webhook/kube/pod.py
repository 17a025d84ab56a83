"""Reading a pod: its name, its containers, and what it requests."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from webhook.kube.objects import Container, Pod, PodSpec, Quantities
from webhook.kube.quantity import parse_quantity

DEFAULT_SCHEDULER = "default-scheduler"
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
MAX_ANNOTATION_BYTES = 256 * 1024
# Marks an Actions runner that starts each job's containers as a pod on its own node. It is the
# only environment variable that jobpack looks for.
CONTAINER_HOOKS = "ACTIONS_RUNNER_CONTAINER_HOOKS"

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

# By resource, in cores and bytes.
Amounts = dict[str, Decimal]


def pod_name(pod: Pod) -> str:
    """The pod's name. At admission, a pod with generateName has only that."""
    return pod["metadata"].get("name") or pod["metadata"].get("generateName", "")


def slim(pod: Pod) -> Pod:
    """Drops, in place, the bulk that nothing reads. For whoever keeps many pods."""
    # This annotation is a second copy of the whole pod, environment and all.
    pod["metadata"].get("annotations", {}).pop(_LAST_APPLIED, None)
    for container in all_containers(pod["spec"]):
        if any(variable.get("name") == CONTAINER_HOOKS for variable in container.pop("env", ())):
            container["env"] = [{"name": CONTAINER_HOOKS}]
    return pod


def annotation_bytes(annotations: dict[str, str]) -> int:
    return len("".join([*annotations, *annotations.values()]).encode())


def all_containers(spec: PodSpec) -> list[Container]:
    return [*spec.get("containers", ()), *spec.get("initContainers", ())]


def is_sidecar(init_container: Container) -> bool:
    return init_container.get("restartPolicy") == "Always"


def amounts_of(quantities: Quantities) -> Amounts:
    return {name: parse_quantity(quantity) for name, quantity in quantities.items()}


def requests_of(holder: Container | PodSpec) -> Amounts:
    """The API server copies a limit to a missing request, but a manifest has not been there yet."""
    resources = holder.get("resources", {})
    return amounts_of(resources.get("limits", {}) | resources.get("requests", {}))


def limits_of(holder: Container | PodSpec) -> Amounts:
    return amounts_of(holder.get("resources", {}).get("limits", {}))


def requested_resources(spec: PodSpec) -> Iterator[str]:
    """What the pod requests more than zero of. Charts often write `nvidia.com/gpu: 0`."""
    for requests in (*map(requests_of, all_containers(spec)), requests_of(spec)):
        yield from (name for name, amount in requests.items() if amount)


def is_guaranteed(spec: PodSpec) -> bool:
    """Whether the pod is of the Guaranteed quality of service."""
    holders: list[Container | PodSpec] = [spec] if requests_of(spec) else [*all_containers(spec)]
    for holder in holders:
        requests, limits = requests_of(holder), limits_of(holder)
        if any(not limits.get(r) or limits[r] != requests[r] for r in ("cpu", "memory")):
            return False
    return True


def total(parts: Iterable[Amounts]) -> Amounts:
    result: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = result.get(name, 0) + amount
    return result


def effective_requests(spec: PodSpec) -> Amounts:
    """What the scheduler sets aside for the pod. Amounts of zero are left out."""
    # Init containers run one at a time, beside the sidecars that started before them.
    sidecars: Amounts = {}
    init_phases = []
    for container in spec.get("initContainers", ()):
        running = total([sidecars, requests_of(container)])
        if is_sidecar(container):
            sidecars = running
        else:
            init_phases.append(running)
    needed = total([sidecars, *map(requests_of, spec.get("containers", ()))])
    for phase in init_phases:
        needed |= {name: amount for name, amount in phase.items() if amount > needed.get(name, 0)}
    needed |= amounts_of(spec.get("resources", {}).get("requests", {}))
    needed = total([needed, amounts_of(spec.get("overhead", {}))])
    return {name: amount for name, amount in needed.items() if amount > 0}
