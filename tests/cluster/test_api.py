"""Finding a cluster as kubectl does, and failing in one line."""

import json
import os
import socket
import sys

import pytest

from hack.process import free_port
from tests.samples import jobpack
from webhook.cluster import api
from webhook.cluster.api import Api


@pytest.fixture(autouse=True)
def no_real_kubeconfig(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)


def kubeconfig(path, port, user=None):
    name = path.name
    path.parent.mkdir(exist_ok=True)
    content = {
        "clusters": [{"name": name, "cluster": {"server": f"https://127.0.0.1:{port}"}}],
        "users": [{"name": name, "user": user or {"token": "hunter2"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
    path.write_text(json.dumps(content))
    return str(path)


def failure(*arguments):
    result = jobpack(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "hunter2" not in result.stderr
    return result.stderr


def test_the_flag_beats_the_variable_which_beats_the_home_directory(monkeypatch, tmp_path):
    kubeconfig(tmp_path / ".kube" / "config", 1)
    assert Api.from_kubeconfig().host.endswith(":1")
    monkeypatch.setenv("KUBECONFIG", kubeconfig(tmp_path / "variable", 2))
    assert Api.from_kubeconfig().host.endswith(":2")
    assert Api.from_kubeconfig(kubeconfig(tmp_path / "flag", 3)).host.endswith(":3")


def test_of_several_files_the_first_names_the_context(monkeypatch, tmp_path):
    (tmp_path / "empty").touch()
    files = [tmp_path / "gone", tmp_path / "empty"]
    files += [kubeconfig(tmp_path / "first", 1), kubeconfig(tmp_path / "second", 2)]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert Api.from_kubeconfig().host.endswith(":1")
    assert Api.from_kubeconfig(context="second").host.endswith(":2")


@pytest.mark.parametrize("content", [None, "", "token: [hunter2", "- hunter2", "a: hunter2"])
def test_an_unusable_kubeconfig_gets_one_line(tmp_path, content):
    if content is not None:
        (tmp_path / "config").write_text(content)
    assert "cannot use the kubeconfig" in failure("nodes", "--kubeconfig", tmp_path / "config")


def test_an_unknown_context_is_named(tmp_path):
    file = kubeconfig(tmp_path / "config", 1)
    assert "prod" in failure("doctor", "--kubeconfig", file, "--context", "prod")


def test_a_failing_credential_plugin_is_quoted(tmp_path):
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", "raise SystemExit('the session has expired')"],
    }
    file = kubeconfig(tmp_path / "config", 1, {"exec": plugin})
    assert "the session has expired" in failure("nodes", "--kubeconfig", file)


@pytest.mark.parametrize("command", ["doctor", "nodes", "drift"])
def test_an_unreachable_cluster_gets_one_line(tmp_path, command):
    file = kubeconfig(tmp_path / "config", free_port())
    assert "cannot reach https://127.0.0.1" in failure(command, "--kubeconfig", file)


def test_a_silent_server_is_given_up_on(monkeypatch, tmp_path):
    monkeypatch.setattr(api, "_CONNECT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        file = kubeconfig(tmp_path / "config", silent.getsockname()[1])
        assert "timed out" in failure("doctor", "--kubeconfig", file)
