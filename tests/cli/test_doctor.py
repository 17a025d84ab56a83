"""Each finding is provoked on a real control plane, and put right again afterwards."""

import json
import sys
import time
from base64 import b64decode, b64encode
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from hack.install import RULES
from hack.process import wait_for
from tests.samples import job, jobpack, rules_text
from webhook.cluster import examination, paths
from webhook.rules.builtin import SHIPPED_RULES
from webhook.tls import authorities
from webhook.tls.issue import new_ca, new_leaf

MUTATING = f"{paths.MUTATING}/jobpack"
SCHEDULER = f"{paths.deployments('jobpack')}/jobpack-scheduler"
IMAGE = "/spec/template/spec/containers/0/image"
OPT_IN = "/metadata/labels/jobpack.io~1enabled"
HOST = "jobpack.jobpack.svc"
ENABLED = {"jobpack.io/enabled": "true"}


def doctor(plane, kubeconfig=None):
    result = jobpack("doctor", "--kubeconfig", kubeconfig or plane.kubeconfig, "-o", "json")
    return result.exit_code, json.loads(result.stdout)["findings"]


@pytest.fixture
def findings(install, monkeypatch):
    """One check's findings as text, without the wait for a Lease renewal."""
    monkeypatch.setattr(examination, "LEASE_WAIT_SECONDS", 0)

    def of(check, level="problem", kubeconfig=None):
        found = [f for f in doctor(install.plane, kubeconfig)[1] if f["check"] == check]
        assert all(f["level"] == level and f["fix"] for f in found)
        return "\n".join(" ".join([f["message"], *f["subjects"], f["fix"]]) for f in found)

    return of


@contextmanager
def replaced(api, path, pointer, value):
    old = api.get(path)
    for step in pointer.split("/")[1:]:
        old = old[int(step) if step.isdigit() else step.replace("~1", "/")]
    api.patch(path, [{"op": "add", "path": pointer, "value": value}])
    yield
    api.patch(path, [{"op": "add", "path": pointer, "value": old}])


@contextmanager
def removed(api, path):
    item = api.get(path)
    api.delete(path)
    yield item
    del item["metadata"]["resourceVersion"]
    api.create(path.rpartition("/")[0], item)


@contextmanager
def running(api, namespace, pod):
    name = api.create_pod(namespace, pod)["metadata"]["name"]
    yield name
    api.delete(f"{paths.pods(namespace)}/{name}")


def account(plane, name, *rules):
    plane.api.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": name}})
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    plane.api.create(f"{rbac}/clusterroles", {"metadata": {"name": name}, "rules": list(rules)})
    binding = {
        "metadata": {"name": name},
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    }
    plane.api.create(f"{rbac}/clusterrolebindings", binding)
    return plane.kubeconfig_for("default", name)


@pytest.fixture(scope="module")
def guarded(install):
    """The first namespace that doctor tries: restricted, and with a quota that admits no pod."""
    api = install.api
    api.add_namespace("a-guarded", ENABLED | {"pod-security.kubernetes.io/enforce": "restricted"})
    quotas, hard = "/api/v1/namespaces/a-guarded/resourcequotas", {"hard": {"pods": "0"}}
    api.create(quotas, {"metadata": {"name": "none"}, "spec": hard})
    api.patch(f"{quotas}/none/status", {"status": hard | {"used": {"pods": "0"}}})


@pytest.fixture(scope="module")
def stray(install):
    """Pods that wait for a scheduler, and when they began to."""
    api = install.api
    api.add_namespace("stray", ENABLED)
    gated = job(schedulerName="typo", schedulingGates=[{"name": "example.com/gate"}])
    api.create_pod("stray", gated)
    api.create_pod("stray", job(nodeSelector={"no": "such-node"}))
    name = api.create_pod("stray", job(schedulerName="typo"))["metadata"]["name"]
    return name, time.monotonic()


def test_a_healthy_install_reports_nothing(install, guarded):
    install.api.add_node("node")
    with running(install.api, "jobpack-probe", job()):
        assert doctor(install.plane) == (0, [])


