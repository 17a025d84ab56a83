"""The schema for editors. `tests.samples.rules_of` holds every test's rules against it too."""

import json

import pytest
import yaml

from hack import ROOT
from hack.samples import DATA
from tests.samples import SCHEMA, jobpack, rules_text

EXAMPLES = sorted(ROOT.glob("config/examples/*.yaml"))


def test_the_schema_in_config_is_fresh():
    assert json.loads(jobpack("schema").stdout) == SCHEMA.schema, "run `make manifests`"
    SCHEMA.check_schema(SCHEMA.schema)


def test_it_accepts_the_examples_and_each_names_it():
    for path in [*EXAMPLES, ROOT / "config/rules.yaml", *DATA.glob("rules-*/*.yaml")]:
        SCHEMA.validate(yaml.safe_load(path.read_text()))
    for path in EXAMPLES:
        assert path.read_text().startswith("# yaml-language-server: $schema=../rules.schema.json\n")


@pytest.mark.parametrize(
    "rule",
    [
        {"preset": ["binpack"]},
        {"match": {"workload": ["job"]}},
        {"exclude": [{"image": "a"}]},
        {"set": {"tolerations": [{"keys": "a"}]}},
        {"match": {"workloads": ["gitlab"]}},
        {"presets": "binpack"},
        {"set": {"nodeSelector": ["a"]}},
        {"set": {"schedulerName": {"a": "b"}}},
        {"set": {"nodePool": {"labels": {"a": "b"}, "match": "prefer", "weight": "heavy"}}},
        {"set": {"defaultRequests": {"gpu": "1"}}},
    ],
)
def test_it_refuses_an_unknown_key_and_a_wrong_type(rule):
    assert not SCHEMA.is_valid(json.loads(rules_text({"presets": ["binpack"], **rule})))
