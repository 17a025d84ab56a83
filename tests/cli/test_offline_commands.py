"""check, explain, presets and certs."""

import json

import jsonpatch
import pytest
import yaml

from hack import ROOT
from hack.samples import DATA, sample_pod
from tests.samples import job, jobpack, rules_text
from webhook.kube.node_affinity import REQUIRED
from webhook.rules.builtin import PRESETS
from webhook.rules.load import built_in_preset, load_rules

POD = DATA / "pods" / "gitlab-job-v18.json"


def test_check_exits_0_for_good_rules_1_for_bad_and_2_for_no_file():
    assert jobpack("check", ROOT / "config" / "rules.yaml").exit_code == 0
    bad = jobpack("check", "-", "-o", "json", stdin=rules_text({"presets": ["binpak"]}))
    assert bad.exit_code == 1
    assert json.loads(bad.stdout)["problems"][0]["path"] == "rules[0].presets[0]"
    assert jobpack("check", "missing.yaml").exit_code == 2


def test_explain_says_why_and_shows_a_diff_without_the_environment():
    lines = jobpack("explain", POD, "--rules", ROOT / "config/examples/gitlab-dedicated-pool.yaml")
    assert "+  schedulerName: jobpack-scheduler" in lines.stdout.splitlines()
    assert "CI_" in POD.read_text()
    assert "CI_" not in lines.stdout
    assert "notebooks: no match: the workload is not jupyterhub" in jobpack("explain", POD).stdout


def test_explains_formats_agree():
    pod, as_yaml, patch = (
        jobpack("explain", POD, "-o", o).stdout for o in ("json", "yaml", "patch")
    )
    expected = jsonpatch.apply_patch(sample_pod("gitlab-job-v18"), patch)
    assert json.loads(pod) == yaml.safe_load(as_yaml) == expected


def test_explain_takes_lists_and_pod_templates(tmp_path):
    (tmp_path / "rules").write_text(
        rules_text({"match": {"workloads": ["job"]}, "presets": ["binpack"]})
    )
    template = {"template": {"spec": job()["spec"]}}
    cron = {
        "kind": "CronJob",
        "metadata": {"name": "c"},
        "spec": {"jobTemplate": {"spec": template}},
    }
    daemons = {"kind": "DaemonSet", "metadata": {"name": "d"}, "spec": template}
    text = yaml.safe_dump_all([{"kind": "List", "items": [cron, daemons]}, job()])
    result = jobpack("explain", "-", "--rules", tmp_path / "rules", "-o", "json", stdin=text)
    schedulers = [pod["spec"].get("schedulerName") for pod in json.loads(result.stdout)["items"]]
    assert schedulers == ["jobpack-scheduler", None, None]


def test_explain_is_told_the_namespace_and_its_labels(tmp_path):
    match = {"namespaces": ["ci"], "namespaceSelector": {"matchLabels": {"a": "b"}}}
    (tmp_path / "rules").write_text(rules_text({"match": match, "presets": ["binpack"]}))
    command = ["explain", POD, "--rules", tmp_path / "rules", "-n", "ci"]
    assert jobpack(*command).stdout.count("unknown") == 1
    assert "--namespace-label" in jobpack(*command).stdout
    assert "r0: matches" in jobpack(*command, "--namespace-label", "a=b").stdout


def test_explain_says_why_a_pod_is_not_packed():
    notebook = jobpack("explain", DATA / "pods" / "jupyterhub-singleuser-z2jh-scheduler.json")
    assert "keeps its own scheduler, hub1-user-scheduler" in notebook.stdout
    assert "keeps its own" not in jobpack("explain", POD).stdout
    assert "jobpack drift" in jobpack("explain", "-", stdin=json.dumps(job(nodeName="a"))).stdout


def test_explain_takes_no_reference_to_a_pod_for_one():
    review = jobpack("explain", DATA / "reviews" / "gitlab-job-v18.json")
    assert review.stdout.count("rule ci-jobs: matches") == 1


def requiring(nodes):
    return json.dumps(job(affinity={"nodeAffinity": {REQUIRED: nodes}}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no pod"),
        ("{", "line 2: not valid YAML"),
        ("{kind: Pod, metadata: {}}", "is not a valid pod"),
        ("a: !!bool maybe", "does not fit its !! tag"),
        (json.dumps(job(tolerations="all")), "spec.tolerations"),
        (requiring([1]), "is not a valid pod"),
        (requiring({"nodeSelectorTerms": [{"matchExpressions": [{"key": "a"}]}]}), "`operator`"),
    ],
)
def test_explain_refuses_what_is_no_pod(text, message):
    result = jobpack("explain", "-", stdin=text)
    assert result.exit_code == 2
    assert message in result.stderr


def test_explain_reads_json_that_escapes_an_emoji():
    pod = job({}, {"title": "\N{ROCKET}"})
    after = json.loads(jobpack("explain", "-", "-o", "json", stdin=json.dumps(pod)).stdout)
    assert after["metadata"]["annotations"]["title"] == "\N{ROCKET}"


def test_a_pods_name_cannot_steer_the_terminal():
    pod = job() | {"metadata": {"name": "a\x1b[2Jb"}}
    assert "a\\x1b[2Jb" in jobpack("explain", "-", stdin=json.dumps(pod)).stdout


@pytest.mark.parametrize("name", PRESETS)
def test_a_printed_preset_can_be_pasted_into_a_rule(name):
    printed = yaml.safe_load(jobpack("presets", name).stdout)
    assert load_rules(rules_text({"set": printed}))[0].fragments == built_in_preset(name)
    assert name in jobpack("presets").stdout


def test_an_unknown_preset_gets_a_suggestion():
    assert "did you mean binpack?" in jobpack("presets", "binpak").stderr


def test_certs_keeps_the_key_private_and_replaces_nothing_unasked(tmp_path):
    assert jobpack("certs", "--dir", tmp_path).exit_code == 0
    key = tmp_path / "tls.key"
    first = key.read_text()
    assert key.stat().st_mode & 0o077 == 0
    assert jobpack("certs", "--dir", tmp_path).exit_code == 2
    assert key.read_text() == first
