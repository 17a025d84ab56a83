"""The sample pods and reviews that the tests, the demo and the benchmarks share."""

import json

from hack import ROOT
from webhook.kube import Json

DATA = ROOT / "tests" / "data"


def sample_pod(name: str) -> Json:
    return dict(json.loads((DATA / "pods" / f"{name}.json").read_text()))


def sample_review(name: str = "gitlab-job-v18") -> Json:
    return dict(json.loads((DATA / "reviews" / f"{name}.json").read_text()))
