"""Follows pods and nodes, keeps the pools up to date, and logs the history.

Every instance follows, so that a standby can take over at once. Only the active one logs and
exports, and none logs what its first list finds: the instance before it has done that.
"""

import math
import time
from collections.abc import Callable

import msgspec

from webhook.cluster.informer import Change
from webhook.controller.context import Context
from webhook.controller.history.metrics import PoolMetrics
from webhook.controller.history.pools import Pool, Pools
from webhook.controller.history.records import (
    NO_POOL,
    BoundPod,
    JobRun,
    PoolNode,
    bound_pod,
    pool_node,
)
from webhook.history.controller_log import (
    CENSUS_SECONDS,
    Census,
    Entry,
    JobFinished,
    NodeCame,
    NodeWent,
    Total,
)
from webhook.serving import logs

# What a pod used, by its key and uid: millicores, and bytes at its peak.
UsedBy = Callable[[str, str], tuple[int, int] | None]


def record_history(context: Context, used_by: UsedBy | None = None) -> None:
    recorder = Recorder(context, used_by)
    context.pods.view(bound_pod).listen(recorder.pod_changed, lambda: recorder.listed.add("pods"))
    context.nodes.view(pool_node).listen(
        recorder.node_changed, lambda: recorder.listed.add("nodes")
    )
    context.loops.append(recorder.keep_counting)
    context.at_stop.append(recorder.close)
    context.registry.register(PoolMetrics(recorder.exported))


class Recorder:
    def __init__(self, context: Context, used_by: UsedBy | None) -> None:
        self.listed: set[str] = set()
        self._context, self._used_by = context, used_by
        self._pools = Pools(time.monotonic)
        # Each with its pool, since a node can be deleted before its pods are.
        self._running: dict[str, tuple[BoundPod, str | None]] = {}
        self._last_census = -math.inf
        self._has_logged = False

    def exported(self) -> dict[str, Pool]:
        """Nothing from a standby, so that a sum over instances counts each node once."""
        is_whole = self.listed == {"pods", "nodes"}
        return self._pools.all() if is_whole and self._context.is_active() else {}

    def node_changed(self, change: Change[PoolNode]) -> None:
        name, old, new, _ = change
        resized = old and new and old.pool == new.pool
        if old:
            pool = self._pools.remove_node(name)
            if not resized:
                self._log_node(NodeWent, name, pool)
        if new:
            pool = self._pools.add_node(name, new)
            if not resized:
                self._log_node(NodeCame, name, pool)

    def pod_changed(self, change: Change[BoundPod]) -> None:
        key, old, new, _ = change
        was, pool = self._running.pop(key, (None, None))
        if was:
            self._pools.count_pod(was, -1)
        if new and not new.finished:
            self._pools.count_pod(new, +1)
            self._running[key] = new, self._pools.pool_of(new.node)
        # A name can be used again, and a list then shows two pods as one change.
        if was and was.run and _uid(new) != was.run.uid:
            self._log_job(key, was, was.run, pool)
        is_logged = old and old.finished and _uid(old) == _uid(new)
        if new and new.run and new.finished and not is_logged:
            self._log_job(key, new, new.run, pool)

    def keep_counting(self) -> None:
        while True:
            self._may_log()
            time.sleep(1)

    def close(self) -> None:
        """Marks how far this instance's log reaches."""
        if self._has_logged:
            self._take_census()

    def _may_log(self) -> bool:
        """Takes a census first if one is due, as it is whenever this instance becomes active."""
        if "nodes" not in self.listed or not self._context.is_active():
            self._last_census = -math.inf
            return False
        if time.monotonic() - self._last_census >= CENSUS_SECONDS:
            self._take_census()
        return True

    def _take_census(self) -> None:
        self._last_census, self._has_logged = time.monotonic(), True
        pools = {name: _total(pool) for name, pool in self._pools.all().items()}
        _write(Census(_now(), {name: total for name, total in pools.items() if total.nodes}))

    def _log_node(self, kind: type[NodeCame | NodeWent], node: str, pool: str) -> None:
        if self._may_log():
            total = _total(self._pools.get(pool))
            _write(kind(_now(), node, pool, total.nodes, total.cpu, total.memory))

    def _log_job(self, key: str, pod: BoundPod, run: JobRun, pool: str | None) -> None:
        if "pods" not in self.listed or not self._may_log():
            return
        used = self._used_by(key, run.uid) if self._used_by else None
        _write(
            JobFinished(
                at=_now(),
                pod=key,
                uid=run.uid,
                start=run.start,
                end=run.end or _now(),
                outcome=run.outcome or "Deleted",
                node=pod.node,
                pool=self._pools.pool_of(pod.node) or pool or NO_POOL,
                scheduler=run.scheduler,
                matched=run.matched,
                cpu=pod.requests.cpu,
                memory=pod.requests.memory,
                job=run.name,
                cpu_used=used[0] if used else None,
                memory_used=used[1] if used else None,
            )
        )


def _uid(pod: BoundPod | None) -> str | None:
    return pod.run.uid if pod and pod.run else None


def _total(pool: Pool) -> Total:
    return Total(pool.now["nodes"], pool.now["allocatable_cpu"], pool.now["allocatable_memory"])


def _now() -> float:
    return round(time.time(), 3)


def _write(entry: Entry) -> None:
    logs.write("info", **msgspec.to_builtins(entry))
