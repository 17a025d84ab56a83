"""The one function that decides what happens to a pod. Every command that judges a pod calls it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from webhook.kube import Json
from webhook.kube.pod import (
    DEFAULT_SCHEDULER,
    MAX_ANNOTATION_BYTES,
    MIRROR_ANNOTATION,
    annotation_bytes,
)
from webhook.names import COMPANION, HASH_ANNOTATION, RULES_ANNOTATION, SKIP_LABEL
from webhook.placement.facts import Companion
from webhook.placement.merge import Patch, add, default_requests, merge_map, merge_spec
from webhook.placement.plan import Plan, plan_for
from webhook.rules.model import LABELS_UNKNOWN, Rules, Subject
from webhook.rules.shortlist import shortlist

Outcome = Literal[
    "placed",  # The rules were applied.
    "fallback",  # The same, but the companion is down, so the pod keeps its scheduler.
    "unchanged",  # The pod already had it all, as on a second pass.
    "unmatched",  # No enforcing rule matched.
    "skipped",  # The pod is of a kind that is left alone.
    "error",  # Something went wrong, so the pod goes through as it came.
]

# GitLab's name for a namespace of one job. A spread counts within a namespace, so there it would
# count nothing, and only the default scheduler keeps weightless jobs apart.
_NAMESPACE_PER_JOB = "ci-job-"
_WEIGHTLESS = (
    "this job requests no CPU or memory, so it is spread, not packed; give it requests "
    "at its source (GitLab: cpu_request, memory_request) or with a rule's defaultRequests"
)


@dataclass
class Decision:
    outcome: Outcome
    reason: str = ""  # Why the pod was skipped or kept its scheduler, or what the error was.
    patch: Patch = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)  # The enforcing rules that matched.
    audited: dict[str, list[str]] = field(default_factory=dict)  # Fields that each would change.
    placement_hash: str = ""


def decide(
    pod: Json,
    rules: Rules,
    namespace: str,
    namespace_labels: Mapping[str, str] | None,
    companion: Companion,
) -> Decision:
    """Judges a pod as it is being created. `namespace_labels` is None where they are unknown."""
    if reason := _reason_to_skip(pod):
        return Decision("skipped", reason)
    subject = Subject(pod, namespace, namespace_labels)
    misses = {rule: rule.miss(subject) for rule in shortlist(rules, subject)}
    matching = [rule for rule, miss in misses.items() if miss is None]
    decision = _place(pod, subject, tuple(rule for rule in matching if not rule.audit), companion)
    for audit in (rule for rule in matching if rule.audit):
        enforced = tuple(rule for rule in matching if rule is audit or not rule.audit)
        fields = _differing_fields(decision.patch, _place(pod, subject, enforced, companion).patch)
        decision.audited[audit.name] = fields
        change = ", ".join(fields) or "nothing"
        decision.warnings.append(f"audit rule {audit.name} would change {change}")
    for rule, miss in misses.items():
        if miss == LABELS_UNKNOWN:
            decision.warnings.append(f"rule {rule.name} does not match: {miss}")
    return decision


def _reason_to_skip(pod: Json) -> str | None:
    metadata = pod["metadata"]
    if metadata.get("labels", {}).get(SKIP_LABEL) == "true":
        return f"it has the label {SKIP_LABEL}"
    if MIRROR_ANNOTATION in metadata.get("annotations", ()):
        return "it mirrors a static pod"
    if any(owner["kind"] == "DaemonSet" for owner in metadata.get("ownerReferences", ())):
        return "it belongs to a DaemonSet"
    if pod["spec"].get("nodeName"):
        return "it already names its node"
    return None


def _place(pod: Json, subject: Subject, rules: Rules, companion: Companion) -> Decision:
    if not rules:
        return Decision("unmatched")
    metadata, spec = pod["metadata"], pod["spec"]
    plan = plan_for(rules, subject.role)
    names = [rule.name for rule in rules]
    stamps = {RULES_ANNOTATION: ",".join(names), HASH_ANNOTATION: plan.hash}
    decision = Decision("placed", rules=names, warnings=[*plan.warnings], placement_hash=plan.hash)

    own = spec.get("schedulerName") or DEFAULT_SCHEDULER
    scheduler = _scheduler(own, plan, companion.name)
    if scheduler == companion.name and companion.fault:
        scheduler = _scheduler_without(own, plan, companion.name)
        decision.outcome = "fallback"
        decision.warnings.append(f"{companion.name} is not running, so this pod is not packed")
    elif scheduler == companion.name and _is_weightless(spec, subject, plan):
        decision.warnings.append(_WEIGHTLESS)
        if subject.namespace.startswith(_NAMESPACE_PER_JOB):
            scheduler = _scheduler_without(own, plan, companion.name)
        else:
            plan = plan_for(rules, subject.role, spread_nodes=True)
    elif scheduler == own and plan.scheduler_name not in ("", own) and own != companion.name:
        decision.reason = f"it keeps its own scheduler, {own[:253]}: no rule overrides that"
    if scheduler != own:
        decision.patch.append(add("/spec/schedulerName", scheduler))

    spec_patch, left_out = merge_spec(spec, plan)
    decision.warnings += left_out
    annotations, override = plan.annotations | stamps, plan.override_annotations | stamps.keys()
    decision.patch += spec_patch
    decision.patch += merge_map(metadata, "/metadata", "labels", plan.labels)
    decision.patch += merge_map(metadata, "/metadata", "annotations", annotations, override)
    if not decision.patch and decision.outcome == "placed":
        decision.outcome = "unchanged"

    own_annotations = metadata.get("annotations", {})
    result = annotations | own_annotations | {key: annotations[key] for key in override}
    if annotation_bytes(result) > MAX_ANNOTATION_BYTES:
        reason = "its annotations would grow past the 256 KiB that Kubernetes allows"
        return Decision("skipped", reason, warnings=[f"the pod is left as it came: {reason}"])
    return decision


def _scheduler(own: str, plan: Plan, companion: str) -> str:
    wanted = companion if plan.scheduler_name == COMPANION else plan.scheduler_name
    return wanted if wanted and (plan.override_scheduler or own == DEFAULT_SCHEDULER) else own


def _scheduler_without(own: str, plan: Plan, companion: str) -> str:
    """The choice if neither the pod nor the rules had named the companion."""
    own = DEFAULT_SCHEDULER if own == companion else own
    chosen = _scheduler(own, plan, companion)
    return own if chosen == companion else chosen


def _is_weightless(spec: Json, subject: Subject, plan: Plan) -> bool:
    """Such a job always fits, so a packing scheduler would pile all of them onto one node."""
    requested = subject.resources | default_requests(spec, plan).keys()
    return subject.role == "job" and requested.isdisjoint({"cpu", "memory"})


def _differing_fields(patch: Patch, other: Patch) -> list[str]:
    """The pod's fields in which the two patches differ, the stamps aside."""

    def writes(operations: Patch) -> Json:
        written = {operation["path"]: operation["value"] for operation in operations}
        for key, value in written.pop("/metadata/annotations", {}).items():
            written[f"/metadata/annotations/{key.replace('/', '~1')}"] = value
        for stamp in (RULES_ANNOTATION, HASH_ANNOTATION):
            written.pop(f"/metadata/annotations/{stamp.replace('/', '~1')}", None)
        return written

    first, second = writes(patch), writes(other)
    fields = {path.split("/")[2] for path in first | second if first.get(path) != second.get(path)}
    return sorted("requests" if name == "containers" else name for name in fields)
