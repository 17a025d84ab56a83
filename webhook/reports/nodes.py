"""How full each node is, what it costs, and what keeps it up."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from webhook.kube import Json
from webhook.kube.pod import effective_requests
from webhook.kube.quantity import parse_quantity
from webhook.reports import blockers
from webhook.reports.facts import age
from webhook.reports.packing import Amounts, Host, nodes_needed
from webhook.reports.prices import Prices, instance_type, price_of


@dataclass(frozen=True)
class Use:
    requested: int
    allocatable: int

    @property
    def share(self) -> float:
        return self.requested / self.allocatable if self.allocatable else 0


@dataclass(frozen=True)
class Blocker:
    namespace: str
    pod: str
    age_seconds: int
    reasons: list[str]


@dataclass(frozen=True)
class NodeRow:
    name: str
    status: str
    age_seconds: int
    labels: dict[str, str]
    instance_type: str | None
    cost_per_hour: float | None
    milli_cpu: Use
    memory_bytes: Use
    pods: Use
    empty: bool  # It has no pods but those that go with it.
    pinned: bool  # By its own annotation.
    blockers: list[Blocker]  # Oldest first.


@dataclass(frozen=True)
class Totals:
    nodes: int
    nodes_if_packed: int
    milli_cpu: Use
    memory_bytes: Use
    pods: Use
    pending_pods: int  # In the whole cluster.
    cost_per_hour: float | None  # Of the nodes that have a price.


@dataclass(frozen=True)
class Survey:
    totals: Totals
    nodes: list[NodeRow]


def survey(
    nodes: Mapping[str, Json], pods: list[Json], budgets: list[Json], prices: Prices, now: datetime
) -> Survey:
    """`pods` are the unfinished ones."""
    by_node = defaultdict(list)
    for pod in pods:
        by_node[pod["spec"].get("nodeName")].append(pod)
    indexed = blockers.Budgets(budgets)
    pairs = [_node(node, by_node[name], indexed, prices, now) for name, node in nodes.items()]
    rows = [row for row, _ in pairs]
    costs = [row.cost_per_hour for row in rows if row.cost_per_hour is not None]
    totals = Totals(
        nodes=len(rows),
        nodes_if_packed=nodes_needed([host for _, host in pairs]),
        milli_cpu=_sum([row.milli_cpu for row in rows]),
        memory_bytes=_sum([row.memory_bytes for row in rows]),
        pods=_sum([row.pods for row in rows]),
        pending_pods=len(by_node[None]),
        cost_per_hour=round(math.fsum(costs), 6) if costs else None,
    )
    return Survey(totals, rows)


def _sum(uses: list[Use]) -> Use:
    return Use(sum(use.requested for use in uses), sum(use.allocatable for use in uses))


def _whole(amounts: Mapping[str, Decimal]) -> Amounts:
    """Rounded up as the scheduler does: CPU to thousandths, and the rest to units."""
    return Counter({k: math.ceil(v * 1000 if k == "cpu" else v) for k, v in amounts.items()})


def _node(
    node: Json, pods: list[Json], budgets: blockers.Budgets, prices: Prices, now: datetime
) -> tuple[NodeRow, Host]:
    stated = node["status"].get("allocatable", {})
    allocatable = _whole({name: parse_quantity(amount) for name, amount in stated.items()})
    requested: Amounts = Counter()
    room, movable, blocking = Counter(allocatable), [], []
    for pod in pods:
        requests = _whole({**effective_requests(pod["spec"]), "pods": Decimal(1)})
        requested.update(requests)
        if blockers.goes_with_node(pod):
            room.subtract(requests)
        else:
            movable.append((pod, requests))
        if reasons := blockers.reasons(pod, node, budgets, now):
            metadata = pod["metadata"]
            blocking.append(
                Blocker(metadata["namespace"], metadata["name"], age(pod, now), reasons)
            )
    labels = node["metadata"].get("labels", {})
    row = NodeRow(
        node["metadata"]["name"],
        _status(node),
        age(node, now),
        labels,
        instance_type(labels),
        price_of(labels, prices),
        milli_cpu=Use(requested["cpu"], allocatable["cpu"]),
        memory_bytes=Use(requested["memory"], allocatable["memory"]),
        pods=Use(requested["pods"], allocatable["pods"]),
        empty=not movable,
        pinned=blockers.node_is_pinned(node),
        blockers=sorted(blocking, key=lambda blocker: -blocker.age_seconds),
    )
    return row, Host(node, room, movable)


def _status(node: Json) -> str:
    taints = {taint["key"] for taint in node["spec"].get("taints", ())}
    removal = taints & {"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"}
    if removal or "deletionTimestamp" in node["metadata"]:
        return "Deleting"
    if {"type": "Ready", "status": "True"} not in node["status"].get("conditions", ()):
        return "NotReady"
    return "Cordoned" if node["spec"].get("unschedulable") else "Ready"


SORT_KEYS: dict[str, Callable[[NodeRow], Any]] = {
    "name": lambda row: row.name,
    "cpu": lambda row: row.milli_cpu.share,
    "memory": lambda row: row.memory_bytes.share,
    "pods": lambda row: row.pods.requested,
    "age": lambda row: row.age_seconds,
    "cost": lambda row: row.cost_per_hour or 0,
    "blockers": lambda row: len(row.blockers),
}


def sort_rows(rows: list[NodeRow], key: str, reverse: bool) -> None:
    """`key` is one of SORT_KEYS, or a label. Raises ValueError if it is neither."""
    if key.lower() not in SORT_KEYS and rows and not any(key in row.labels for row in rows):
        raise ValueError(f"{key} is not {', '.join(SORT_KEYS)} or a label of these nodes")
    rows.sort(key=SORT_KEYS.get(key.lower(), lambda row: row.labels.get(key, "")), reverse=reverse)
