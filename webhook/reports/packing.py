"""How many of the same nodes the same pods would need, by first fit in decreasing size.

It honours every requested resource, node selectors, required node affinity, taints, host ports and
pods that repel their like. DaemonSet and static pods stay, and take up room on each node.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from webhook.kube import Json, selectors
from webhook.kube.fit import misfit
from webhook.kube.node_affinity import REQUIRED, required_terms
from webhook.placement.meaning import meaning

Amounts = Counter[str]
Size = tuple[tuple[str, int], ...]

# Marks a made-up resource, of which each node has one. No real name holds a space.
_SOLE = "sole "


@dataclass
class Host:
    node: Json
    room: dict[str, int]  # What the pods that go with the node leave free.
    pods: list[tuple[Json, Amounts]]  # The others, with their requests.


@dataclass
class _Kind:
    """Pods that the same nodes would take."""

    spec: Json
    sizes: Counter[Size] = field(default_factory=Counter)
    homes: dict[Size, int] = field(default_factory=dict)  # A host that has a pod of each size.
    hosts: set[int] = field(default_factory=set)
    resume_at: dict[Size, int] = field(default_factory=dict)


def nodes_needed(hosts: list[Host]) -> int:
    hosts = sorted(hosts, key=lambda host: (-host.room["cpu"], -host.room["memory"]))
    total = {name: max(1, sum(host.room[name] for host in hosts)) for name in ("cpu", "memory")}

    def bulk(size: Size) -> float:
        return max((amount / total[name] for name, amount in size if name in total), default=0)

    bins = _Bins(hosts)
    # Those with the least choice go first, or others would use up their nodes.
    by_choice: dict[int, list[tuple[Size, _Kind]]] = defaultdict(list)
    for kind in _kinds(hosts):
        by_choice[len(kind.hosts)] += [(size, kind) for size in kind.sizes]
    for _, groups in sorted(by_choice.items()):
        for size, kind in sorted(groups, key=lambda group: -bulk(group[0])):
            bins.place(kind, size)
    # First fit can do worse than the placement that the pods already have.
    return min(len(bins.used), sum(bool(host.pods) for host in hosts))


def _kinds(hosts: list[Host]) -> list[_Kind]:
    kinds: dict[bytes, _Kind] = {}
    for index, host in enumerate(hosts):
        for pod, requests in host.pods:
            spec = pod["spec"]
            wants = spec.get("nodeSelector"), required_terms(spec), spec.get("tolerations")
            kind = kinds.setdefault(msgspec.json.encode(wants), _Kind(spec))
            size = (*sorted(requests.items()), *((_SOLE + name, 1) for name in _claims(pod)))
            kind.sizes[size] += 1
            kind.homes[size] = index
            kind.hosts.add(index)  # Even if it has since been tainted or relabelled.
    for kind in kinds.values():
        kind.hosts |= {i for i, host in enumerate(hosts) if not misfit(kind.spec, host.node)}
    return list(kinds.values())


def _claims(pod: Json) -> Iterator[str]:
    """What the pod cannot share with another on one node."""
    metadata, spec = pod["metadata"], pod["spec"]
    for port in (port for container in spec["containers"] for port in container.get("ports", ())):
        if port.get("hostPort"):
            yield f"{port['hostPort']}/{port.get('protocol')}"
    for term in spec.get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, ()):
        if term["topologyKey"] == "kubernetes.io/hostname" and "labelSelector" in term:
            selector = selectors.from_selector(term["labelSelector"])
            if selectors.satisfied(selector, metadata.get("labels", {})):
                across = "namespaceSelector" in term or "namespaces" in term
                yield meaning(term) + ("" if across else metadata["namespace"])


class _Bins:
    def __init__(self, hosts: list[Host]) -> None:
        self._hosts = hosts
        self._spare = dict.fromkeys(range(len(hosts)))  # A set that keeps the largest first.
        self.used: list[tuple[int, dict[str, int]]] = []

    def place(self, kind: _Kind, size: Size) -> None:
        """Places all the pods of one kind and size."""
        left = kind.sizes[size]
        # A bin that had no room for a pod of about this size is not tried again. That gives up
        # a sliver of each node, and keeps the time linear where no two pods are alike.
        about = tuple((name, int(math.log(amount, 1.2))) for name, amount in size)
        for position in range(kind.resume_at.get(about, 0), len(self.used)):
            kind.resume_at[about] = position
            index, room = self.used[position]
            if index in kind.hosts and (fitting := _fitting(room, size)):
                left -= _take(room, size, min(left, fitting))
                if not left:
                    return
        while left:
            suitable = (
                i for i in self._spare if i in kind.hosts and _fitting(self._hosts[i].room, size)
            )
            # With no node to spare, count one more like the pod's own.
            index = next(suitable, kind.homes[size])
            self._spare.pop(index, None)
            room = dict(self._hosts[index].room)
            self.used.append((index, room))
            left -= _take(room, size, min(left, _fitting(room, size) or 1))


def _free(room: dict[str, int], name: str) -> int:
    return room[name] if name in room else int(name.startswith(_SOLE))


def _fitting(room: dict[str, int], size: Size) -> int:
    # Most bins that are looked at are full, so that answer comes first.
    for name, amount in size:
        if _free(room, name) < amount:
            return 0
    return min(_free(room, name) // amount for name, amount in size)


def _take(room: dict[str, int], size: Size, count: int) -> int:
    for name, amount in size:
        room[name] = _free(room, name) - amount * count
    return count
