"""Which unfinished pods would be placed differently today, and what brought that about."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from webhook.kube import Json
from webhook.kube.fit import misfit
from webhook.names import HASH_ANNOTATION, RULES_ANNOTATION
from webhook.placement.decide import Decision
from webhook.placement.merge import add
from webhook.reports.facts import Cluster, age
from webhook.rules.model import Rules

Trigger = Literal["edit", "changed", "missed", "fallback", "node"]

_LEFT_ALONE = Decision("unmatched")


@dataclass(frozen=True)
class Drift:
    namespace: str
    pod: str
    node: str | None
    age_seconds: int
    trigger: Trigger
    reason: str


def find_drift(cluster: Cluster, live: Rules | None, edited: Rules | None = None) -> list[Drift]:
    """Judges by the `edited` rules if there are any. `live` is None if those are not valid."""
    pods = [pod for pod in cluster.pods if "deletionTimestamp" not in pod["metadata"]]
    history = _History(cluster)
    found = []
    for pod in pods:
        before = None if live is None else _wanted(cluster, pod, live)
        wanted = before if edited is None else _wanted(cluster, pod, edited)
        if wanted is None or wanted.outcome == "skipped":
            continue
        # The edit is to blame only where the pod is in step with the live rules.
        by_edit = edited is not None and (
            before is None or before.placement_hash == _stamp(pod, HASH_ANNOTATION)
        )
        metadata, node = pod["metadata"], pod["spec"].get("nodeName")
        found += [
            Drift(metadata["namespace"], metadata["name"], node, age(pod, cluster.now), *trigger)
            for trigger in _triggers(cluster, history, pod, wanted, by_edit)
        ]
    return found


def _wanted(cluster: Cluster, pod: Json, rules: Rules) -> Decision:
    opted_in = pod["metadata"]["namespace"] in cluster.opted_in
    return cluster.judge(pod, rules) if opted_in else _LEFT_ALONE


def _stamp(pod: Json, key: str) -> str:
    return str(pod["metadata"].get("annotations", {}).get(key, ""))


def _triggers(
    cluster: Cluster, history: "_History", pod: Json, wanted: Decision, by_edit: bool
) -> Iterator[tuple[Trigger, str]]:
    stamped, spec = _stamp(pod, HASH_ANNOTATION), pod["spec"]
    if not stamped and not wanted.rules:
        return
    if stamped == wanted.placement_hash:
        # The hash is the same whether or not the companion was up.
        packs = add("/spec/schedulerName", cluster.install.companion) in wanted.patch
        if packs and cluster.install.scheduler:
            yield "fallback", f"went to {spec['schedulerName']}, not {cluster.install.companion}"
    elif stamped or by_edit:
        yield "edit" if by_edit else "changed", _difference(cluster, pod, wanted)
    elif change := history.change_after(pod, wanted):
        yield "changed", f"never placed, and older than {change}; {_names(wanted)} would match now"
    else:
        yield "missed", f"never placed, though {_names(wanted)} matches"
    if (node := cluster.nodes.get(spec.get("nodeName"))) and (reason := misfit(spec, node)):
        yield "node", reason


def _names(wanted: Decision) -> str:
    return ",".join(wanted.rules)


def _difference(cluster: Cluster, pod: Json, wanted: Decision) -> str:
    placed_by = _stamp(pod, RULES_ANNOTATION)
    if not placed_by:
        return f"never placed; {_names(wanted)} would match"
    if pod["metadata"]["namespace"] not in cluster.opted_in:
        return f"placed by {placed_by}, but the namespace is no longer opted in"
    if not wanted.rules:
        return f"placed by {placed_by}, but no rule matches now"
    # A hash cannot be read back, so only what the pod lacks can be named, not what it should lose.
    paths = (op["path"] for op in wanted.patch if "/annotations/jobpack.io~1" not in op["path"])
    fields = sorted({path.split("/")[2].replace("containers", "requests") for path in paths})
    rules = ", which" if _names(wanted) == placed_by else f"; {_names(wanted)}"
    return f"placed by {placed_by}{rules} now asks for " + (
        f"other {', '.join(fields)}" if fields else "something else"
    )


class _History:
    """Tells a pod that the webhook missed from one that no rule matched in its day.

    Neither has a stamp, so all that is left to go by is when things were written.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._first_stamped: dict[tuple[str, str], datetime] = {}
        for pod in cluster.pods:
            key = pod["metadata"]["namespace"], _stamp(pod, HASH_ANNOTATION)
            created = pod["metadata"]["creationTimestamp"]
            self._first_stamped[key] = min(created, self._first_stamped.get(key, created))

    def change_after(self, pod: Json, wanted: Decision) -> str | None:
        namespace, created = pod["metadata"]["namespace"], pod["metadata"]["creationTimestamp"]
        if self._first_stamped.get((namespace, wanted.placement_hash), created) < created:
            return None  # An older neighbour was given just this, so later edits are no excuse.
        if _written_after(self._cluster.install.rules, "f:data", created):
            return "the last edit of the rules"
        if _written_after(self._cluster.namespaces[namespace], "f:metadata", created):
            return "the last edit of the namespace"
        return None


def _written_after(item: Json | None, field: str, moment: datetime) -> bool:
    writes = item["metadata"].get("managedFields", ()) if item else ()
    return any(field in w.get("fieldsV1", ()) and w.get("time", moment) > moment for w in writes)
