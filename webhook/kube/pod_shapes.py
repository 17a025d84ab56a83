"""The shapes that placement takes for granted. The API server checks them; a typed file may not."""

from typing import Generic, NotRequired, TypedDict, TypeVar

import msgspec

from webhook.kube import Json
from webhook.kube.pod import PlacementFields

Required = TypeVar("Required")
Preferred = TypeVar("Preferred")


class _Expression(TypedDict):
    key: str
    operator: str
    values: NotRequired[list[str]]


class _Selector(TypedDict, total=False):
    matchLabels: dict[str, str]
    matchExpressions: list[_Expression]
    matchFields: list[_Expression]


class _NodeTerms(TypedDict):
    nodeSelectorTerms: list[_Selector]


class _PreferredNodes(TypedDict):
    preference: _Selector


class _PodTerm(TypedDict):
    topologyKey: str
    labelSelector: NotRequired[_Selector]
    namespaceSelector: NotRequired[_Selector]


class _PreferredPods(TypedDict):
    podAffinityTerm: _PodTerm


class _Wishes(TypedDict, Generic[Required, Preferred], total=False):
    requiredDuringSchedulingIgnoredDuringExecution: Required
    preferredDuringSchedulingIgnoredDuringExecution: list[Preferred]


class _Affinity(TypedDict, total=False):
    nodeAffinity: _Wishes[_NodeTerms, _PreferredNodes]
    podAffinity: _Wishes[list[_PodTerm], _PreferredPods]
    podAntiAffinity: _Wishes[list[_PodTerm], _PreferredPods]


class _Spread(TypedDict):
    topologyKey: str
    whenUnsatisfiable: str


class _Spec(TypedDict, total=False):
    affinity: _Affinity
    topologySpreadConstraints: list[_Spread]


class _Pod(TypedDict):
    spec: _Spec


def check_shapes(pod: Json) -> None:
    """Raises ValueError, with the path of the field."""
    try:
        msgspec.convert(pod, PlacementFields)
        msgspec.convert(pod, _Pod)
    except msgspec.ValidationError as error:
        raise ValueError(f"is not a valid pod: {error}") from None
