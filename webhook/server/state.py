"""All that a request reads. Background loops keep it fresh, so no request waits for a cluster."""

import ssl
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import gevent
from cryptography import x509

from webhook.names import COMPANION
from webhook.rules.live import LiveRules, Load
from webhook.rules.model import Rules
from webhook.tls.issue import KeyPair
from webhook.yamlfile.document import BadFile

if TYPE_CHECKING:  # A standalone server does not pay for importing the kubernetes client.
    from webhook.cluster.watch import Watch


def _load_in_a_thread(load: Load) -> Rules | BadFile:
    """A mebibyte of rules takes seconds, and the API server waits only two for a pod."""

    def attempt() -> Rules | BadFile:
        try:
            return load()
        except BadFile as bad:  # gevent would print it as a crash.
            return bad

    result: Rules | BadFile = gevent.get_hub().threadpool.apply(attempt)
    return result


@dataclass
class State:
    scheduler_name: str = COMPANION
    scheduler_alive: Callable[[], bool] = lambda: True
    rules: LiveRules = field(default_factory=lambda: LiveRules(_load_in_a_thread))
    namespace_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    tls: ssl.SSLContext | None = None
    certificate_expiry: datetime | None = None
    watches: dict[str, "Watch"] = field(default_factory=dict)
    loops: list[Callable[[], None]] = field(default_factory=list)  # Started in the worker.

    def serve_certificate(self, pair: KeyPair) -> None:
        """Swaps certificate and key as one, for new connections. Raises ValueError if unusable."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile() as file:  # The ssl module reads only from files.
            file.write(pair.certificate + b"\n" + pair.key)
            file.flush()
            try:
                context.load_cert_chain(file.name, password="")
            except ssl.SSLError as error:
                if error.reason == "KEY_VALUES_MISMATCH":
                    raise ValueError("the key does not belong to the certificate") from None
                raise ValueError("not a PEM certificate and its unencrypted key") from None
        expiry = x509.load_pem_x509_certificate(pair.certificate).not_valid_after_utc
        if expiry <= datetime.now(UTC):
            raise ValueError(f"the certificate expired on {expiry:%Y-%m-%d}")
        self.tls, self.certificate_expiry = context, expiry

    def unready(self) -> str | None:
        """Why pods are better sent to another replica, if they are."""
        if self.rules.rules is None:
            return "no valid rules"
        waiting = [name for name, watch in self.watches.items() if not watch.synced]
        return f"waiting for {', '.join(waiting)}" if waiting else None
