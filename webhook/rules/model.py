"""Loaded rules, and whether one matches a pod."""

import fnmatch
import re
from collections.abc import Mapping
from dataclasses import dataclass

from webhook.kube import Json, selectors
from webhook.kube.pod import pod_name, stated_requests
from webhook.kube.quantity import parse_quantity
from webhook.rules.file_schema import Criteria
from webhook.rules.workloads import recognise

LABELS_UNKNOWN = "it needs the namespace's labels, which are unknown"


class Subject:
    """What matching knows about a pod. `namespace_labels` is None where they are unknown."""

    def __init__(
        self, pod: Json, namespace: str, namespace_labels: Mapping[str, str] | None
    ) -> None:
        self.namespace = namespace
        self.namespace_labels = namespace_labels
        self.labels: Mapping[str, str] = pod["metadata"].get("labels", {})
        self.annotations: Mapping[str, str] = pod["metadata"].get("annotations", {})
        self.workloads, self.role = recognise(pod_name(pod), self.labels)
        # What the pod requests more than zero of. Charts often write `nvidia.com/gpu: 0`.
        requests = stated_requests(pod["spec"])
        self.resources = {name for name, amount in requests if parse_quantity(amount)}


class Matcher:
    """A `match` or an `exclude`. Its reasons are worded once, not for each pod."""

    def __init__(self, criteria: Criteria) -> None:
        self.workloads = None if criteria.workloads is None else set(criteria.workloads)
        self.resources = None if criteria.resources is None else set(criteria.resources)
        self.namespaces = None if criteria.namespaces is None else _globs(criteria.namespaces)
        self.annotations = {key: _globs([glob]) for key, glob in criteria.annotations.items()}
        self.labels = criteria.pod_selector.requirements() if criteria.pod_selector else []
        selector = criteria.namespace_selector
        self.namespace_labels = selector.requirements() if selector else []
        self.gate = self._gate(criteria)
        annotations = (f"{key}={glob}" for key, glob in criteria.annotations.items())
        self._reasons = {
            "workloads": f"the workload is not {' or '.join(criteria.workloads or ())}",
            "namespaces": f"the namespace is not {' or '.join(criteria.namespaces or ())}",
            "labels": f"the pod's labels do not meet {', '.join(map(str, self.labels))}",
            "annotations": f"the pod's annotations do not meet {', '.join(annotations)}",
            "resources": f"the pod does not request {' or '.join(criteria.resources or ())}",
            "namespace_labels": "the namespace's labels do not meet "
            + ", ".join(map(str, self.namespace_labels)),
        }

    def _gate(self, criteria: Criteria) -> tuple[str, str, set[str]]:
        """A field and key whose value, in any pod that matches, has one of these prefixes."""
        selected = {"labels": self.labels, "namespace_labels": self.namespace_labels}
        for field, requirements in selected.items():
            for key, operator, values in requirements:
                if operator == "In":
                    return field, key, set(values)
        for key, glob in criteria.annotations.items():
            return "annotations", key, {_prefix(glob)}
        return "namespace", "", set(map(_prefix, criteria.namespaces or ["*"]))

    def miss(self, pod: Subject) -> str | None:
        """Why the pod does not meet the criteria, or None if it does."""
        if self.workloads is not None and self.workloads.isdisjoint(pod.workloads):
            return self._reasons["workloads"]
        if self.namespaces and not self.namespaces.match(pod.namespace):
            return self._reasons["namespaces"]
        if self.labels and not selectors.satisfied(self.labels, pod.labels):
            return self._reasons["labels"]
        for key, glob in self.annotations.items():
            if key not in pod.annotations or not glob.match(pod.annotations[key]):
                return self._reasons["annotations"]
        if self.resources is not None and self.resources.isdisjoint(pod.resources):
            return self._reasons["resources"]
        # Last, so that unknown labels are reported only where they decide the matter.
        if self.namespace_labels:
            if pod.namespace_labels is None:
                return LABELS_UNKNOWN
            if not selectors.satisfied(self.namespace_labels, pod.namespace_labels):
                return self._reasons["namespace_labels"]
        return None


def _prefix(glob: str) -> str:
    return re.split(r"[*?\[]", glob)[0]


def _globs(globs: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    audit: bool
    match: Matcher
    exclude: Matcher | None
    override: frozenset[str]
    fragments: list[Json]  # Its presets and then its `set`, in a pod's own shapes.
    # The hard node constraints of all its fragments, which are known not to contradict.
    node_selector: dict[str, str]
    node_terms: list[Json]

    def miss(self, pod: Subject) -> str | None:
        """Why the rule does not apply to the pod, or None if it does."""
        reason = self.match.miss(pod)
        if self.exclude is None or reason not in (None, LABELS_UNKNOWN):
            return reason
        not_excluded = self.exclude.miss(pod)
        if not_excluded is None:
            return "its exclude matches the pod"
        return LABELS_UNKNOWN if not_excluded == LABELS_UNKNOWN else reason


Rules = tuple[Rule, ...]
