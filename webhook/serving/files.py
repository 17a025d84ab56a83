"""Follows edits to files, such as a mounted certificate."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from webhook.serving.service import Service
from webhook.tls.issue import KeyPair
from webhook.yamlfile.document import MAX_BYTES

log = logging.getLogger(__name__)


def follow_certificate(service: Service, certificate: Path, key: Path) -> None:
    """Raises OSError or ValueError if the files are bad now. Later, the last good pair stays."""

    def apply(*pair: bytes) -> None:
        service.certificate.replace(KeyPair(*pair))
        log.info("certificate in force", extra={"expiry": service.certificate.expiry})

    def reject(why: str) -> None:
        log.error("bad certificate; keeping the last good one", extra={"error": why})

    pair = [read(certificate), read(key)]
    service.certificate.replace(KeyPair(*pair))
    service.loops.append(lambda: follow([certificate, key], pair, apply, reject))


def read(path: Path) -> bytes:
    """Stops one byte past the limit, which is enough for a reader to refuse the file."""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def follow(
    paths: list[Path],
    contents: list[bytes],
    apply: Callable[..., object],
    reject: Callable[[str], None],
) -> None:
    """Calls `apply` with the files' contents whenever they change, or `reject` with what failed.

    It reopens each path and compares contents, which survives editors' renames and the kubelet's
    symlinks.
    """
    handled: list[bytes] | str = contents  # Text is the error from reading them.
    previous = handled
    while True:
        time.sleep(0.25)
        current: list[bytes] | str
        try:
            current = [read(path) for path in paths]
        except OSError as error:
            current = str(error)
        # Wait until two reads agree, as the first half of a file can be valid rules too.
        if current == previous and current != handled:
            handled = current
            if isinstance(current, str):
                reject(current)
            else:
                try:
                    apply(*current)
                except Exception as error:  # noqa: BLE001 - the top of a background loop
                    reject(str(error))
        previous = current
