"""The doctor's checks of the companion scheduler."""

import re
from collections.abc import Iterator

from webhook.names import COMPANION
from webhook.reports.facts import Cluster, pod_spec
from webhook.reports.findings import LEASE_WAIT_SECONDS, Examination, Finding
from webhook.rules.model import Rules


def lease(seen: Examination, rules: Rules) -> Iterator[Finding]:
    install = seen.cluster.install
    packing = [
        rule.name
        for rule in rules
        if not rule.audit
        and any(f.get("schedulerName") in (COMPANION, install.companion) for f in rule.fragments)
    ]
    if seen.lease_renewed:
        yield Finding("scheduler", "ok", f"{install.companion} is renewing its Lease.")
    elif install.scheduler:
        message = (
            f"{install.companion} did not renew its Lease in {LEASE_WAIT_SECONDS} s. "
            "New jobs fall back to the default scheduler, and are not packed."
        )
        fix = f"Read its log: {install.logs(COMPANION)}"
        yield Finding("scheduler", "problem", message, fix)
    elif packing:
        message = "The companion scheduler is switched off, but these rules ask for it."
        fix = "Set scheduler.enabled, or replace the preset binpack with colocate."
        yield Finding("scheduler", "advice", message, fix, packing)
    else:
        yield Finding("scheduler", "ok", "The companion is switched off, and no rule asks for it.")


def version_skew(cluster: Cluster) -> Iterator[Finding]:
    if not cluster.install.scheduler:
        return
    image = pod_spec(cluster.install.scheduler)["containers"][0]["image"]
    ours, theirs = _minor(image.partition("@")[0].rpartition(":")[2]), _minor(cluster.version)
    if ours is None or theirs is None:
        message = f"The tag of {image} names no version to compare with {cluster.version}."
        fix = "Keep it at the API server's minor version, or one older."
        yield Finding("version-skew", "advice", message, fix)
    elif theirs - ours in (0, 1):
        yield Finding("version-skew", "ok", f"Scheduler 1.{ours} suits API server 1.{theirs}.")
    else:
        message = (
            f"The scheduler is version 1.{ours} and the API server 1.{theirs}. "
            "Kubernetes supports only the same minor version, or one older."
        )
        fix = "Run helm upgrade, which follows the cluster's version, or change the image's tag."
        yield Finding("version-skew", "problem", message, fix)


def _minor(version: str) -> int | None:
    match = re.match(r"v?1\.([0-9]+)", version)
    return int(match[1]) if match else None
