from decimal import Decimal

import pytest

from webhook.controller.pod_record import HostPort, record_of


def pod(status=None, metadata=None, **spec):
    spec = {"containers": [{"name": "c"}], "schedulerName": "packer", **spec}
    return {"metadata": {"uid": "u", **(metadata or {})}, "spec": spec, "status": status or {}}


def container(name, cpu, port=None, **more):
    ports = [{"containerPort": 1}] + ([{"containerPort": 2, "hostPort": port}] if port else [])
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, "ports": ports, **more}


def test_a_claim_has_sidecars_and_overhead_but_not_the_ports_of_init_containers():
    record = record_of(
        pod(
            containers=[container("main", "1", 80)],
            initContainers=[
                container("init", "1", 81),
                container("proxy", "500m", 82, restartPolicy="Always"),
            ],
            overhead={"cpu": "250m", "memory": "0"},
        )
    )
    assert record.claim.amounts == {"cpu": Decimal("1.75"), "pods": 1}
    assert record.claim.ports == (HostPort(80, "TCP", "0.0.0.0"), HostPort(82, "TCP", "0.0.0.0"))


@pytest.mark.parametrize("wanted", ["1", "64"])
def test_a_pod_that_is_being_resized_counts_as_the_kubelet_has_granted(wanted):
    status = {"containerStatuses": [{"name": "main", "allocatedResources": {"cpu": "2"}}]}
    record = record_of(pod(status, containers=[container("main", wanted)], nodeName="n"))
    assert record.claim.amounts["cpu"] == 2


def test_a_pod_takes_room_until_it_has_finished():
    deleted = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    assert record_of(pod({"phase": "Running"}, deleted, nodeName="n")).node == "n"
    assert record_of(pod({"phase": "Failed"}, nodeName="n")) is None
    assert record_of(pod({"phase": "Pending"}, deleted)) is None


@pytest.mark.parametrize(
    ("reason", "message", "waiting"),
    [
        ("SchedulingGated", "Its gates have only just been removed.", "queued"),
        ("Unschedulable", "0/3 nodes are available", "unschedulable"),
        ("SchedulerError", 'running Bind plugin "DefaultBinder": forbidden', "failing"),
        ("SchedulerError", '"DefaultBinder": webhook "bindings.jobpack.io" denied', "refused"),
        ("SchedulerError", 'running PreBind plugin "VolumeBinding": timed out', "error"),
    ],
)
def test_why_a_pod_waits_is_read_from_its_condition(reason, message, waiting):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    assert record_of(pod({"conditions": [condition]})).waiting == waiting
