"""Lists a cluster's pods, nodes and namespaces, a page at a time.

Only the fields named here are decoded. That leaves out most of the bytes, and a pod's environment.
"""

from datetime import datetime
from typing import TypedDict

from webhook.cluster import paths
from webhook.cluster.api import Api
from webhook.kube import Json

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
UNFINISHED_OR_FAILED = "status.phase!=Succeeded"

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class _Present(TypedDict):
    """Stands for a mapping that matters only by being there."""


_WrittenSpec = TypedDict("_WrittenSpec", {"f:nodeName": _Present}, total=False)
_Written = TypedDict(
    "_Written",
    {"f:spec": _WrittenSpec, "f:metadata": _Present, "f:data": _Present},
    total=False,
)


class _Write(TypedDict, total=False):
    time: datetime
    fieldsV1: _Written


class Metadata(TypedDict, total=False):
    name: str
    namespace: str
    labels: dict[str, str]
    annotations: dict[str, str]
    ownerReferences: list[Json]
    creationTimestamp: datetime
    deletionTimestamp: datetime
    managedFields: list[_Write]


class _Container(TypedDict, total=False):
    resources: Json
    restartPolicy: str
    ports: list[Json]


class _Volume(TypedDict, total=False):
    name: str
    emptyDir: Json
    hostPath: _Present


class _PodSpec(TypedDict, total=False):
    containers: list[_Container]
    initContainers: list[_Container]
    resources: Json
    overhead: Json
    volumes: list[_Volume]
    priority: int
    nodeName: str
    schedulerName: str
    nodeSelector: dict[str, str]
    tolerations: list[Json]
    affinity: Json
    topologySpreadConstraints: list[Json]


class _Condition(TypedDict, total=False):
    type: str
    status: str


class _Status(TypedDict, total=False):
    phase: str
    reason: str
    startTime: datetime
    conditions: list[_Condition]
    allocatable: dict[str, str]
    disruptionsAllowed: int


class _Pod(TypedDict):
    metadata: Metadata
    spec: _PodSpec
    status: _Status


class _Object(TypedDict):
    metadata: Metadata
    spec: Json
    status: _Status


def pods(api: Api, phases: str = UNFINISHED) -> list[Json]:
    listed = []
    for pod in api.items(paths.PODS, shape=_Pod, fieldSelector=phases):
        # This annotation is a second copy of the whole pod, environment and all.
        pod["metadata"].get("annotations", {}).pop(_LAST_APPLIED, None)
        listed.append(pod)
    return listed


def nodes(api: Api, selector: str | None = None) -> dict[str, Json]:
    listed = api.items(paths.NODES, shape=_Object, labelSelector=selector)
    return {node["metadata"]["name"]: node for node in listed}


def namespaces(api: Api) -> dict[str, Json]:
    return {item["metadata"]["name"]: item for item in api.items(paths.NAMESPACES, shape=_Object)}


def disruption_budgets(api: Api) -> list[Json]:
    return list(api.items(paths.DISRUPTION_BUDGETS, shape=_Object))
