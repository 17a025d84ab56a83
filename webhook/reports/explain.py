"""What the rules would do to one pod, and why."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jsonpatch

from webhook.kube import Json
from webhook.placement.decide import Decision, decide
from webhook.placement.facts import Companion
from webhook.rules.model import Rule, Rules, Subject
from webhook.yamlfile.manifests import to_yaml


@dataclass(frozen=True)
class Explanation:
    namespace: str
    before: Json
    after: Json
    decision: Decision
    misses: dict[Rule, str | None]  # Why each rule did not match. Empty for a pod left alone.

    def diff(self) -> list[str]:
        return diff(self.before, self.after)


def explain(
    pod: Json,
    rules: Rules,
    namespace: str | None = None,
    namespace_labels: Mapping[str, str] | None = None,
) -> Explanation:
    """Takes the companion as alive. Raises ValueError for a request that is no quantity."""
    namespace = namespace or pod["metadata"].get("namespace") or "default"
    if namespace_labels is not None:  # The API server gives every namespace this one.
        namespace_labels = {"kubernetes.io/metadata.name": namespace, **namespace_labels}
    decision = decide(pod, rules, namespace, namespace_labels, Companion())
    misses = {}
    if decision.outcome != "skipped":
        subject = Subject(pod, namespace, namespace_labels)
        misses = {rule: rule.miss(subject) for rule in rules}
    return Explanation(namespace, pod, jsonpatch.apply_patch(pod, decision.patch), decision, misses)


def diff(before: Json, after: Json) -> list[str]:
    """Only the fields that differ: a pod's environment holds tokens, and so can an annotation."""

    def lines(pod: Json, other: Json) -> list[str]:
        shown = {
            section: {
                key: _shown(key, value, other[section].get(key))
                for key, value in pod[section].items()
                if value != other[section].get(key)
            }
            for section in ("metadata", "spec")
            if pod[section] != other[section]
        }
        text = to_yaml(shown, sort_keys=True) if shown else ""
        return re.sub(r"(?m)^(\w+:|  \w+:|    resources:) \{\}$", r"\1", text).splitlines()

    old, new = lines(before, after), lines(after, before)
    return list(difflib.unified_diff(old, new, n=len(old) + len(new), lineterm=""))[3:]


def _shown(field: str, value: Any, other: Any) -> Any:
    if field == "containers":
        return [{"name": value[0].get("name"), "resources": value[0].get("resources", {})}]
    if field in ("labels", "annotations"):
        return {key: text for key, text in value.items() if text != (other or {}).get(key)}
    return value
