"""gunicorn's gevent worker, fitted to the API server's habits.

The API server opens connections that it may never use, and keeps them for 90 s. Each would hold
one of a threaded worker's threads until none is left. Here a waiting connection costs only memory.
"""

from functools import partial
from typing import Any

import gevent
from gevent.pool import Pool
from gevent.pywsgi import WSGIServer
from gevent.server import StreamServer
from gunicorn.http import wsgi
from gunicorn.workers.ggevent import GeventWorker
from prometheus_client import make_wsgi_app

from webhook import __version__
from webhook.server import logs

# The webhook's timeout. After that, nobody is waiting for an answer.
REVIEW_SECONDS = 2
_PATIENCE_SECONDS = 30  # For a handshake, or for a request's body.
_MAX_CONNECTIONS = 4096


class Worker(GeventWorker):  # type: ignore[misc]
    """`self.app` is the `process.Server`."""

    def run(self) -> None:
        """gunicorn's own reads its certificate once, and stops listening at once on SIGTERM."""
        server = self.app
        for loop in (*server.state.loops, *(watch.run for watch in server.state.watches.values())):
            gevent.spawn(loop)
        if server.metrics_listener:
            metrics = make_wsgi_app(server.metrics.registry)
            WSGIServer(server.metrics_listener, metrics, log=None).start()
        (listener,) = self.sockets
        connections = Pool(_MAX_CONNECTIONS)
        acceptor = StreamServer(listener, partial(self._handle_tls, listener), spawn=connections)
        acceptor.start()
        host, port, *_ = listener.getsockname()
        logs.write("info", "serving HTTPS", host=host, port=port, version=__version__)
        while self.alive:
            self._pause(0.2)

        # The Service goes on sending connections until its endpoints catch up, so keep accepting.
        # From now on each one is closed after its reply, which moves the API server along.
        logs.write("info", "stopping", drainSeconds=server.drain_seconds)
        for _ in range(server.drain_seconds):
            self._pause(1)
        acceptor.close()
        connections.join(timeout=REVIEW_SECONDS)

    def _pause(self, seconds: float) -> None:
        self.notify()
        gevent.sleep(seconds)

    def _handle_tls(self, listener: Any, client: Any, address: Any) -> None:
        if (context := self.app.state.tls) is None:
            return
        try:
            client.settimeout(_PATIENCE_SECONDS)
            secured = context.wrap_socket(client, server_side=True)
        except OSError as error:
            if "ALERT" in str(error):  # The client's own refusal, most likely of our certificate.
                logs.write("warning", "TLS handshake failed", client=address[0], error=str(error))
            return
        self.handle(listener, secured, address)

    def handle_request(self, listener_name: Any, request: Any, client: Any, address: Any) -> None:
        """Replies in one write. gunicorn's own streams, which costs a sixth of a review's time.

        StopIteration is how gunicorn is told to close the connection.
        """
        _, environ = wsgi.create(request, client, address, listener_name, self.cfg)
        head: list[str] = []

        def start_response(status: str, headers: list[tuple[str, str]]) -> None:
            head[:] = [f"HTTP/1.1 {status}", *map(": ".join, headers)]

        with gevent.Timeout(_PATIENCE_SECONDS, False):
            body = b"".join(self.wsgi(environ, start_response))
            is_last = not self.alive or request.should_close()
            head.append("Connection: close" if is_last else "Connection: keep-alive")
            client.sendall("\r\n".join(head).encode() + b"\r\n\r\n" + body)
            if not is_last:
                return
        raise StopIteration
