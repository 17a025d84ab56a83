"""The package works away from the checkout."""

import configparser
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from hack import ROOT, pins
from hack.api import loopback_session
from hack.process import Process
from hack.samples import sample_review


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A virtual environment that gets only what the package declares."""
    directory = tmp_path_factory.mktemp("venv")
    python("-m", "venv", "--without-pip", directory)
    return directory


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_elsewhere_serve_with_no_flags_mutates_a_gitlab_pod(
    source, environment, tmp_path
):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        python("-m", "build", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    pip = ["-m", "pip", "--python", environment, "--quiet"]
    python(*pip, "uninstall", "--yes", "jobpack")
    python(*pip, "install", "--no-compile", package)

    def call(method, path, **options):
        url = f"https://127.0.0.1:8443{path}"
        return loopback_session().request(method, url, verify=False, timeout=10, **options)

    server = Process([environment / "bin" / "jobpack", "serve"], tmp_path / "log", cwd=tmp_path)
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
