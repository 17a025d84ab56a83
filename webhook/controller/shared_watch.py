"""One watch of a collection, from which each part of the controller keeps a record of its own."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from webhook.cluster.api import Api
from webhook.cluster.informer import Change, Informer

log = logging.getLogger(__name__)

Shape = TypeVar("Shape")
Record = TypeVar("Record")
_Records = tuple[Any, ...]  # One for each view, in the order that the views were made.


class View(Generic[Record]):
    """One part's records. It reads like an `Informer` that someone else runs."""

    def __init__(self, informer: Informer[_Records], position: int) -> None:
        self._informer, self._position = informer, position

    @property
    def synced(self) -> bool:
        return self._informer.synced

    def get(self, key: str) -> Record | None:
        return self._own(self._informer.store.get(key))

    def items(self) -> Iterator[tuple[str, Record]]:
        """The records as of this call, so the caller may sleep between two of them."""
        for key, records in list(self._informer.store.items()):
            if (record := self._own(records)) is not None:
                yield key, record

    def values(self) -> Iterator[Record]:
        return (record for _, record in self.items())

    def listen(
        self,
        changed: Callable[[Change[Record]], object],
        listed: Callable[[], object] | None = None,
    ) -> None:
        """As `Informer.listen`: a queue and a greenlet of its own, and only changed records."""

        def pass_on(change: Change[_Records]) -> None:
            old, new = self._own(change.old), self._own(change.new)
            if old != new:
                changed(Change(change.key, old, new, change.just_now))

        self._informer.listen(pass_on, listed)

    def _own(self, records: _Records | None) -> Record | None:
        record: Record | None = records[self._position] if records else None
        return record


class SharedWatch(Generic[Shape]):
    def __init__(self, api: Api, collection: str, shape: type[Shape]) -> None:
        self._projections: list[Callable[[Shape], object]] = []
        self.informer = Informer(api, collection, shape, project=self._project)

    def view(self, project: Callable[[Shape], Record | None]) -> View[Record]:
        """Call this before the watch runs. `project` runs for every event, so it must be quick."""
        self._projections.append(project)
        return View(self.informer, len(self._projections) - 1)

    def _project(self, item: Shape) -> _Records:
        records: list[object] = []
        for project in self._projections:
            try:
                records.append(project(item))
            except Exception:  # One part's fault must not hide the object from the guard.
                log.exception("could not read an object")
                records.append(None)
        return tuple(records)
