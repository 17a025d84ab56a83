"""The image and the chart as real pods: in-cluster tokens, probes, and a read-only root."""

import pytest

from hack.api import loopback_session
from hack.node.release import job
from hack.process import wait_for
from tests.samples import jobpack
from webhook.names import COMPANION, NAME


def pods_of(cluster, component):
    pods = [pod for pod in cluster.api.pods(NAME) if "deletionTimestamp" not in pod["metadata"]]
    return [p for p in pods if p["metadata"]["labels"]["app.kubernetes.io/component"] == component]


def test_a_job_is_packed_and_runs_beside_one_that_has_not_opted_in(cluster, installed):
    for namespace in ("ci", "other"):
        cluster.api.create_pod(namespace, job("500m", ["busybox", "true"]))

    def ended():
        pods = cluster.api.pods("ci") + cluster.api.pods("other")
        return all(pod["status"]["phase"] == "Succeeded" for pod in pods) and pods

    schedulers = [pod["spec"]["schedulerName"] for pod in wait_for(ended, "both jobs to succeed")]
    assert schedulers == [COMPANION, "default-scheduler"]


def test_every_pod_is_ready_has_never_restarted_and_is_denied_nothing(cluster, installed):
    for component, replicas in {"webhook": 2, "scheduler": 2, "controller": 1}.items():
        pods = pods_of(cluster, component)
        statuses = [pod["status"]["containerStatuses"][0] for pod in pods]
        assert [(s["ready"], s["restartCount"]) for s in statuses] == [(True, 0)] * replicas
        for pod in pods:
            log = cluster.run("kubectl", "logs", "-n", NAME, pod["metadata"]["name"]).stdout
            assert log
            assert "forbidden" not in log.lower()
            assert "Traceback" not in log


def test_doctor_finds_nothing_wrong(cluster, installed):
    result = jobpack("doctor", "--kubeconfig", cluster.kubeconfig)
    assert result.exit_code == 0, result.output


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_each_components_metrics_can_be_scraped_with_no_token(cluster, installed):
    def scrape(component, scheme, port, path="metrics"):
        address = pods_of(cluster, component)[0]["status"]["podIP"]
        # The scheduler signs its own certificate.
        return loopback_session().get(f"{scheme}://{address}:{port}/{path}", verify=False)

    assert "\njobpack_" in scrape("webhook", "http", 9090).text
    assert "\njobpack_" in scrape("controller", "http", 9090).text
    assert "\nscheduler_pending_pods" in scrape("scheduler", "https", 10259).text
    assert scrape("scheduler", "https", 10259, "configz").status_code == 403
