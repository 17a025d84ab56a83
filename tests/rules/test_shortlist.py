import itertools

from tests.samples import job, rules_of
from webhook.rules.matching import LABELS_UNKNOWN, Subject
from webhook.rules.shortlist import shortlist

GLOBS = ["a", "ab", "a*", "*b", "?b", "[ab]b", "a[", "a?*", "c|{a,b}b"]
SELECTORS = [
    {"matchLabels": {"k": ""}},
    {"matchExpressions": [{"key": "k", "operator": "In", "values": ["a", "bb"]}]},
    {"matchExpressions": [{"key": "k", "operator": "NotIn", "values": ["a"]}]},
]
CRITERIA = [
    {"workloads": ["gitlab-runner"]},
    *({"namespaces": [glob, "bb"]} for glob in GLOBS),
    *({"annotations": {"k": glob}} for glob in ["", *GLOBS]),
    *({key: {"k": ["c", "a*"]}} for key in ("labels", "nodeSelector")),
    {"images": ["alp*"]},
    {"serviceAccounts": "default"},
    *({key: selector} for key in ("podSelector", "namespaceSelector") for selector in SELECTORS),
]


def test_it_keeps_every_rule_that_a_scan_would_find_and_in_the_same_order():
    pairs = itertools.combinations_with_replacement(CRITERIA, 2)
    matches = [a | b for a, b in pairs] + [[a, CRITERIA[-1]] for a in CRITERIA]
    rules = rules_of(*({"match": match, "presets": ["binpack"]} for match in matches))
    maps = [{}, *({"k": value} for value in ("", "a", "ab", "bb"))]
    for labels, annotations, namespace, namespace_labels in itertools.product(
        maps, maps, ["a", "ab", "bb", "a[", "c"], [None, *maps]
    ):
        pod = Subject(job(labels, annotations, nodeSelector=labels), namespace, namespace_labels)
        found, expected = (
            [rule for rule in tried if rule.miss(pod) in (None, LABELS_UNKNOWN)]
            for tried in (shortlist(rules, pod), rules)
        )
        assert found == expected


def test_it_leaves_out_the_rules_for_other_teams():
    rules = rules_of(
        *({"match": {"namespaces": [f"{t}-*"]}, "presets": ["binpack"]} for t in "abc")
    )
    assert shortlist(rules, Subject(job(), "b-ci", {})) == [rules[1]]
