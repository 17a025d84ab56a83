"""The package works away from the checkout. Its dependencies are the test environment's."""

import configparser
import os
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from hack import ROOT, pins
from hack.api import loopback_session
from hack.process import Process
from tests.samples import sample_review


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_elsewhere_serve_with_no_flags_mutates_a_gitlab_pod(source, tmp_path):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        python("-m", "build", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    python("-m", "pip", "install", "--quiet", "--no-deps", "--target", site, package)
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "jobpack", "webhook"}
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert python("-c", "import webhook; print(webhook.__file__)", **elsewhere).startswith(
        str(site)
    )

    def call(method, path, **options):
        url = f"https://127.0.0.1:8443{path}"
        return loopback_session().request(method, url, verify=False, timeout=10, **options)

    server = Process([site / "bin" / "jobpack", "serve"], tmp_path / "log", **elsewhere)
    try:
        server.wait_until(lambda: "serving HTTPS" in server.log.read_text())
        assert call("POST", "/mutate", json=sample_review()).json()["response"]["patch"]
        assert server.terminate() == 0
    finally:
        server.kill()


def test_the_images_pins_are_within_what_the_package_requires():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    pinned = dict(line.split("==") for line in pins.FILE.read_text().splitlines()[1:])
    pinned = {canonicalize_name(name): version for name, version in pinned.items()}
    for requirement in map(Requirement, setup["options"]["install_requires"].split()):
        version = pinned.get(canonicalize_name(requirement.name), "0")
        assert version in requirement.specifier, "run `make pins`"
