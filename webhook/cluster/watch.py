"""Follows objects for as long as the process lives, through any failure."""

import logging
import time
from collections.abc import Callable, Iterator

import msgspec

from webhook.cluster.api import Api, ClusterError
from webhook.kube import Json

log = logging.getLogger(__name__)

# An object's name; the object, or None if it is gone; and whether that has only just happened.
# After a list the answer is no: the change may be from any time since the last contact.
Listener = Callable[[str, Json | None, bool], None]


class Watch:
    def __init__(self, api: Api, collection: str, name: str | None, listener: Listener) -> None:
        """Follows one object by name, or the whole collection."""
        self._api, self._collection, self._listener = api, collection, listener
        self._selector = f"metadata.name={name}" if name else None
        self._always = {name} if name else set()
        self._known: set[str] = set()
        self.synced = False
        self.last_heard = time.monotonic()

    def run(self) -> None:
        keep_trying(self._follow, f"watching {self._collection}")

    def _follow(self) -> None:
        version = self._list()
        try:
            while True:
                version = self._watch(version)
        except ClusterError as error:
            if error.status != 410:
                raise
            log.info("watch expired; listing again", extra={"collection": self._collection})

    def _list(self) -> str:
        listed = set()
        for page in self._api.pages(self._collection, fieldSelector=self._selector):
            for item in map(msgspec.json.decode, page.items or ()):
                listed.add(item["metadata"]["name"])
                self._listener(item["metadata"]["name"], item, False)
        for name in (self._known | self._always) - listed:
            self._listener(name, None, False)
        self._known, self.synced, self.last_heard = listed, True, time.monotonic()
        return page.metadata.version

    def _events(self, version: str) -> Iterator[tuple[str, Json]]:
        with self._api.watch(self._collection, version, fieldSelector=self._selector) as watch:
            for event in watch:
                yield event.type, msgspec.json.decode(event.object)

    def _watch(self, version: str) -> str:
        started = time.monotonic()
        for kind, item in self._events(version):
            version, name = item["metadata"]["resourceVersion"], item["metadata"].get("name")
            self.last_heard = time.monotonic()
            if kind == "DELETED":
                self._known.discard(name)
                self._listener(name, None, True)
            elif kind != "BOOKMARK":
                self._known.add(name)
                self._listener(name, item, True)
        self.last_heard = time.monotonic()
        # An API server that is shutting down ends every watch at once.
        time.sleep(max(0, started + 0.5 - self.last_heard))
        return version


def keep_trying(work: Callable[[], None], what: str) -> None:
    """Runs the work again and again. A lasting failure is logged once a minute."""
    next_log = 0.0
    while True:
        try:
            work()
        except Exception as error:
            if time.monotonic() >= next_log:
                next_log = time.monotonic() + 60
                unexpected = not isinstance(error, ClusterError)
                log.warning(
                    f"{what} failed; retrying", extra={"error": str(error)}, exc_info=unexpected
                )
            time.sleep(1)
        time.sleep(0.05)
