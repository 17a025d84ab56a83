"""`make test-versions` runs this on every version, and `make test` on the newest."""

from hack import binaries
from hack.control_plane import ControlPlane
from hack.install import Install
from hack.process import wait_for
from hack.samples import sample_pod
from webhook.names import COMPANION, ENABLED_LABEL


def pytest_generate_tests(metafunc):
    everything = metafunc.config.getoption("all_versions")
    metafunc.parametrize("version", binaries.KUBERNETES if everything else [binaries.NEWEST])


def test_the_chart_installs_and_its_scheduler_binds_a_mutated_pod(version):
    with ControlPlane(version) as plane:
        install, api = Install(plane).up(), plane.api
        api.add_node("node")
        api.add_namespace("ci", {ENABLED_LABEL: "true"})
        pod = api.create_pod("ci", sample_pod("gitlab-job-v18"))
        assert pod["spec"]["schedulerName"] == COMPANION
        wait_for(lambda: api.pods("ci")[0]["spec"].get("nodeName"), "the pod to be bound")
        assert "forbidden" not in install.scheduler.log.read_text()
        deployment = api.get(f"/apis/apps/v1/namespaces/jobpack/deployments/{COMPANION}")
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        assert container["image"].endswith(f":v{binaries.KUBERNETES[version]}")
