"""Gathers what `jobpack doctor` judges: it reads, watches the Lease, and sends a dry-run pod."""

import time
from base64 import b64decode
from typing import NotRequired, TypedDict

from webhook.cluster import paths, snapshot
from webhook.cluster.api import Api, ClusterError
from webhook.cluster.installation import find_installation, read_cluster
from webhook.cluster.lease import Heartbeat
from webhook.names import CA_SECRET, NAME, PROBE_ANNOTATION
from webhook.reports.facts import Cluster, Installation
from webhook.reports.findings import LEASE_WAIT_SECONDS, Examination, Probe

_NAMESPACES_TO_TRY = 5

# A GitLab job, which the shipped rules match, and which the restricted Pod Security level admits.
_PROBE_POD = {
    "metadata": {
        "generateName": "jobpack-probe-",
        "labels": {"job.runner.gitlab.com/pod": "jobpack-probe"},
        "annotations": {PROBE_ANNOTATION: "true"},
    },
    "spec": {
        "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "probe",
                "image": "jobpack-probe",
                "resources": {"limits": {"cpu": "100m", "memory": "128Mi"}},
                "securityContext": {
                    "allowPrivilegeEscalation": False,
                    "capabilities": {"drop": ["ALL"]},
                },
            }
        ],
    },
}

_Certificates = TypedDict("_Certificates", {"tls.crt": str, "ca.crt": str}, total=False)


class _Secret(TypedDict):
    """Without its keys."""

    data: NotRequired[_Certificates]


def examine(api: Api) -> Examination:
    install = find_installation(api)
    lease = _LeaseWatch(api, install)  # First, so that it renews while the lists are read.
    cluster = read_cluster(api, install, snapshot.UNFINISHED_OR_FAILED)
    return Examination(
        cluster,
        validating=api.find(f"{paths.VALIDATING}/{NAME}"),
        certificates=_certificates(api, install),
        lease_renewed=lease.renewed(),
        # Last: a renewal that we have seen, the webhook has had the chance to see.
        probes=[
            _probe_entry(api, cluster, entry) for entry in sorted({*cluster.opted_in.values()})
        ],
    )


class _LeaseWatch:
    def __init__(self, api: Api, install: Installation) -> None:
        self._api, self._name = api, install.companion
        self._path = f"{paths.leases(install.namespace)}/{self._name}"
        self._heartbeat = Heartbeat()
        lease = api.find(self._path)
        self._heartbeat.observe(self._name, lease, just_now=False)
        self._deadline = time.monotonic() + (
            LEASE_WAIT_SECONDS if lease or install.scheduler else 0
        )

    def renewed(self) -> bool:
        while True:
            last_look = time.monotonic() >= self._deadline
            self._heartbeat.observe(self._name, self._api.find(self._path), just_now=True)
            if self._heartbeat.alive() or last_look:
                return self._heartbeat.alive()
            time.sleep(0.1)


def _certificates(api: Api, install: Installation) -> bytes | None:
    name, key = (install.tls_secret, "tls.crt") if install.tls_secret else (CA_SECRET, "ca.crt")
    try:
        secret = api.find(f"{paths.secrets(install.namespace)}/{name}", shape=_Secret)
    except ClusterError as error:
        if error.status == 403:  # Many who may run doctor may not read Secrets.
            return None
        raise
    return b64decode((secret or {}).get("data", {}).get(key, ""))


def _probe_entry(api: Api, cluster: Cluster, entry: str) -> Probe:
    """Goes on to another namespace while the pod is refused before it could reach the webhook."""
    taken = [name for name, taken_by in cluster.opted_in.items() if taken_by == entry]
    taken.sort(key=lambda name: cluster.namespaces[name]["status"].get("phase") != "Active")
    for namespace in taken[:_NAMESPACES_TO_TRY]:
        probe = _probe(api, namespace)
        if probe.conclusive:
            break
    return probe


def _probe(api: Api, namespace: str) -> Probe:
    try:
        admitted, warnings = api.dry_run(paths.pods(namespace), _PROBE_POD)
    except ClusterError as error:
        if error.status == 0:
            raise
        return Probe(namespace, error.warnings, refusal=str(error))
    return Probe(namespace, warnings, admitted)
