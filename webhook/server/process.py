"""Runs the app under gunicorn, in the way that the API server's habits call for.

The API server opens connections that it may never use, and keeps them for 90 s. Each would hold
one of gunicorn's threads until none is left, so the worker is gevent's: there a waiting connection
costs only memory. There is one worker, so there is one copy of the state and of the metrics.
"""

import gc
import socket
from dataclasses import dataclass
from functools import partial
from typing import Any

import gevent
from gevent.pool import Pool
from gevent.pywsgi import WSGIServer
from gevent.server import StreamServer
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from gunicorn.workers.ggevent import GeventWorker
from prometheus_client import make_wsgi_app

from webhook import __version__
from webhook.server import logs
from webhook.server.app import create_app
from webhook.server.metrics import Metrics
from webhook.server.state import State

# Above the API server's 90 s: it does not retry a review sent on a connection that we are closing.
_KEEP_ALIVE_SECONDS = 120
# The webhook's timeout. After that, nobody is waiting for an answer.
_REVIEW_SECONDS = 2
_HANDSHAKE_SECONDS = 10
_MAX_CONNECTIONS = 4096


def listen(host: str, port: int) -> socket.socket:
    """An empty host is every address, IPv4 and IPv6. Raises OSError."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, dualstack_ipv6=both, backlog=2048)


@dataclass
class Server(BaseApplication):  # type: ignore[misc]
    state: State
    listener: socket.socket
    metrics_listener: socket.socket | None
    drain_seconds: int

    def __post_init__(self) -> None:
        self.metrics = Metrics(self.state)
        self.flask = create_app(self.state, self.metrics)
        super().__init__()
        gc.freeze()  # What is loaded by now stays shared between the arbiter and the worker.

    def load_config(self) -> None:
        settings = {
            "bind": f"fd://{self.listener.detach()}",
            "worker_class": _Worker,
            "logger_class": _Logger,
            "keepalive": _KEEP_ALIVE_SECONDS,
            "graceful_timeout": self.drain_seconds + _REVIEW_SECONDS + 2,
            "control_socket_disable": True,
        }
        for name, value in settings.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return self.flask


class _Logger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        logs.capture_logging()


class _Worker(GeventWorker):  # type: ignore[misc]
    """gunicorn's own reads its certificate once, and stops listening at once on SIGTERM."""

    def run(self) -> None:
        server: Server = self.app
        for loop in (*server.state.loops, *(watch.run for watch in server.state.watches.values())):
            gevent.spawn(loop)
        if server.metrics_listener:
            WSGIServer(
                server.metrics_listener, make_wsgi_app(server.metrics.registry), log=None
            ).start()
        (listener,) = self.sockets
        connections = Pool(_MAX_CONNECTIONS)
        acceptor = StreamServer(listener, partial(self._handle_tls, listener), spawn=connections)
        acceptor.start()
        host, port, *_ = listener.getsockname()
        logs.write("info", "serving HTTPS", host=host, port=port, version=__version__)
        while self.alive:
            self._pause(0.2)

        # The Service goes on sending connections until its endpoints catch up, so keep accepting.
        # From now on gunicorn closes each one after its reply, which moves the API server along.
        logs.write("info", "stopping", drainSeconds=server.drain_seconds)
        for _ in range(server.drain_seconds):
            self._pause(1)
        acceptor.close()
        connections.join(timeout=_REVIEW_SECONDS)

    def _pause(self, seconds: float) -> None:
        self.notify()
        gevent.sleep(seconds)

    def _handle_tls(self, listener: Any, client: Any, address: Any) -> None:
        if (context := self.app.state.tls) is None:
            return
        try:
            client.settimeout(_HANDSHAKE_SECONDS)
            secured = context.wrap_socket(client, server_side=True)
        except OSError as error:
            if "ALERT" in str(error):  # The client's own refusal, most likely of our certificate.
                logs.write("warning", "TLS handshake failed", client=address[0], error=str(error))
            return
        self.handle(listener, secured, address)
