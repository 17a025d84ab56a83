"""What was read from a cluster, and how a pod that already exists is judged."""

import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from webhook.kube import Json, selectors
from webhook.names import COMPANION
from webhook.placement.decide import Decision, decide
from webhook.placement.facts import Companion
from webhook.rules.model import Rules


@dataclass(frozen=True)
class Installation:
    """jobpack's own objects. Each is None where the cluster lacks it."""

    namespace: str
    mutating: Json | None
    webhook: Json | None  # The two Deployments.
    scheduler: Json | None
    rules: Json | None  # The ConfigMap.

    @property
    def kubectl(self) -> str:
        return f"kubectl -n {self.namespace}"

    def logs(self, deployment: str) -> str:
        return f"{self.kubectl} logs deploy/{deployment}"

    @cached_property
    def companion(self) -> str:
        containers = pod_spec(self.webhook).get("containers", ())
        arguments = (word.partition("=") for c in containers for word in c.get("args", ()))
        return next((name for flag, _, name in arguments if flag == "--scheduler-name"), COMPANION)

    @cached_property
    def tls_secret(self) -> str | None:
        """The Secret that is served instead of jobpack's own certificates."""
        volumes = pod_spec(self.webhook).get("volumes", ())
        secrets = (volume.get("secret", {}) for volume in volumes if volume["name"] == "tls")
        return next((secret.get("secretName") for secret in secrets), None)

    def entry_for(self, namespace: Json) -> str | None:
        """The registration's entry that takes this namespace's pods, if it has opted in."""
        name, labels = namespace["metadata"]["name"], namespace["metadata"].get("labels", {})
        for entry in (self.mutating or {}).get("webhooks", ()):
            selector = selectors.from_selector(entry.get("namespaceSelector", {}))
            if selectors.satisfied(selector, labels) and name.startswith(_prefixes(entry)):
                return str(entry["name"])
        return None


def pod_spec(deployment: Json | None) -> Json:
    return dict(deployment["spec"]["template"]["spec"]) if deployment else {}


def _prefixes(entry: Json) -> tuple[str, ...]:
    """The chart's condition starts with its prefixes as a JSON list."""
    for condition in entry.get("matchConditions", ()):
        if condition["name"] == "namespace-prefix":
            try:
                return tuple(json.JSONDecoder().raw_decode(condition["expression"])[0])
            except ValueError:  # Rewritten by hand, in CEL that only the API server can judge.
                return ()
    return ("",)


@dataclass(frozen=True)
class Cluster:
    version: str
    now: datetime  # By the API server's clock.
    install: Installation
    namespaces: dict[str, Json]
    nodes: dict[str, Json]
    pods: list[Json]

    @cached_property
    def opted_in(self) -> dict[str, str]:
        """Each such namespace, with the registration's entry that takes it."""
        entries = {name: self.install.entry_for(item) for name, item in self.namespaces.items()}
        return {name: entry for name, entry in entries.items() if entry}

    def labels_of(self, namespace: str) -> dict[str, str]:
        return dict(self.namespaces.get(namespace, {}).get("metadata", {}).get("labels", {}))

    def judge(self, pod: Json, rules: Rules) -> Decision:
        """What the webhook would make of the pod if it were created now, with the companion up."""
        # A scheduler's binding leaves no managedFields, so a nodeName there came with the pod.
        writes = pod["metadata"].get("managedFields", ())
        if not any("f:nodeName" in write.get("fieldsV1", {}).get("f:spec", ()) for write in writes):
            pod = {**pod, "spec": {**pod["spec"], "nodeName": ""}}
        namespace = pod["metadata"]["namespace"]
        companion = Companion(self.install.companion)
        return decide(pod, rules, namespace, self.labels_of(namespace), companion)


def full_name(item: Json) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def age(item: Json, now: datetime) -> int:
    """In seconds."""
    return max(0, int((now - item["metadata"]["creationTimestamp"]).total_seconds()))