def test_a_new_pod_is_given_time_to_be_scheduled(findings, stray):
    assert not findings("unscheduled")


def test_advice_names_its_subjects_and_exits_0(install):
    api = install.api
    api.add_namespace("forgotten")
    api.add_namespace("declined", {"jobpack.io/enabled": "false"})
    labels = {"pool": "gpu", "kubernetes.io/hostname": "node"}
    gpu = {"name": "gpu", "match": {"namespaces": ["ml"]}, "set": {"nodeSelector": labels}}
    install.set_rules(rules_text(gpu))  # No rule matches the probe either.
    weightless = job(containers=[{"name": "build", "image": "alpine"}])
    with running(api, "forgotten", weightless) as name, running(api, "declined", weightless):
        status, found = doctor(install.plane)
    install.set_rules(SHIPPED_RULES)
    assert status == 0
    assert {(f["check"], f["level"], *f["subjects"]) for f in found} == {
        ("opt-in", "advice", "forgotten (job pods: 1)"),
        ("pools", "advice", "gpu requires pool=gpu"),
        ("requests", "advice", f"forgotten/{name}"),
    }


@pytest.mark.parametrize("reason", ["OutOfcpu", "OutOfmemory"])
def test_a_pod_that_a_kubelet_had_no_room_for_is_a_problem(install, findings, reason):
    with running(install.api, "jobpack-probe", job(nodeName="node")) as name:
        status = {"status": {"phase": "Failed", "reason": reason}}
        install.api.patch(f"{paths.pods('jobpack-probe')}/{name}/status", status)
        assert f"jobpack-probe/{name} ({reason} on node)" in findings("out-of-room")


@pytest.mark.parametrize(("step", "fine"), [(1, False), (-1, True), (-2, False)])
def test_the_scheduler_may_be_one_version_older_and_no_newer(install, findings, step, fine):
    minor = int(install.plane.version.split(".")[1]) + step
    image = f"mirror.example:5000/kube-scheduler:v1.{minor}.2-eks-1"
    with replaced(install.api, SCHEDULER, IMAGE, image):
        assert (f"version 1.{minor}" in findings("version-skew")) != fine


def test_a_registration_that_fails_closed_is_a_problem(install, findings):
    with replaced(install.api, MUTATING, "/webhooks/0/failurePolicy", "Fail"):
        assert "failurePolicy is not Ignore" in findings("registration")


@pytest.mark.parametrize("collection", [paths.MUTATING, paths.VALIDATING])
def test_a_missing_registration_is_a_problem(install, findings, collection):
    with removed(install.api, f"{collection}/jobpack") as registration:
        assert f"{registration['kind']} jobpack is missing" in findings("registration")
    install.wait_until_called()


def test_a_cluster_where_no_namespace_has_opted_in_gets_advice(install, findings):
    nobody = {"matchLabels": {"no": "such-namespace"}}
    with replaced(install.api, MUTATING, "/webhooks/0/namespaceSelector", nobody):
        assert "No namespace has opted in" in findings("webhook", "advice")
    install.wait_until_called()


def test_a_scheduler_image_without_a_version_gets_advice(install, findings):
    with replaced(install.api, SCHEDULER, IMAGE, "kube-scheduler@sha256:1234"):
        assert "names no version" in findings("version-skew", "advice")


@pytest.fixture(scope="module")
def reader(plane):
    """May read all that doctor needs, but no Secret, and may create nothing."""
    resources = ["pods", "nodes", "namespaces", "configmaps", "deployments", "leases"]
    resources += ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"]
    rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list"]}
    return account(plane, "reader", rule)


def test_a_reader_is_told_that_the_webhook_was_not_tried(findings, reader):
    assert 'cannot create resource "pods"' in findings("webhook", "unchecked", reader)


@pytest.mark.parametrize("command", ["doctor", "drift", "nodes"])
def test_a_missing_permission_gets_one_line(install, command):
    result = jobpack(command, "--kubeconfig", account(install.plane, f"no-{command}"))
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "is forbidden" in result.stderr


