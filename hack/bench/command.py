"""Runs a jobpack command, and measures it from start to exit."""

import os
import sys
import time
from subprocess import PIPE, Popen


def run_measured(*arguments: str) -> tuple[str, tuple[float, float, float]]:
    """Its output; and seconds on the clock, its own CPU seconds, and its peak MiB."""
    began = time.monotonic()
    with Popen([sys.executable, "-m", "webhook", *arguments], stdout=PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):  # 1 is for problems that it found.
        sys.exit(f"jobpack {arguments[0]} could not run.")
    seconds, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
    return output, (seconds, cpu, usage.ru_maxrss / 1024)
