"""The package works away from the checkout."""

import ast
import configparser
import subprocess
import sys
from importlib.metadata import packages_distributions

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


def required(*extras):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lists = [setup["options"]["install_requires"]]
    lists += [setup["options.extras_require"][extra] for extra in extras]
    return [Requirement(line) for line in " ".join(lists).split()]


def imported_by(directory):
    modules = set()
    for file in (ROOT / directory).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                modules.add(node.module)
    packages = {module.partition(".")[0] for module in modules}
    return packages - sys.stdlib_module_names - {"webhook", "hack", "tests"}


@pytest.mark.parametrize(
    ("directory", "extra"), [("webhook", "plot"), ("hack", "dev"), ("tests", "dev")]
)
def test_every_imported_package_is_declared(directory, extra):
    declared = {canonicalize_name(requirement.name) for requirement in required(extra)}
    providers = packages_distributions()
    undeclared = [
        package
        for package in imported_by(directory)
        if declared.isdisjoint(map(canonicalize_name, providers.get(package, ())))
    ]
    assert undeclared == []


def test_the_images_pins_are_within_what_the_package_requires():
    pinned = dict(line.split("==") for line in pins.FILE.read_text().splitlines()[1:])
    pinned = {canonicalize_name(name): version for name, version in pinned.items()}
    for requirement in required():
        version = pinned.get(canonicalize_name(requirement.name), "0")
        assert version in requirement.specifier, "run `make pins`"
