"""Whether the companion scheduler is alive, judged by its Lease."""

import logging
import math
import time

from webhook.kube import Json

log = logging.getLogger(__name__)

# The leader renews every 2 s, and gives up after 10 s of failing to. A standby takes over at 15 s.
SILENCE_SECONDS = 15


class Heartbeat:
    """Counts only renewals that we see happen, on our own clock.

    The time written in a Lease is another machine's, and a Lease outlives its holder. So until the
    first renewal is seen, the scheduler counts as dead.
    """

    def __init__(self) -> None:
        self._written: str | None = None
        self._renewed = -math.inf

    def alive(self) -> bool:
        return time.monotonic() - self._renewed < SILENCE_SECONDS

    def observe(self, name: str, lease: Json | None, just_now: bool) -> None:
        spec = lease.get("spec", {}) if lease else {}
        if not spec.get("holderIdentity"):  # A leader that stops cleanly gives the Lease up.
            self._renewed = -math.inf
        elif just_now and spec.get("renewTime") != self._written:
            if not self.alive():
                log.info("the scheduler is alive", extra={"scheduler": name})
            self._renewed = time.monotonic()
        self._written = spec.get("renewTime")
