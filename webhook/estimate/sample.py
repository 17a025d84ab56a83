"""A synthetic job history, for trying the estimate and for benchmarks."""

import itertools
import math
import random
from collections.abc import Iterator

from webhook.estimate.model import Row

SOURCE = "the synthetic sample"
_DAY = 86400
# The jobs of one pipeline: name, count, median seconds, CPUs, GiB.
_PIPELINE = [("lint", 2, 60, 1, 2), ("build", 2, 420, 4, 8), ("test", 5, 600, 2, 4)]


def sample(days: int = 7, pipelines_an_hour: float = 20) -> Iterator[Row]:
    """Pipelines that start at random, most often at noon on a weekday. The same on every run."""
    rng = random.Random(0)
    now = 0.0
    for pipeline in itertools.count(1):
        now += rng.expovariate(pipelines_an_hour / 3600)
        if now > days * _DAY:
            return
        daylight = math.sin(math.pi * now / _DAY) ** 4
        if rng.random() > max(0.03, daylight * (1 if now // _DAY % 7 < 5 else 0.15)):
            continue
        for name, count, median, cpus, gib in _PIPELINE:
            for _ in range(count):
                start = round(now + rng.uniform(0, 20))
                duration = math.ceil(median * rng.lognormvariate(0, 0.7))
                yield Row(f"{name} #{pipeline}", start, duration, cpus * 1000, gib * 2**30)