@pytest.fixture(scope="class")
def webhook_down(install):
    install.webhook.process.kill()
    yield
    install.webhook = install.start_webhook()
    install.wait_until_called()


@pytest.mark.usefixtures("webhook_down")
class TestWithTheWebhookDown:
    """A running one would mend the caBundle, and refuse bad rules."""

    def bundle(self, install, pem):
        pointer = "/webhooks/0/clientConfig/caBundle"
        return replaced(install.api, MUTATING, pointer, b64encode(pem).decode())

    def test_its_silence_is_found_even_behind_a_quota(self, findings, guarded):
        assert "did not answer a dry-run pod in the namespace a-guarded" in findings("webhook")

    def test_junk_in_a_ca_bundle_is_found(self, install, findings):
        with self.bundle(install, b"junk"):
            assert "holds no certificate" in findings("registration")

    def test_another_ca_in_the_bundle_is_found(self, install, findings):
        with self.bundle(install, new_ca(datetime.now(UTC), timedelta(days=9)).certificate):
            assert "none of the CAs in the Secret" in findings("registration")

    @pytest.mark.parametrize(("days", "words"), [(240, ""), (300, "overdue"), (366, "expired")])
    def test_a_ca_is_reported_once_its_renewal_is_overdue(self, install, findings, days, words):
        ca = new_ca(datetime.now(UTC) - timedelta(days=days), timedelta(days=365))
        with self.bundle(install, ca.certificate):
            found = findings("certificate")
        assert words in found if words else not found

    def test_missing_rules_are_found(self, install, findings):
        with removed(install.api, RULES):
            assert "The ConfigMap jobpack-rules is missing" in findings("rules")

    def test_a_replica_with_other_rules_is_found(self, install, findings, guarded, tmp_path):
        secret = install.api.get(f"{paths.secrets('jobpack')}/jobpack-ca")
        (ca,) = authorities.decode(b64decode(secret["data"][authorities.SECRET_KEY]))
        leaf, pem = new_leaf(ca.key_pair(), [HOST], datetime.now(UTC)), tmp_path / "leaf.pem"
        pem.write_bytes(leaf.certificate + leaf.key)
        (tmp_path / "old.yaml").write_text(rules_text({"presets": ["no-evict"]}))
        options = ["--rules", tmp_path / "old.yaml", "--tls-cert", pem, "--tls-key", pem]
        listen = "--listen={}:{}".format(*install.service_address())
        command = [sys.executable, "-m", "webhook", "serve", listen, *options]
        stale = install.plane.start("stale", command)
        with replaced(install.api, f"{paths.NAMESPACES}/a-guarded", OPT_IN, "false"):
            stale.wait_until(lambda: "not by the rules that are in" in findings("webhook"), 30)
        stale.kill()

    def test_a_replica_that_cannot_see_the_lease_is_found(self, install):
        role = "/apis/rbac.authorization.k8s.io/v1/namespaces/jobpack/roles/jobpack"
        rules = [r for r in install.api.get(role)["rules"] if "leases" not in r["resources"]]
        with replaced(install.api, role, "/rules", rules):
            replica = install.start_webhook()
            install.wait_until_called()
            _, found = doctor(install.plane)
            replica.process.kill()
        assert "does not see the scheduler's Lease" in json.dumps(found)

    def test_bad_rules_are_quoted_and_a_replica_without_any_is_found(self, install, findings):
        with replaced(install.api, RULES, "/data/rules.yaml", rules_text({"presets": ["binpak"]})):
            assert "did you mean binpack?" in findings("rules")
            replica = install.start_webhook()
            wait_for(lambda: "there are no valid rules" in findings("webhook"), "an answer")
            replica.process.kill()


def test_a_dead_scheduler_is_a_problem(install):
    install.scheduler.kill()
    status, found = doctor(install.plane)
    assert status == 1
    assert [f["level"] for f in found if f["check"] == "scheduler"] == ["problem"]


