"""Nodes and pods as an API server would list them."""

from datetime import UTC, datetime

NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)
AN_HOUR_AGO = "2026-01-01T11:00:00Z"


def node(name, cpu=4, labels=(), annotations=(), taints=(), **room):
    metadata = {"name": name, "labels": dict(labels), "annotations": dict(annotations)}
    return {
        "metadata": metadata | {"creationTimestamp": AN_HOUR_AGO},
        "spec": {"taints": list(taints)},
        "status": {
            "allocatable": {"cpu": cpu, "memory": "16Gi", "pods": 110, **room},
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    }


def pod(
    on="a",
    cpu=1,
    owner="Job",
    annotations=(),
    namespace="ci",
    requests=(),
    ports=(),
    labels=(),
    **spec,
):
    metadata = {
        "name": "pod",
        "namespace": namespace,
        "labels": {"app": "x", **dict(labels)},
        "annotations": dict(annotations),
        "ownerReferences": [{"kind": owner, "controller": True}] if owner else [],
        "creationTimestamp": AN_HOUR_AGO,
    }
    container = {
        "name": "build",
        "resources": {"requests": {"cpu": cpu, **dict(requests)}},
        "ports": ports,
    }
    spec = {"nodeName": on, "containers": [container], "schedulerName": "default-scheduler", **spec}
    return {"metadata": metadata, "spec": spec, "status": {"startTime": AN_HOUR_AGO}}
