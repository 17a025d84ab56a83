"""Carries out the steps of `tls.rotation` against the CA Secret and the webhook configurations."""

import logging
import threading
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from webhook.cluster import paths
from webhook.cluster.api import Api, ClusterError
from webhook.cluster.watch import Watch, keep_trying
from webhook.kube import Json
from webhook.names import CA_SECRET, NAME, service_host
from webhook.tls import authorities, rotation
from webhook.tls.issue import KeyPair, new_ca, new_leaf

log = logging.getLogger(__name__)

_REGISTRATIONS = (f"{paths.MUTATING}/{NAME}", f"{paths.VALIDATING}/{NAME}")


class CertificateKeeper:
    def __init__(
        self, api: Api, namespace: str, lifetime: timedelta, serve: Callable[[KeyPair], None]
    ) -> None:
        self._api, self._namespace, self._lifetime, self._serve = api, namespace, lifetime, serve
        self._margin = rotation.margin_for(lifetime)
        self._leaf_issuer: str | None = None
        self._wake = threading.Event()
        # These only wake us. Each step reads afresh, as a cache could undo another replica's write.
        self.watches = {
            "ca": Watch(api, paths.secrets(namespace), CA_SECRET, self._changed),
            "mutating-webhook": Watch(api, paths.MUTATING, NAME, self._changed),
            "validating-webhook": Watch(api, paths.VALIDATING, NAME, self._changed),
        }

    def run(self) -> None:
        keep_trying(self._step_or_wait, "keeping the certificates")

    def _changed(self, *_: object) -> None:
        self._wake.set()

    def _step_or_wait(self) -> None:
        self._wake.clear()
        try:
            if not self._step():
                self._wake.wait(self._margin.total_seconds() / 5)
        except ClusterError as error:
            if error.status != 409:  # Another replica wrote first: look again.
                raise

    def _step(self) -> bool:
        # Registrations first. If the Secret changes after that and is published, our write fails.
        registrations = {path: found for path in _REGISTRATIONS if (found := self._api.find(path))}
        secret = self._api.find(f"{paths.secrets(self._namespace)}/{CA_SECRET}")
        stored = b64decode((secret or {}).get("data", {}).get(authorities.SECRET_KEY, ""))
        bundles = [
            b64decode(webhook["clientConfig"].get("caBundle", ""))
            for registration in registrations.values()
            for webhook in registration.get("webhooks", ())
        ]
        now = datetime.now(UTC)
        step = rotation.next_step(
            now, self._margin, authorities.decode(stored), bundles, self._leaf_issuer
        )
        match step:
            case None:
                return False
            case rotation.Store():
                self._store(secret, step, now)
            case rotation.Publish():
                self._publish(registrations, step.bundle)
            case rotation.Sign():
                host = service_host(self._namespace)
                self._serve(new_leaf(step.authority.key_pair(), [host], now))
                self._leaf_issuer = step.authority.certificate
        log.info("certificates", extra={"step": type(step).__name__.lower(), "reason": step.reason})
        return True

    def _store(self, secret: Json | None, step: rotation.Store, now: datetime) -> None:
        kept = list(step.authorities)
        if step.add_new:
            ca = new_ca(now, self._lifetime)
            kept.append(authorities.Authority(ca.certificate.decode(), ca.key.decode()))
        data = {
            authorities.SECRET_KEY: b64encode(authorities.encode(kept)).decode(),
            "ca.crt": b64encode(authorities.bundle_of(kept)).decode(),  # For people and tools.
        }
        collection = paths.secrets(self._namespace)
        if secret:
            self._api.update(f"{collection}/{CA_SECRET}", {**secret, "data": data})
        else:
            self._api.create(collection, {"metadata": {"name": CA_SECRET}, "data": data})

    def _publish(self, registrations: dict[str, Json], bundle: bytes) -> None:
        for path, registration in registrations.items():
            for webhook in registration.get("webhooks", ()):
                webhook["clientConfig"]["caBundle"] = b64encode(bundle).decode()
            self._api.update(path, registration)
