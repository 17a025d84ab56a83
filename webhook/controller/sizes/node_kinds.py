"""Publishes the kinds of node for the webhook, which watches neither nodes nor pods."""

import sys
import time
from math import ceil
from typing import NamedTuple

from webhook.cluster.informer import Change, Informer
from webhook.cluster.sizes import Part
from webhook.controller.context import Context
from webhook.controller.sizes.config_maps import ConfigMaps
from webhook.controller.sizes.pacing import paced
from webhook.history import sizing_store as store
from webhook.history.sizing import Size
from webhook.history.sizing_nodes import kind_of, remember_kinds, smallest_of_each, unique_labels
from webhook.kube.objects import Node, Pod
from webhook.kube.pod import effective_requests

_CHECK_SECONDS = 600  # With no change in the cluster: the kinds' dates still age.


class _Daemon(NamedTuple):
    node: str
    requested: Size


def _daemon(pod: Pod) -> _Daemon | None:
    """A pod that every node of its kind has: a DaemonSet's, or a static pod."""
    owners = pod["metadata"].get("ownerReferences", ())
    node = pod["spec"].get("nodeName")
    if not node or not any(owner["kind"] in ("DaemonSet", "Node") for owner in owners):
        return None
    requests = effective_requests(pod["spec"])
    size = Size(ceil(requests.get("cpu", 0) * 1000), ceil(requests.get("memory", 0)))
    return _Daemon(sys.intern(node), size)


def _lasting_fields(node: Node) -> Node:
    """Without its conditions, which change at every heartbeat."""
    labels = node["metadata"].get("labels", {}).items()
    return {
        "metadata": {
            "name": node["metadata"]["name"],
            "labels": {sys.intern(key): sys.intern(value) for key, value in labels},
        },
        "spec": node.get("spec", {}),
        "status": {"allocatable": node.get("status", {}).get("allocatable", {})},
    }


class NodeKinds:
    def __init__(self, context: Context, interval: float, published: Informer[Part]) -> None:
        self._context, self._interval = context, interval
        self._config_maps = ConfigMaps(context.api, context.namespace)
        self._nodes = context.nodes.view(_lasting_fields)
        self._daemons = context.pods.view(_daemon)
        self._nodes.listen(self._changed)
        self._daemons.listen(self._changed)
        published.listen(self._published_changed)
        self._due = 0.0

    def _changed(self, _change: object) -> None:
        self._due = 0

    def _published_changed(self, change: Change[Part]) -> None:
        if change.new is None and change.key.endswith(store.NODES):
            self._due = 0

    def step(self) -> None:
        ready = self._context.is_active() and self._nodes.synced and self._daemons.synced
        if not ready or time.monotonic() < self._due:
            time.sleep(min(1, self._interval))
            return
        self._due = time.monotonic() + _CHECK_SECONDS
        try:
            self._publish(int(time.time()))
        except Exception:
            self._due = 0
            raise
        time.sleep(self._interval)

    def _publish(self, now: int) -> None:
        daemons: dict[str, Size] = {}
        for node_name, size in paced(self._daemons.values()):
            total = daemons.get(node_name, Size())
            daemons[node_name] = Size(total.cpu + size.cpu, total.memory + size.memory)
        nodes = list(self._nodes.values())
        unique = unique_labels(paced(nodes))
        kinds = (
            kind_of(node, daemons.get(node["metadata"]["name"], Size()), unique, now)
            for node in paced(nodes)
        )
        seen = smallest_of_each(kind for kind in kinds if kind)
        stored = self._config_maps.load(store.NODES, store.read_nodes)
        if stored is not None and (seen or stored.whole):
            remembered = remember_kinds(stored.content or [], seen, now)
            self._config_maps.save(stored, store.write_nodes(remembered))
