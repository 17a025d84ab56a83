"""The rules that the webhook's benchmark compares with the shipped ones."""

import json

from webhook.kube import Json


def many_rules() -> str:
    """200 rules, of ten kinds of match. All name the pod's workload, and two of them match."""
    blocks: list[list[Json]] = []
    for n in range(20):
        blocks += [
            [{"namespaces": [f"team-{n}", f"team-{n}-*"]}],
            [{"namespaceSelector": {"matchLabels": {"team": str(n)}}}],
            [{"podSelector": {"matchLabels": {"project.runner.gitlab.com/id": str(n)}}}],
            [{"labels": {"project.runner.gitlab.com/name": [f"app-{n}", f"lib-{n}-*"]}}],
            [{"annotations": {"job.runner.gitlab.com/ref": f"{{release,hotfix}}-{n}/*"}}],
            [{"images": [f"registry.example.com/team-{n}/*", f"docker:{n}.*-dind"]}],
            [{"nodeSelector": {"pool": [f"pool-{n}", f"pool-{n}-*"]}}],
            [{"ownerKinds": [f"Pipeline{n}"]}],
            [{"serviceAccounts": [f"deploy-{n}", f"deploy-{n}-*"]}],
            # No index helps with a leading *, so these are tried on every pod.
            [{"namespaces": [f"project-{n}"]}, {"images": [f"*/tool-{n}:*"]}],
        ]
    rules: list[Json] = [
        {
            "name": f"rule-{n}",
            "match": [{"workloads": ["gitlab-runner"], **block} for block in match],
            "presets": ["binpack", "spot-gke"],
        }
        for n, match in enumerate(blocks)
    ]
    rules[70] |= {"match": {"workloads": ["gitlab-runner"]}, "presets": ["binpack"]}
    rules[170] |= {
        "match": {"workloads": ["gitlab-runner"], "images": ["registry.example.com/ci/*"]},
        "exclude": [
            {"annotations": {"job.runner.gitlab.com/ref": ["stable", "release/*"]}},
            {"nodeSelector": {"kubernetes.io/os": "windows"}},
        ],
        "presets": ["no-evict"],
    }
    return _file(rules)


def learning_rules() -> str:
    """The shipped rule for CI jobs, with learnRequests."""
    rule = {
        "name": "ci-jobs",
        "match": {"workloads": ["gitlab-runner"]},
        "presets": ["binpack", "no-evict"],
        "set": {"learnRequests": {"max": {"cpu": "8", "memory": "16Gi"}}},
    }
    return _file([rule])


def _file(rules: object) -> str:
    return json.dumps({"apiVersion": "jobpack.io/v1alpha1", "kind": "Rules", "rules": rules})
