"""Takes rules and certificates from files, and follows edits to them."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from webhook.rules.load import load_rules
from webhook.server.state import State
from webhook.tls.issue import KeyPair
from webhook.yamlfile.document import MAX_BYTES

log = logging.getLogger(__name__)


def follow_rules(state: State, path: Path) -> None:
    """Raises OSError or BadFile if the file is no good now. Later, the last good rules stay."""

    def apply(text: bytes) -> None:
        state.rules.offer(text, lambda: load_rules(text, str(path)))

    text = _read(path)
    state.rules.start_with(load_rules(text, str(path)), text)
    state.loops.append(lambda: _poll([path], [text], apply, lambda why: state.rules.reject([why])))


def follow_certificate(state: State, certificate: Path, key: Path) -> None:
    """Raises OSError or ValueError if the files are bad now. Later, the last good pair stays."""

    def apply(*pair: bytes) -> None:
        state.serve_certificate(KeyPair(*pair))
        log.info("certificate in force", extra={"expiry": state.certificate_expiry})

    def reject(why: str) -> None:
        log.error("bad certificate; keeping the last good one", extra={"error": why})

    pair = [_read(certificate), _read(key)]
    state.serve_certificate(KeyPair(*pair))
    state.loops.append(lambda: _poll([certificate, key], pair, apply, reject))


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def _poll(
    paths: list[Path],
    contents: list[bytes],
    apply: Callable[..., None],
    reject: Callable[[str], None],
) -> None:
    """Compares contents by path, which survives editors' renames and the kubelet's symlinks."""
    handled: list[bytes] | str = contents
    previous = handled
    while True:
        time.sleep(0.25)
        current: list[bytes] | str
        try:
            current = [_read(path) for path in paths]
        except OSError as error:
            current = str(error)
        # Only what two reads agree on: the first half of a file can be valid rules too.
        if current == previous and current != handled:
            handled = current
            try:
                reject(current) if isinstance(current, str) else apply(*current)
            except Exception as error:  # noqa: BLE001 - the top of a background loop
                reject(str(error))
        previous = current
