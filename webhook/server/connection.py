"""One client's requests, from gunicorn's parser to the app and back.

gunicorn's own loop serves any app: it streams each reply, in two writes, and builds an environment
for proxies. That was a quarter of a review's time.
"""

import sys
from typing import Any

from gunicorn.http import RequestParser

# Above the API server's 90 s: it does not retry a review sent on a connection that we are closing.
_SILENCE_SECONDS = 120
_CONSTANT = {
    "wsgi.version": (1, 0),
    "wsgi.url_scheme": "https",
    "wsgi.errors": sys.stderr,
    "wsgi.input_terminated": True,
    "SERVER_NAME": "jobpack",
    "SERVER_PORT": "443",
}


def serve_connection(worker: Any, client: Any, address: Any) -> None:
    """Until the client leaves or falls silent. Raises gunicorn's errors for what is not HTTP."""
    client.settimeout(_SILENCE_SECONDS)
    head: list[str] = []

    def start_response(status: str, headers: list[tuple[str, str]]) -> None:
        head[:] = [f"HTTP/1.1 {status}", *map(": ".join, headers)]

    for request in RequestParser(worker.cfg, client, address):
        headers = dict(request.headers)
        if "EXPECT" in headers:  # curl waits for this before it sends a large body.
            client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        environ = _CONSTANT | {
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "CONTENT_LENGTH": headers.get("CONTENT-LENGTH", ""),
            "wsgi.input": request.body,
        }
        body = b"".join(worker.wsgi(environ, start_response))
        is_last = not worker.alive or request.should_close()
        head.append("Connection: close" if is_last else "Connection: keep-alive")
        client.sendall("\r\n".join(head).encode() + b"\r\n\r\n" + body)
        if is_last:
            return
