"""Load from wrk: 16 TLS connections with keep-alive, and a different pod in every review."""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from hack import binaries
from hack.samples import sample_review

SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
_NUMBER = "@" * 8


class Result(NamedTuple):
    reviews: int
    per_second: float
    lost: int  # Failed, unpatched, or slower than the API server's 2 s.


class Load:
    def __init__(self, name: str, directory: Path) -> None:
        body = sample_review(name)
        metadata = body["request"]["object"]["metadata"]
        metadata["name"] = body["request"]["name"] = metadata["name"][:-8] + _NUMBER
        metadata["labels"]["job.runner.gitlab.com/pod"] += _NUMBER
        metadata["annotations"]["job.runner.gitlab.com/id"] = _NUMBER
        self._file = directory / f"{name}.json"
        self._file.write_text(json.dumps(body, separators=(",", ":")))
        self._sent = 0

    def run(self, url: str, seconds: int) -> Result:
        options = ["--threads=1", "--connections=16", f"--duration={seconds}", "--timeout=2"]
        script = Path(__file__).with_suffix(".lua")
        command = [binaries.tool("wrk"), *options, "-s", script, url, self._file, self._sent]
        pinned = ["taskset", "--cpu-list", LOAD_CORE, *command]
        output = subprocess.check_output(list(map(str, pinned)), text=True)
        reviews, microseconds, lost = map(int, output.split()[-3:])
        self._sent += reviews + 100  # Some were still in flight.
        return Result(reviews, reviews / microseconds * 1e6, lost)
