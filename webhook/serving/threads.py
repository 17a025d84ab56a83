"""Runs long computations without keeping requests waiting."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from gevent.threadpool import ThreadPool

T = TypeVar("T")


@cache
def _pool() -> Any:
    # A request gives up Python's lock at each of some ten system calls, and then waits this long
    # to get it back from a busy thread. The default is 5 ms.
    sys.setswitchinterval(0.0005)
    return ThreadPool(1)  # Each further thread would lengthen that wait.


def run_in_thread(work: Callable[[], T]) -> T:
    """Waits for its turn, and then for the result. `work` must not log or use the network."""

    def attempt() -> T | Exception:
        try:
            return work()
        except Exception as error:  # noqa: BLE001 - raised below; gevent would also print it
            return error

    result: T | Exception = _pool().apply(attempt)
    if isinstance(result, Exception):
        raise result
    return result
