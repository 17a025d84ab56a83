"""gunicorn's gevent worker, fitted to the API server's habits.

The API server opens connections that it may never use, and keeps them for 90 s. Each would hold
one of a threaded worker's threads until none is left. Here a waiting connection costs only memory.
"""

import logging
from typing import Any

import gevent
from gevent.pool import Pool
from gevent.pywsgi import WSGIServer
from gevent.server import StreamServer
from gunicorn.http.errors import ParseException
from gunicorn.workers.ggevent import GeventWorker
from prometheus_client import make_wsgi_app

from webhook import __version__
from webhook.server import logs
from webhook.server.connection import serve_connection

# The webhook's timeout. After that, nobody is waiting for an answer.
REVIEW_SECONDS = 2
_HANDSHAKE_SECONDS = 10
_MAX_CONNECTIONS = 4096


class Worker(GeventWorker):  # type: ignore[misc]
    """`self.app` is the `process.Server`."""

    def run(self) -> None:
        """gunicorn's own reads its certificate once, and stops listening at once on SIGTERM."""
        server = self.app
        # The parser reads some 15 settings for each request, each by way of a failed lookup.
        self.cfg.__dict__.update({name: each.get() for name, each in self.cfg.settings.items()})
        for loop in (*server.state.loops, *(watch.run for watch in server.state.watches.values())):
            gevent.spawn(loop)
        if server.metrics_listener:
            metrics = make_wsgi_app(server.metrics.registry)
            WSGIServer(server.metrics_listener, metrics, log=None, error_log=logging.root).start()
        (listener,) = self.sockets
        connections = Pool(_MAX_CONNECTIONS)
        acceptor = StreamServer(listener, self._handle_tls, spawn=connections)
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

    def _handle_tls(self, client: Any, address: Any) -> None:
        if (context := self.app.state.tls) is None:
            return
        try:
            client.settimeout(_HANDSHAKE_SECONDS)
            secured = context.wrap_socket(client, server_side=True)
        except OSError as error:
            if "ALERT" in str(error):  # The client's own refusal, most likely of our certificate.
                logs.write("warning", "TLS handshake failed", client=address[0], error=str(error))
            return
        # One app context for the connection, or flask would make one for each request.
        with secured, self.wsgi.app_context():
            try:
                serve_connection(self, secured, address)
            except ParseException as error:
                self.handle_error(None, secured, address, error)
            except OSError:
                pass  # The client has gone, which is how every connection ends.
