"""Compares the two schedulers and the floor on one history."""

import itertools
from collections.abc import Callable, Iterable
from statistics import fmean

from webhook.estimate.floor import floor
from webhook.estimate.jobs import jobs_of, stated_sizes
from webhook.estimate.model import Assumptions, Job, Size, Timeline
from webhook.estimate.replay import Replay
from webhook.estimate.scheduler import PROFILES, Scheduler
from webhook.history.records import Record
from webhook.kube import Json

LABELS = {"default": "Default scheduler", "binpack": "jobpack", "floor": "Floor"}


def node_hours(timeline: Timeline) -> float:
    steps = itertools.pairwise(timeline)
    return sum(nodes * (end - start) for (start, nodes), (end, _) in steps) / 3600


def compare(
    records: list[Record],
    assumptions: Assumptions,
    price: float | None = None,
    track: Callable[[list[Job], str], Iterable[Job]] = lambda jobs, label: jobs,
) -> tuple[Json, dict[str, Timeline]]:
    """The report, and the nodes over time behind it. `track` can show each replay's progress."""
    jobs, node = jobs_of(records, stated_sizes(records, assumptions.job)), assumptions.node
    fewest = floor(jobs, assumptions)  # First, as it is quick to refuse a history that is too big.
    replays = {
        name: Replay(assumptions, Scheduler(node, score)).run(track(jobs, LABELS[name]))
        for name, score in PROFILES.items()
    }
    timelines = {name: replay.timeline for name, replay in replays.items()}
    timelines["floor"] = fewest
    # The minimum nodes never go, so all three pay for them until the same moment.
    span = max(job.start + job.duration for job in jobs)
    end = max(span, *(timeline[-1][0] for timeline in timelines.values()))
    timelines = {name: [*steps, (end, steps[-1][1])] for name, steps in timelines.items()}
    hours = {name: node_hours(timeline) for name, timeline in timelines.items()}
    full_node_hours = {
        "cpu": sum(job.duration * job.size.cpu for job in jobs) / node.cpu / 3600,
        "memory": sum(job.duration * job.size.memory for job in jobs) / node.memory / 3600,
    }
    waits = {name: fmean(replay.waits) for name, replay in replays.items()}
    saved = hours["default"] - hours["binpack"]
    report = {
        "jobs": len(jobs),
        "jobsWithAssumedSize": sum(not (record.cpu and record.memory) for record in records),
        "days": round(span / 86400, 4),
        "nodeHours": _rounded(hours),
        "peakNodes": {name: max(n for _, n in timeline) for name, timeline in timelines.items()},
        "utilisationPercent": {
            resource: _rounded({name: 100 * used / hours[name] for name in hours})
            for resource, used in full_node_hours.items()
        },
        "cost": None if price is None else _rounded({n: h * price for n, h in hours.items()}),
        "meanWaitSeconds": _rounded({**waits, "added": waits["binpack"] - waits["default"]}),
        "jobsThatWaited": {name: sum(map(bool, replay.waits)) for name, replay in replays.items()},
        "saving": {
            **_rounded({"nodeHours": saved, "percent": 100 * saved / hours["default"]}),
            "cost": None if price is None else round(saved * price, 2),
        },
        "assumptions": {
            "node": _size(node),
            "job": _size(assumptions.job),
            "bootSeconds": assumptions.boot,
            "idleSeconds": assumptions.idle,
            "taintAfterSeconds": assumptions.taint_after,
            "minNodes": assumptions.min_nodes,
            "pricePerNodeHour": price,
        },
    }
    return report, timelines


def _rounded(figures: dict[str, float]) -> dict[str, float]:
    return {name: round(figure, 3) for name, figure in figures.items()}


def _size(size: Size) -> Json:
    return {"cpu": size.cpu / 1000, "memoryBytes": size.memory}
