"""A running webhook follows the cluster, and gets over whatever happens to it."""

import json
import signal
from contextlib import suppress

import pytest

from hack.api import Refused
from hack.control_plane import ControlPlane
from hack.install import RULES, Install
from hack.process import free_port, wait_for
from tests.samples import HEADER, job, rules_text
from webhook.cluster import paths
from webhook.rules.config_map import checksum

BAD = HEADER + "rules:\n  - name: a\n    match: {workloads: [job]}\n    presets: [binpak]\n"


@pytest.fixture(scope="module")
def plane():
    # Without the watch cache, a version expires as soon as etcd compacts it.
    with ControlPlane(flags=["--watch-cache=false", "--etcd-compaction-interval=1s"]) as plane:
        yield plane


@pytest.fixture(scope="module")
def install(plane):
    return Install(plane).up("--set=scheduler.enabled=false", scheduler=False)


@pytest.fixture(autouse=True)
def answering(install):
    """An earlier test may have left the webhook just starting."""
    install.webhook.process.wait_until(install.is_called)


def named(name, **rule):
    return rules_text({"name": name, "presets": ["no-evict"], **rule})


def apply_rules(install, text):
    metadata = {"name": "jobpack-rules", "namespace": "jobpack"}
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    stdin = json.dumps(manifest | {"data": {"rules.yaml": text}})
    return install.plane.run("kubectl", "apply", "-f", "-", stdin=stdin, check=False)


def restart_webhook(install):
    install.webhook.process.kill()
    install.webhook = install.start_webhook()
    install.webhook.process.wait_until(install.webhook.metrics_text)


def test_an_edit_goes_live_and_a_bad_one_is_refused_with_its_line(install, rules_on_a_job):
    assert apply_rules(install, named("edited")).returncode == 0
    wait_for(lambda: rules_on_a_job() == "edited", "the edit")
    refused = apply_rules(install, BAD)
    assert refused.returncode == 1
    assert 'rules.yaml:6: rules[0].presets[0]: "binpak" is not a preset' in refused.stderr
    assert rules_on_a_job() == "edited"


def test_a_namespaces_label_change_is_honoured(install, rules_on_a_job):
    install.set_rules(named("gold", match={"namespaceSelector": {"matchLabels": {"paid": "gold"}}}))
    assert rules_on_a_job() is None
    install.api.label_namespace("ci", {"paid": "gold"})
    wait_for(lambda: rules_on_a_job() == "gold", "the label")
    install.api.label_namespace("ci", {"paid": None})
    wait_for(lambda: rules_on_a_job() is None, "the label's removal")


@pytest.mark.usefixtures("rules_on_a_job")
def test_a_field_of_newer_versions_is_set_once_the_version_is_known(install):
    spread = {
        "maxSkew": 1,
        "topologyKey": "topology.kubernetes.io/zone",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": "ci"}},
        "matchLabelKeys": ["pipeline"],
    }
    install.set_rules(named("spread", set={"topologySpreadConstraints": [spread]}))
    wait_for(lambda: on_a_job(install, "topologySpreadConstraints") == [spread], "the constraint")


def on_a_job(install, field):
    return install.api.create_pod("ci", job(), dry_run=True)["spec"].get(field)


@pytest.mark.usefixtures("rules_on_a_job")
@pytest.mark.parametrize(
    ("field", "collection", "body"),
    [
        ("priorityClassName", paths.PRIORITY_CLASSES, {"value": -5}),
        ("runtimeClassName", paths.RUNTIME_CLASSES, {"handler": "runc"}),
    ],
)
def test_a_class_is_set_only_while_it_exists(install, field, collection, body):
    def is_set():
        with suppress(Refused):  # The API server's own cache of classes may lag behind ours.
            return on_a_job(install, field) == "special"

    install.set_rules(named("classy", set={field: "special"}))
    assert on_a_job(install, field) is None
    install.api.create(collection, {"metadata": {"name": "special"}, **body})
    wait_for(is_set, "the class")
    install.api.delete(f"{collection}/special")
    wait_for(lambda: is_set() is False, "the class to be left out")


