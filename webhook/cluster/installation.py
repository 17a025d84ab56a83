"""Finds jobpack in a cluster, whatever namespace it was installed in."""

from typing import NotRequired, TypedDict

from webhook.cluster import paths, snapshot
from webhook.cluster.api import Api, ClusterError
from webhook.kube import Json
from webhook.names import COMPANION, NAME, RULES_CONFIG_MAP
from webhook.reports.facts import Cluster, Installation


class _ConfigMap(TypedDict):
    metadata: snapshot.Metadata
    data: NotRequired[dict[str, str]]
    binaryData: NotRequired[dict[str, str]]


def find_installation(api: Api) -> Installation:
    """Raises ClusterError if there is neither a registration nor a webhook Deployment."""
    mutating = api.find(f"{paths.MUTATING}/{NAME}")
    namespace = _namespace(api, mutating)
    return Installation(
        namespace,
        mutating,
        webhook=api.find(f"{paths.deployments(namespace)}/{NAME}"),
        scheduler=api.find(f"{paths.deployments(namespace)}/{COMPANION}"),
        rules=api.find(f"{paths.config_maps(namespace)}/{RULES_CONFIG_MAP}", shape=_ConfigMap),
    )


def _namespace(api: Api, mutating: Json | None) -> str:
    for entry in (mutating or {}).get("webhooks", ()):
        if service := entry["clientConfig"].get("service"):
            return str(service["namespace"])
    for deployment in api.items(paths.DEPLOYMENTS, fieldSelector=f"metadata.name={NAME}"):
        return str(deployment["metadata"]["namespace"])
    if mutating:
        return NAME
    raise ClusterError(f"jobpack is not installed at {api.host}; install it, or use --context")


def read_cluster(api: Api, install: Installation, phases: str = snapshot.UNFINISHED) -> Cluster:
    # The time comes first, so that a slow list cannot make a pod look older than it was.
    version, now = api.version_and_time()
    pods = snapshot.pods(api, phases)
    # After the pods, so that a namespace made for one job is there if its pod is.
    return Cluster(version, now, install, snapshot.namespaces(api), snapshot.nodes(api), pods)
