"""The little that the history keeps of each pod and node."""

import sys
from functools import lru_cache
from typing import NamedTuple

from webhook.capacity.pools import pool_of
from webhook.capacity.room import Amounts, allocatable_of, goes_with_node, requested_by
from webhook.history.pods import FINISHED, ended_at, seconds
from webhook.kube.objects import Node, Pod
from webhook.names import RULES_ANNOTATION
from webhook.rules.workloads import job_name, recognise

NO_POOL = "(none)"  # No label can have this value.


class Resources(NamedTuple):
    cpu: int  # Millicores.
    memory: int
    gpu: int


_shared = lru_cache(maxsize=4096)(Resources)  # Most pods ask for the same as many others.


class JobRun(NamedTuple):
    uid: str
    name: str  # Of the job that this is a run of, or "".
    scheduler: str
    matched: bool
    start: float
    outcome: str  # Its phase once it has finished, and "" until then.
    end: float | None


class BoundPod(NamedTuple):
    node: str
    requests: Resources
    keeps_node_up: bool
    run: JobRun | None  # None if it is no job.

    @property
    def finished(self) -> bool:
        return bool(self.run and self.run.outcome)


class PoolNode(NamedTuple):
    pool: str
    allocatable: Resources


def bound_pod(pod: Pod) -> BoundPod | None:
    if not (node := pod["spec"].get("nodeName")):
        return None
    stays = not goes_with_node(pod)
    run = _job_run(pod) if stays else None
    if not run and pod.get("status", {}).get("phase") in FINISHED:
        return None
    return BoundPod(sys.intern(node), _resources(requested_by(pod)), stays, run)


def pool_node(node: Node) -> PoolNode:
    pool = pool_of(node["metadata"].get("labels", {})) or NO_POOL
    return PoolNode(sys.intern(pool), _resources(allocatable_of(node)))


def _resources(amounts: Amounts) -> Resources:
    gpus = sum(amount for name, amount in amounts.items() if name.endswith("/gpu"))
    return _shared(amounts["cpu"], amounts["memory"], gpus)


def _job_run(pod: Pod) -> JobRun | None:
    """A job is a pod of a known workload, or any pod that a rule has placed."""
    metadata, status = pod["metadata"], pod.get("status", {})
    matched = RULES_ANNOTATION in metadata.get("annotations", {})
    found = recognise(pod)
    if found.role != "job" or not (found.workloads or matched):
        return None
    # Until a kubelet has taken the pod, the time of its binding stands for its start.
    conditions = status.get("conditions", ())
    bound = [c.get("lastTransitionTime") for c in conditions if c["type"] == "PodScheduled"]
    starts = [status.get("startTime"), *bound, metadata.get("creationTimestamp")]
    finished = status.get("phase") in FINISHED
    return JobRun(
        uid=metadata["uid"],
        name=sys.intern(job_name(pod, metadata["namespace"]) or ""),
        scheduler=sys.intern(pod["spec"].get("schedulerName", "")),
        matched=matched,
        start=seconds(next(filter(None, starts))) or 0,
        outcome=sys.intern(status["phase"]) if finished else "",
        end=ended_at(status) if finished else None,
    )
