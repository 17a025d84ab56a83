"""Turns a file into jobs that can be replayed, and accounts for every row that cannot."""

import itertools
import random
import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from webhook.estimate.exports import read_export
from webhook.estimate.model import Assumptions, CannotEstimate, Job, Room, Row, Size, Unusable
from webhook.estimate.spreadsheet import read_csv

_CHUNK = 2**20
_YEAR = 366 * 86400


@dataclass(frozen=True)
class History:
    source: str
    jobs: list[Job]  # In order of start, the first at 0.
    assumed: int  # How many of them lacked a request.
    left_out: dict[str, list[str]]  # The names of the other rows, by reason.


def read_history(file: BinaryIO, source: str, assumptions: Assumptions) -> History:
    first = file.read(_CHUNK).removeprefix(BOM_UTF8)
    chunks = itertools.chain([first], iter(partial(file.read, _CHUNK), b""))
    read = read_export if re.match(rb"\s*(\{|\[\s*[][{])", first) else read_csv
    return collect(read(chunks), source, assumptions)


def collect(rows: Iterable[Row | Unusable], source: str, assumptions: Assumptions) -> History:
    jobs, assumed = [], 0
    left_out: dict[str, list[str]] = {}
    empty_node = Room(*assumptions.node)
    for row in rows:
        if isinstance(row, Unusable):
            left_out.setdefault(row.reason, []).append(row.name)
            continue
        size = Size(row.cpu or assumptions.job.cpu, row.memory or assumptions.job.memory)
        if row.duration < 0.001:
            left_out.setdefault("did not end after its start", []).append(row.name)
        elif row.duration > _YEAR:
            left_out.setdefault("longer than a year", []).append(row.name)
        elif not empty_node.holds(size):
            left_out.setdefault("larger than a node", []).append(row.name)
        else:
            jobs.append(Job(row.start, row.duration, size))
            assumed += not (row.cpu and row.memory)
    if not jobs:
        why = [
            f"; {reason}: {len(names):,}, such as {names[0]}" for reason, names in left_out.items()
        ]
        raise CannotEstimate("no usable jobs" + "".join(why))
    return History(source, _in_order(jobs), assumed, left_out)


def _in_order(jobs: list[Job]) -> list[Job]:
    first = min(jobs).start
    if max(jobs).start - first > 10 * _YEAR:
        raise CannotEstimate(
            f"the starts span over 10 years, from {first:g} s to {max(jobs).start:g} s; "
            "give them all as dates, or all as seconds from one origin"
        )
    jobs = sorted(Job(round(j.start - first, 3), round(j.duration, 3), j.size) for j in jobs)
    # Sorting makes the file's order irrelevant. But it also lines up jobs that start together by
    # duration, which no scheduler knows and which would flatter packing.
    random.Random(0).shuffle(jobs)
    return sorted(jobs, key=lambda job: job.start)
