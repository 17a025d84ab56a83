"""Turns a history's records into jobs that can be replayed."""

import random
from collections.abc import Iterable, Sequence
from functools import cache

from webhook.estimate.model import Job, Room, Size
from webhook.history.records import History, NoUsableJobs, Record, Unusable


def stated_sizes(records: Iterable[Record], assumed: Size) -> list[Size]:
    """Each record's requests, with the assumed ones where it has none."""
    shared = cache(Size)  # Most jobs are one of a few sizes.
    return [shared(r.cpu or assumed.cpu, r.memory or assumed.memory) for r in records]


def leave_out_too_large(history: History, nodes: Sequence[Size], assumed: Size) -> None:
    """Keeps the records that fit at least one of the nodes."""
    sizes = stated_sizes(history.records, assumed)
    fitting = {size for size in set(sizes) if any(Room(*node).holds(size) for node in nodes)}
    records, history.records = history.records, []
    for record, size in zip(records, sizes, strict=True):
        history.add(record if size in fitting else Unusable(record.where, "larger than a node"))
    if not history.records:
        raise NoUsableJobs(history.left_out)


def jobs_of(records: Sequence[Record], sizes: Iterable[Size]) -> list[Job]:
    """In order of start, the first at 0."""
    first = min(record.start for record in records)
    jobs = sorted(
        Job(round(record.start - first, 3), round(record.duration or 0, 3), size)
        for record, size in zip(records, sizes, strict=True)
    )
    # Sorting makes the file's order irrelevant. But it also lines up jobs that start together by
    # duration, which no scheduler knows and which would flatter packing.
    random.Random(0).shuffle(jobs)
    return sorted(jobs, key=lambda job: job.start)
