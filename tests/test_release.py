"""The release workflow cannot run here. It is linted, and the one step that is ours is run."""

import os
import shutil
import subprocess

import pytest
import yaml

from hack import ROOT, binaries
from hack.install import CHART
from hack.manifests import render
from webhook import __version__

WORKFLOW = ROOT / ".github" / "workflows" / "release.yaml"


def test_actionlint_accepts_the_workflow():
    result = subprocess.run([binaries.tool("actionlint"), WORKFLOW], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.fixture
def package(tmp_path):
    """Runs the step that packages the chart, in a copy, as GitHub would for a tag."""
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["publish"]["steps"]
    (script,) = [step["run"] for step in steps if step.get("id") == "package"]
    shutil.copytree(CHART, tmp_path / "config" / "chart")

    def run(tag):
        environment = {
            "PATH": f"{binaries.tool('helm').parent}:{os.environ['PATH']}",
            "HOME": str(tmp_path),
            "GITHUB_REF_NAME": tag,
            "GITHUB_REPOSITORY": "Example/JobPack",
            "GITHUB_OUTPUT": str(tmp_path / "output"),
        }
        command = ["bash", "-e", "-c", script]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def test_the_released_chart_names_the_released_image(package, tmp_path):
    assert package(f"v{__version__}").returncode == 0
    outputs = dict(line.split("=") for line in (tmp_path / "output").read_text().split())
    assert outputs == {"version": __version__, "image": "ghcr.io/example/jobpack"}
    rendered = render(chart=tmp_path / "dist" / f"jobpack-{__version__}.tgz")
    assert rendered.count(f'image: "ghcr.io/example/jobpack:{__version__}"') == 2


def test_a_tag_that_is_not_the_charts_version_publishes_nothing(package, tmp_path):
    result = package("v99.0.0")
    assert result.returncode == 1
    assert "is not the version" in result.stdout
    assert not (tmp_path / "dist").exists()
