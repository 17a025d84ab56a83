"""What a server that is not quite an API server says, and what is sent to it."""

import json
import os
import pty
import socket
import subprocess
import sys
import threading
import time
from base64 import urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from webhook.cluster.api import Api, ClusterError

BUSY = (429, {"Retry-After": "1"}, "Too many requests, please try again later.\n")


@pytest.fixture
def server():
    """Gives its `replies` in order, and then {}. It notes each request's path, token and time."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append((self.path, self.headers["Authorization"], time.monotonic()))
            status, headers, body = server.replies.pop(0) if server.replies else (200, {}, "{}")
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.replies = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def kubeconfig(server, tmp_path):
    def write(user=None, **cluster):
        content = {
            "clusters": [{"name": "c", "cluster": {"server": server.url, **cluster}}],
            "users": [{"name": "u", "user": user or {"token": "hunter2"}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        (tmp_path / "config").write_text(json.dumps(content))
        return str(tmp_path / "config")

    return write


def test_a_throttled_call_is_sent_again_after_the_time_asked_for(server, kubeconfig):
    server.replies = [BUSY]
    assert Api.from_kubeconfig(kubeconfig()).create("/things", {"a": 1}) == {}
    (_, _, first), (_, _, second) = server.seen
    assert second - first >= 1


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((429, {"Retry-After": "3600"}, "Too many requests"), "too busy"),
        ((404, {}, "404 page not found\n"), "HTTP 404"),
        ((503, {}, '{"message": "no endpoints"}'), "no endpoints"),
    ],
)
def test_a_refusal_keeps_its_status(server, kubeconfig, reply, message):
    server.replies = [reply]
    with pytest.raises(ClusterError, match=message) as raised:
        Api.from_kubeconfig(kubeconfig()).get("/")
    assert raised.value.status == reply[0]


def test_a_hurried_call_does_not_wait_out_a_busy_server(server, kubeconfig):
    server.replies = [BUSY]
    with pytest.raises(ClusterError, match="too busy"):
        Api.from_kubeconfig(kubeconfig()).within(0.9).get("/")


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_a_token_file_beside_the_kubeconfig_may_end_in_a_newline(
    server, kubeconfig, tmp_path, ending
):
    (tmp_path / "token").write_text("hunter2" + ending)
    Api.from_kubeconfig(kubeconfig({"tokenFile": "token"})).get("/")
    assert server.seen[0][1] == "Bearer hunter2"


@pytest.mark.parametrize("token", ["hunter2\nhunter2", "hunter2\N{SNOWMAN}"])
def test_a_token_that_cannot_be_sent_is_not_quoted(kubeconfig, token):
    with pytest.raises(ClusterError, match="cannot use the token") as raised:
        Api.from_kubeconfig(kubeconfig({"token": token})).get("/")
    assert "hunter2" not in str(raised.value)


def test_an_expired_oidc_token_is_not_refreshed_behind_kubectls_back(server, kubeconfig):
    token = "a." + urlsafe_b64encode(b'{"exp": 1}').decode().rstrip("=") + ".c"
    oidc = {"id-token": token, "refresh-token": "once", "idp-issuer-url": server.url}
    file = kubeconfig({"auth-provider": {"name": "oidc", "config": oidc}})
    server.replies = [(401, {}, "")]
    with pytest.raises(ClusterError, match="run a kubectl command"):
        Api.from_kubeconfig(file).get("/")
    assert [seen[:2] for seen in server.seen] == [("/", f"Bearer {token}")]


def test_a_socks_proxy_is_given_the_servers_name(kubeconfig, monkeypatch):
    for variable in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    asked = []

    def answer(proxy):
        with proxy.accept()[0] as client:
            client.recv(100)
            client.sendall(b"\x05\x00")  # No authentication is needed.
            asked.append(client.recv(100))
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))  # Connected.
            client.recv(4096)
            client.sendall(b"HTTP/1.0 200 OK\r\n\r\n{}")

    with socket.create_server(("127.0.0.1", 0)) as proxy:
        threading.Thread(target=answer, args=(proxy,), daemon=True).start()
        url = f"socks5://127.0.0.1:{proxy.getsockname()[1]}"
        file = kubeconfig(server="http://localhost:1", **{"proxy-url": url})
        assert Api.from_kubeconfig(file).get("/") == {}
    assert b"localhost" in asked[0]


def test_on_a_terminal_a_failed_plugin_shows_only_its_own_message(kubeconfig):
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", "raise SystemExit('the session has expired')"],
    }
    command = [sys.executable, "-m", "webhook", "serve", "--kubeconfig"]
    ours, terminal = pty.openpty()
    result = subprocess.run(
        [*command, kubeconfig({"exec": plugin})],
        stdin=subprocess.DEVNULL,
        stdout=terminal,
        stderr=subprocess.PIPE,
        text=True,
    )
    os.close(ours)
    os.close(terminal)
    first, second = result.stderr.splitlines()
    assert first == "the session has expired"
    assert second.endswith("its credential plugin failed: see its message above")
