"""Answers the review of a pod. Whatever happens, the answer is yes."""

import traceback
from pathlib import PurePath
from typing import NamedTuple, cast

import msgspec

from webhook.admission.review import Envelope, Request, Review, allow, envelope
from webhook.kube import Json
from webhook.kube.pod import PlacementFields, pod_name
from webhook.names import PROBE_ANNOTATION, PROBE_REPLY
from webhook.placement.decide import Decision, decide
from webhook.placement.facts import Facts
from webhook.rules.model import Rules

_DECODER = msgspec.json.Decoder(Review[Request[PlacementFields]])


class Answer(NamedTuple):
    body: bytes
    decision: Decision
    namespace: str
    pod: str
    dry_run: bool

    def log_fields(self) -> dict[str, object]:
        """Names only, never the pod's body."""
        decision = self.decision
        return {
            "namespace": self.namespace[:253],
            "pod": self.pod[:253],
            "outcome": decision.outcome,
            "reason": decision.reason,
            "rules": decision.rules,
            "audited": decision.audited,
            "placementHash": decision.placement_hash,
            "warnings": decision.warnings,
            "dryRun": self.dry_run,
        }


def review_pod(body: bytes, rules: Rules | None, facts: Facts) -> Answer:
    """Raises Malformed, and nothing else. `rules` is None while there are no valid ones."""
    try:
        request = _DECODER.decode(body).request
        pod = cast(Json, request.object)
        if reason := _not_a_new_pod(request):
            decision = Decision("skipped", reason)
        elif rules is None:
            decision = _failure("there are no valid rules")
        else:
            labels = facts.namespace_labels.get(request.namespace)
            decision = decide(pod, rules, request.namespace, labels, facts.companion)
        if request.dry_run and pod and PROBE_ANNOTATION in pod["metadata"].get("annotations", ()):
            decision.warnings.append(PROBE_REPLY)
        reply = allow(request.uid, decision.warnings, decision.patch)
        name = pod_name(pod) if pod else request.name
        return Answer(reply, decision, request.namespace, name, bool(request.dry_run))
    except Exception as error:  # noqa: BLE001 - the admission boundary: no bug may stop a job
        bare = envelope(body)
        reason = _not_a_new_pod(bare)
        decision = Decision("skipped", reason) if reason else _failure(_without_values(error))
        reply = allow(bare.uid, decision.warnings)
        return Answer(reply, decision, bare.namespace, bare.name, bool(bare.dry_run))


def _not_a_new_pod(request: Envelope) -> str | None:
    is_pod = (request.kind.group, request.kind.kind, request.sub_resource) == ("", "Pod", "")
    return None if is_pod and request.operation == "CREATE" else "it is not the creation of a pod"


def _failure(reason: str) -> Decision:
    return Decision("error", reason, warnings=[f"the pod is left as it came: {reason}"])


def _without_values(error: Exception) -> str:
    """Where it failed. An exception's own message may quote the pod, and so a secret."""
    if isinstance(error, msgspec.ValidationError):  # This one names only types and a path.
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {PurePath(frame.filename).name}:{frame.lineno}"
