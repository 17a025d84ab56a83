"""Reads the JSON of GitLab's and GitHub Actions' jobs APIs, and of `kubectl get pods`."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TypedDict

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from webhook.estimate.model import (
    MAX_ROWS,
    NEVER_STARTED,
    NOT_FINISHED,
    CannotEstimate,
    Row,
    TooLarge,
    Unusable,
)
from webhook.estimate.values import timestamp
from webhook.kube.pod import effective_requests

MAX_DOCUMENT_MIB = 512
# The end of one JSON document, where another follows. Within a document a comma would come
# between them, and within a string the quote would be escaped.
_BOUNDARY = re.compile(rb'[]}](?=[\s[]*+\{\s*+"\w)')
_Quantities = dict[str, str | int | float]


class _Resources(TypedDict, total=False):
    requests: _Quantities
    limits: _Quantities


# Decoding into these skips all other fields, which are most of an export.
class _Container(Struct, rename="camel"):
    resources: _Resources = field(default_factory=_Resources)
    restart_policy: str = ""


class _Spec(Struct, rename="camel"):
    containers: list[_Container] = []
    init_containers: list[_Container] = []
    resources: _Resources = field(default_factory=_Resources)
    overhead: _Quantities = {}


class _Metadata(Struct):
    name: str = ""
    namespace: str = "default"
    uid: str = ""


class _State(Struct, rename="camel"):
    finished_at: datetime | None = None


class _ContainerStatus(Struct):
    state: dict[str, _State] = {}


class _PodStatus(Struct, rename="camel"):
    phase: str = ""
    start_time: datetime | None = None
    container_statuses: list[_ContainerStatus] = []
    init_container_statuses: list[_ContainerStatus] = []


class _Entry(Struct):
    """A page, a job or a pod."""

    jobs: "list[_Entry] | None" = None  # GitHub's page
    items: "list[_Entry] | None" = None  # and kubectl's.
    id: int | str | None = None
    name: str = ""
    status: str | _PodStatus = ""
    started_at: datetime | UnsetType | None = UNSET
    finished_at: datetime | None = None  # GitLab's word
    completed_at: datetime | None = None  # and GitHub's.
    run_id: int | str | None = None
    conclusion: str | None = None
    runner_name: str | UnsetType | None = UNSET
    message: str = ""  # Both APIs give their errors in it.
    kind: str = "Pod"
    metadata: _Metadata | None = None
    spec: _Spec | None = None


_Pages = _Entry | Sequence[_Entry | Sequence[_Entry]]


def read_export(chunks: Iterable[bytes]) -> Iterator[Row | Unusable]:
    """Takes one page, a list of pages, or pages or jobs one after another."""
    seen: set[object] = set()
    decoder = msgspec.json.Decoder(_Pages)
    number = 0
    for documents in _whole_documents(chunks):
        try:
            pages = decoder.decode_lines(documents)
        except (ValueError, RecursionError) as error:
            where = f" after entry {number:,}" if number else ""
            raise CannotEstimate(f"not a readable JSON export{where}: {error}") from None
        for entry in _flatten(pages):
            if (number := number + 1) > MAX_ROWS:
                raise TooLarge(f"{MAX_ROWS:,} jobs")
            key, row = _identify(entry, number)
            if isinstance(row, Row):
                # Pages overlap when jobs are created during an export.
                row = Unusable(row.name, "listed twice") if key in seen else row
                seen.add(key)
            yield row


def _whole_documents(chunks: Iterable[bytes]) -> Iterator[bytearray]:
    """Cuts between pages. A job takes some 2 kB of JSON, too much to hold for a long history."""
    held = bytearray()
    for chunk in chunks:
        if held and (boundary := _BOUNDARY.search(chunk)):
            held += chunk[: boundary.end()]
            yield held
            held = bytearray(chunk[boundary.end() :])
        else:
            held += chunk
        if len(held) > MAX_DOCUMENT_MIB * 2**20:
            raise TooLarge(f"{MAX_DOCUMENT_MIB} MiB for one JSON document")
    yield held


def _identify(entry: _Entry, number: int) -> tuple[object, Row | Unusable]:
    """An entry's row, and a key that is the same wherever that job is listed."""
    if entry.kind == "Pod" and entry.metadata and entry.spec:
        name = f"{entry.metadata.namespace}/{entry.metadata.name}"
        return name + entry.metadata.uid, _pod(name, entry.spec, entry.status)
    if entry.started_at is UNSET:
        raise CannotEstimate(
            f"entry {number:,} is an error from the API: {entry.message[:200]}"
            if entry.message
            else f"entry {number:,} is neither a pod nor a job with started_at; "
            "export those, not pipelines, workflow runs or Job objects"
        )
    label = f"entry {number}" if entry.id is None else f"#{entry.id}"
    row = _ci_job(f"{entry.name} {label}".strip(), entry)
    if entry.run_id:
        # A re-run of failed jobs lists the jobs that had passed again, under new ids.
        return (entry.run_id, entry.name, entry.runner_name, *row[1:3]), row
    return label, row


def _flatten(pages: Sequence[_Pages]) -> Iterator[_Entry]:
    for page in pages:
        if not isinstance(page, _Entry):
            yield from _flatten(page)
        elif page.jobs is None and page.items is None:
            yield page
        else:
            yield from page.jobs or page.items or ()


def _ci_job(name: str, job: _Entry) -> Row | Unusable:
    # GitHub gives a start also to jobs that it skipped, or that no runner has taken.
    if not job.started_at or job.conclusion == "skipped" or job.runner_name in (None, ""):
        return Unusable(name, NEVER_STARTED)
    if not (end := job.finished_at or job.completed_at):
        return Unusable(name, NOT_FINISHED)
    return Row(name, timestamp(job.started_at), timestamp(end) - timestamp(job.started_at))


def _pod(name: str, spec: _Spec, status: str | _PodStatus) -> Row | Unusable:
    if isinstance(status, str) or not status.start_time or status.phase == "Pending":
        return Unusable(name, NEVER_STARTED)
    if status.phase not in ("Succeeded", "Failed"):
        return Unusable(name, NOT_FINISHED)
    containers = status.container_statuses + status.init_container_statuses
    ends = [s.finished_at for c in containers for s in c.state.values() if s.finished_at]
    if not ends:
        return Unusable(name, "no record of its end")
    try:
        requests = effective_requests(msgspec.to_builtins(spec))
    except ValueError:
        return Unusable(name, "unreadable requests")
    start = timestamp(status.start_time)
    cpu, memory = math.ceil(1000 * requests.get("cpu", 0)), math.ceil(requests.get("memory", 0))
    return Row(name, start, max(map(timestamp, ends)) - start, cpu, memory)