@pytest.fixture(scope="module")
def customised(install):
    """An upgrade to the operator's own certificate, namespace prefixes and no companion."""
    api, now = install.api, datetime.now(UTC)
    ca = new_ca(now, timedelta(days=90))
    leaf = new_leaf(ca, [HOST], now)
    data = {"tls.crt": leaf.certificate.decode(), "tls.key": leaf.key.decode()}
    api.create(paths.secrets("jobpack"), {"metadata": {"name": "own"}, "stringData": data})
    install.webhook.process.kill()
    values = {
        "tls": {"secretName": "own", "caBundle": ca.certificate.decode()},
        "namespacePrefixes": ["ci-job-"],
        "scheduler": {"enabled": False},
    }
    settings = (f"--set-json={key}={json.dumps(value)}" for key, value in values.items())
    install.helm("upgrade", "--force-conflicts", *settings)  # The webhook wrote the caBundle.
    api.delete(f"{paths.secrets('jobpack')}/jobpack-ca")
    api.add_namespace("ci-job-1")
    install.webhook = install.start_webhook()
    install.wait_until_called()


def test_a_customised_install_hears_only_that_rules_ask_for_no_companion(
    findings, customised, plane
):
    with running(plane.api, "ci-job-1", job()):
        result = json.loads(
            jobpack("doctor", "--kubeconfig", plane.kubeconfig, "-o", "json").stdout
        )
    others = [f for f in result["findings"] if f["check"] != "unscheduled"]
    assert [(f["check"], f["level"]) for f in others] == [("scheduler", "advice")]
    assert "namespace ci-job-1" in json.dumps(result["passed"])


def serving(install, certificate):
    secret = f"{paths.secrets('jobpack')}/own"
    return replaced(install.api, secret, "/data/tls.crt", b64encode(certificate).decode())


def test_the_operators_certificate_must_name_the_service_and_be_from_the_bundles_ca(
    install, findings, customised
):
    now = datetime.now(UTC)
    with serving(install, new_leaf(new_ca(now, timedelta(days=90)), ["other"], now).certificate):
        found = findings("certificate")
    assert f"does not name {HOST}" in found
    assert "from no CA in the caBundle" in found


def test_the_operators_certificate_is_reported_two_weeks_ahead(install, findings, customised):
    now = datetime.now(UTC)
    brief = new_ca(now, timedelta(days=13))
    bundle = b64encode(brief.certificate + new_ca(now, timedelta(days=90)).certificate).decode()
    pointer = "/webhooks/0/clientConfig/caBundle"
    with (
        serving(install, new_leaf(brief, [HOST], now).certificate),
        replaced(install.api, MUTATING, pointer, bundle),
        replaced(install.api, MUTATING, pointer.replace("0", "1"), bundle),
        replaced(install.api, f"{paths.VALIDATING}/jobpack", pointer, bundle),
    ):
        assert "The certificate in the Secret own expires" in findings("certificate")
        injected = {"cert-manager.io/inject-ca-from": "jobpack/own"}
        with replaced(install.api, MUTATING, "/metadata/annotations", injected):
            assert not findings("certificate"), "cert-manager's may well be short-lived"


def test_the_operators_secret_must_be_there_and_be_readable(install, findings, customised, reader):
    assert "may not read the Secret own" in findings("certificate", "unchecked", reader)
    with removed(install.api, f"{paths.secrets('jobpack')}/own"):
        assert "The Secret own is missing" in findings("certificate")


def test_only_pods_that_no_scheduler_has_looked_at_are_a_problem(install, findings, stray):
    name, since = stray
    time.sleep(max(0, since + 31 - time.monotonic()))
    found = findings("unscheduled")
    assert "the scheduler typo" in found
    assert (found.count("stray/"), found.count(f"stray/{name}")) == (1, 1)
    text = jobpack("doctor", "--kubeconfig", install.plane.kubeconfig)
    assert (text.exit_code, f"stray/{name}\n" in text.stdout) == (1, True)
