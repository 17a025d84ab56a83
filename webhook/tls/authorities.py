"""The CAs that the replicas share, and how their Secret stores them."""

from datetime import datetime
from typing import Any

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from webhook.tls.issue import BACKDATE, KeyPair

SECRET_KEY = "authorities.json"
_VERSION = 1


class Authority(msgspec.Struct, frozen=True, rename="camel"):
    certificate: str
    # None for a CA whose Secret was lost. It stays trusted only until replicas have moved off it.
    key: str | None = None
    # When it was first read back from every caBundle.
    trusted_since: datetime | None = None

    def __post_init__(self) -> None:
        certified = self.parsed().public_key()
        if self.key and load_pem_private_key(self.key.encode(), None).public_key() != certified:
            raise ValueError("the key is not the certificate's")

    def parsed(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.certificate.encode())

    @property
    def issued(self) -> datetime:
        return self.parsed().not_valid_before_utc + BACKDATE

    @property
    def expires(self) -> datetime:
        return self.parsed().not_valid_after_utc

    def key_pair(self) -> KeyPair:
        assert self.key
        return KeyPair(self.certificate.encode(), self.key.encode())


class UnknownVersion(Exception):
    """Another release wrote the Secret, in a format that this one cannot read."""


class _Versioned(msgspec.Struct):
    version: Any


class _Stored(msgspec.Struct):
    version: int
    authorities: list[Authority]  # Oldest first.


def encode(authorities: list[Authority]) -> bytes:
    return msgspec.json.encode(_Stored(_VERSION, authorities))


def decode(stored: bytes) -> list[Authority]:
    """Raises UnknownVersion. A damaged Secret holds no CA, and is replaced like a missing one."""
    try:
        version = msgspec.json.decode(stored, type=_Versioned).version
        if version != _VERSION:
            raise UnknownVersion(
                f"its format is version {version!r:.20}, and this release reads only {_VERSION}. "
                "Run the release that wrote it, or delete it to get a new CA"
            )
        return msgspec.json.decode(stored, type=_Stored).authorities
    except ValueError:
        return []


def bundle_of(authorities: list[Authority]) -> bytes:
    return "".join(authority.certificate for authority in authorities).encode()


def in_bundle(bundle: bytes) -> list[Authority]:
    """The API server accepts any bytes as a caBundle; junk holds no CA."""
    try:
        certificates = x509.load_pem_x509_certificates(bundle)
    except ValueError:
        return []
    return [Authority(c.public_bytes(Encoding.PEM).decode()) for c in certificates]
