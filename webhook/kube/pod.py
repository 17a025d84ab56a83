"""Reading a pod: the fields that placement looks at, and what it requests."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, TypedDict

from webhook.kube import Json
from webhook.kube.quantity import parse_quantity

DEFAULT_SCHEDULER = "default-scheduler"
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
MAX_ANNOTATION_BYTES = 256 * 1024


# Decoding into these types skips the rest of the pod, above all its environment: that is most of
# its bytes and all of its secrets. What a patch may rewrite stays whole, unknown fields included.
class _Resources(TypedDict, total=False):
    requests: dict[str, str | int | float]
    limits: dict[str, str | int | float]


class _Container(TypedDict, total=False):
    resources: _Resources


class _Owner(TypedDict):
    kind: str


class _Metadata(TypedDict, total=False):
    name: str
    generateName: str
    namespace: str
    labels: dict[str, str]
    annotations: dict[str, str]
    ownerReferences: list[_Owner]


class _Spec(TypedDict, total=False):
    containers: list[_Container]
    initContainers: list[_Container]
    resources: _Resources
    nodeName: str
    schedulerName: str
    nodeSelector: dict[str, str]
    tolerations: list[Json]
    affinity: dict[str, dict[str, Any]]
    topologySpreadConstraints: list[Json]


class PlacementFields(TypedDict):
    metadata: _Metadata
    spec: _Spec


def pod_name(pod: Json) -> str:
    """The pod's name. At admission, a pod with generateName has only that."""
    metadata = pod.get("metadata", {})
    return str(metadata.get("name") or metadata.get("generateName", ""))


def annotation_bytes(annotations: dict[str, str]) -> int:
    return len("".join([*annotations, *annotations.values()]).encode())


def _requests_of(holder: Json) -> Json:
    # The API server copies a limit to a missing request; a manifest has not been through it yet.
    resources = holder.get("resources", {})
    return {**resources.get("limits", {}), **resources.get("requests", {})}


def stated_requests(spec: Json) -> Iterator[tuple[str, Any]]:
    """Every (resource, quantity) that the pod or one of its containers asks for."""
    for holder in (*spec.get("containers", ()), *spec.get("initContainers", ()), spec):
        yield from _requests_of(holder).items()


def effective_requests(spec: Json) -> dict[str, Decimal]:
    """What the scheduler sets aside for the pod, in base units."""

    def amounts(quantities: Json) -> Any:
        return Counter({name: parse_quantity(value) for name, value in quantities.items()})

    # Init containers run one at a time, beside the sidecars that started before them.
    sidecars, init_peak = amounts({}), amounts({})
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            sidecars += amounts(_requests_of(container))
        else:
            init_peak |= sidecars + amounts(_requests_of(container))
    total = sum((amounts(_requests_of(c)) for c in spec.get("containers", ())), sidecars)
    total |= init_peak
    for name, amount in amounts(spec.get("resources", {}).get("requests", {})).items():
        total[name] = amount
    return dict(total + amounts(spec.get("overhead", {})))
