"""A TLS socket that sends a reply's headers and body together."""

import ssl
from contextlib import suppress
from typing import Any


class BufferedSocket(ssl.SSLSocket):
    """Holds a reply's headers until its body is written, or else until the next read or the close.

    gunicorn writes headers and body apart. Sent apart, they wake the API server twice.
    """

    _unsent = b""

    def sendall(self, data: Any, flags: int = 0) -> None:
        self._unsent += data
        if not bytes(data).startswith(b"HTTP/"):
            self._flush()

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        self._flush()
        return super().recv(buflen, flags)

    def close(self) -> None:
        with suppress(OSError):  # The client may have gone, or stopped reading.
            self.settimeout(1)
            self._flush()
        super().close()

    def _flush(self) -> None:
        if self._unsent:
            data, self._unsent = self._unsent, b""
            super().sendall(data)
