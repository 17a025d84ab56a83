"""Jobs get a node whatever happens to the companion. Its name here is not the default."""

import time

import pytest

from hack.install import Install
from hack.process import wait_for
from hack.scenes import Stage, plain_nodes
from webhook.cluster import paths

LEASE = f"{paths.leases('jobpack')}/packer"


@pytest.fixture(scope="module")
def stage(plane):
    plane.start_scheduler()
    stage = Stage(plane.api, "stage")
    stage.add_nodes(plain_nodes(20))
    return stage


@pytest.fixture(scope="module")
def install(plane):
    weights = r"--set=scheduler.resourceWeights.nvidia\.com/gpu=5"
    return Install(plane).up("--set=scheduler.name=packer", weights, scheduler=False)


def scheduler_for_a_new_job(stage):
    return stage.api.create_pod(stage.namespace, stage.job(), dry_run=True)["spec"]["schedulerName"]


def test_jobs_are_bound_before_it_has_run_after_it_dies_and_when_it_returns(install, stage):
    # A Lease that someone left behind proves nothing, whatever time it claims.
    spec = {"holderIdentity": "gone", "renewTime": "2999-01-01T00:00:00.000000Z"}
    install.webhook.process.kill()
    install.api.create(paths.leases("jobpack"), {"metadata": {"name": "packer"}, "spec": spec})
    webhook = install.start_webhook()
    webhook.process.wait_until(webhook.is_ready)
    assert scheduler_for_a_new_job(stage) == "default-scheduler"
    assert stage.run([stage.job()])
    assert webhook.metric("jobpack_decisions_total", outcome="fallback")

    install.api.delete(LEASE)
    companion = install.start_scheduler()
    wait_for(lambda: scheduler_for_a_new_job(stage) == "packer", "its first renewal")
    companion.kill()
    wait_for(lambda: scheduler_for_a_new_job(stage) == "default-scheduler", "the fallback", 20)
    assert stage.run([stage.job()])
    assert webhook.metric("jobpack_scheduler_alive") == 0

    companion = install.start_scheduler()
    wait_for(lambda: scheduler_for_a_new_job(stage) == "packer", "its return")
    assert stage.run([stage.job()])
    companion.terminate()


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_leader_handover_strands_no_pod(install, stage, how):
    def holder():
        return (install.api.find(LEASE) or {"spec": {}})["spec"].get("holderIdentity")

    before = holder()
    leader = install.start_scheduler()
    first = wait_for(lambda: holder() != before and holder(), "a leader")
    standby = install.start_scheduler()
    standby.wait_until(lambda: "attempting to acquire" in standby.log.read_text().lower())
    wait_for(lambda: scheduler_for_a_new_job(stage) == "packer", "a renewal")

    def jobs_throughout():
        yield stage.job()
        getattr(leader, how)()
        deadline = time.monotonic() + 30
        while holder() in (first, None, "") and time.monotonic() < deadline:
            yield stage.job()
            time.sleep(0.3)

    assert stage.run(jobs_throughout()).total() >= 1
    assert holder() != first
    wait_for(lambda: scheduler_for_a_new_job(stage) == "packer", "the new leader's renewal")
    standby.terminate()