def test_without_permission_to_list_classes_it_is_ready_and_sets_none(install, rules_on_a_job):
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/jobpack"
    granted = install.api.get(role)["rules"]
    install.api.create(paths.PRIORITY_CLASSES, {"metadata": {"name": "hidden"}, "value": 1})
    install.set_rules(named("classy", set={"priorityClassName": "hidden"}))
    fewer = [rule for rule in granted if "priorityclasses" not in rule["resources"]]
    install.api.patch(role, {"rules": fewer})
    try:
        restart_webhook(install)
        install.webhook.process.wait_until(install.webhook.is_ready)
        wait_for(lambda: rules_on_a_job() == "classy", "a placed pod")
        assert on_a_job(install, "priorityClassName") is None
    finally:
        install.api.patch(role, {"rules": granted})
    wait_for(lambda: on_a_job(install, "priorityClassName"), "the class", 60)


def test_a_deleted_config_map_comes_back_with_its_rules(install, rules_on_a_job):
    install.set_rules(named("kept"))
    install.api.delete(RULES)
    assert rules_on_a_job() == "kept"
    restored = wait_for(lambda: install.api.find(RULES), "the ConfigMap")
    assert restored["data"] == {"rules.yaml": named("kept")}


def test_the_config_map_can_be_deleted_and_created_afresh(install, rules_on_a_job):
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"rules.yaml": named("afresh")}}
    manifest["metadata"] = {"name": "jobpack-rules", "namespace": "jobpack"}
    install.plane.run("kubectl", "replace", "--force", "-f", "-", stdin=json.dumps(manifest))
    wait_for(lambda: rules_on_a_job() == "afresh", "the new rules")


def test_a_copy_is_kept_if_a_new_replica_is_first_to_find_the_config_map_gone(install):
    install.set_rules(named("precious"))
    install.webhook.process.signal(signal.SIGSTOP)
    install.api.delete(RULES)
    newcomer = install.start_webhook(("127.0.0.1", free_port()))
    wait_for(lambda: install.api.find(RULES), "the shipped rules")
    newcomer.process.kill()
    install.webhook.process.signal(signal.SIGCONT)
    copy = wait_for(lambda: install.api.find(f"{RULES}-{checksum(named('precious'))}"), "the copy")
    assert copy["data"] == {"rules.yaml": named("precious")}


def test_bad_rules_that_get_in_leave_the_last_good_ones_or_none(install, rules_on_a_job):
    install.set_rules(named("good"))
    install.webhook.process.signal(signal.SIGSTOP)
    assert apply_rules(install, BAD).returncode == 0  # The check fails open.
    install.webhook.process.signal(signal.SIGCONT)
    wait_for(lambda: install.webhook.metric("jobpack_rules_state", state="stale"), "the state")
    assert rules_on_a_job() == "good"
    assert "binpak" in str([record.get("problems") for record in install.webhook.log()])

    restart_webhook(install)
    wait_for(lambda: "changing no pod" in install.webhook.process.log.read_text(), "the complaint")
    assert install.webhook.metric("jobpack_rules_state", state="none")
    assert not install.webhook.is_ready()
    assert rules_on_a_job() is None
    install.set_rules(named("repaired"))
    wait_for(lambda: rules_on_a_job() == "repaired", "the repair")


def test_pods_are_still_created_with_the_webhook_hung_or_killed(install, rules_on_a_job):
    install.set_rules(named("up"))
    install.webhook.process.signal(signal.SIGSTOP)
    assert rules_on_a_job() is None
    install.webhook.process.kill()
    assert rules_on_a_job() is None
    restart_webhook(install)
    wait_for(lambda: rules_on_a_job() == "up", "its return")


def test_it_gets_over_an_api_server_restart_and_an_expired_watch(install, rules_on_a_job):
    api, plane = install.api, install.plane
    gold = {"namespaceSelector": {"matchLabels": {"tier": "gold"}}}
    restart_webhook(install)  # For an empty log.
    install.wait_until_called()
    plane.api_server.kill()
    wait_for(lambda: "retrying" in install.webhook.process.log.read_text(), "it to notice")
    plane.start_api_server()
    install.set_rules(named("restarted"))
    wait_for(lambda: rules_on_a_job() == "restarted", "a placed pod")

    # A watch ends after 30 s and is resumed from its last version, which by then is compacted.
    wait_for(lambda: "watch expired" in install.webhook.process.log.read_text(), "a 410", 70)
    install.set_rules(named("after", match=gold))
    api.label_namespace("ci", {"tier": "gold"})
    wait_for(lambda: rules_on_a_job() == "after", "both changes")
