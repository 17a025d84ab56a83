"""Runs the app under gunicorn. There is one worker, so one copy of the state and of the metrics."""

import gc
import socket
from dataclasses import dataclass
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from webhook.server import logs
from webhook.server.app import create_app
from webhook.server.metrics import Metrics
from webhook.server.state import State
from webhook.server.worker import REVIEW_SECONDS, Worker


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
            "worker_class": Worker,
            "logger_class": _Logger,
            "graceful_timeout": self.drain_seconds + REVIEW_SECONDS + 2,
            # Nothing here reads a proxy's headers, and checking each client's address takes time.
            "forwarded_allow_ips": "*",
            "secure_scheme_headers": {},
            "forwarder_headers": "",
            "control_socket_disable": True,
        }
        for name, value in settings.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return self.flask


class _Logger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        logs.capture_logging()
