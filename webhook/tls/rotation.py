"""The next thing that a replica should do about certificates.

The invariant: every replica's leaf chains to a CA that the API server already trusts. A fail-open
webhook that breaks it misses pods without a sound. So a successor is stored, then published, then
left to settle, and only then signs. Replicas need no leader: they all run this, and their writes
are conditional.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from webhook.tls.authorities import Authority, bundle_of, in_bundle


@dataclass(frozen=True)
class Store:
    """Write these to the Secret, followed by a newly made CA if `add_new`."""

    authorities: list[Authority]
    reason: str
    add_new: bool = False


@dataclass(frozen=True)
class Publish:
    """Write this to every caBundle."""

    bundle: bytes
    reason: str = "a caBundle differs from the Secret"


@dataclass(frozen=True)
class Sign:
    """Serve a new leaf from this CA."""

    authority: Authority
    reason: str


def margin_for(lifetime: timedelta) -> timedelta:
    """How long a CA is published before it signs: time for every API server to have seen it."""
    return min(timedelta(minutes=5), lifetime / 12)


def next_step(
    now: datetime,
    margin: timedelta,
    stored: list[Authority],
    bundles: list[bytes],
    leaf_issuer: str | None,
) -> Store | Publish | Sign | None:
    """`bundles` has each webhook's caBundle, and `leaf_issuer` is the CA behind our leaf."""

    def trusted_for(authority: Authority, period: timedelta) -> bool:
        return authority.trusted_since is not None and now - authority.trusted_since >= period

    valid = [authority for authority in stored if authority.expires > now]
    signers = [authority for authority in valid if authority.key]
    if not signers:
        # Other replicas may still serve leaves from the CAs in the bundle.
        outgoing = dict.fromkeys(
            a for bundle in bundles for a in in_bundle(bundle) if a.expires > now
        )
        return Store(list(outgoing), "there is no usable CA", add_new=True)
    if valid != stored:
        return Store(valid, "a CA has expired")
    if signers != stored and any(trusted_for(signer, 2 * margin) for signer in signers):
        return Store(signers, "replicas have moved off the CA whose Secret was lost")
    newest = signers[-1]
    if now >= newest.issued + (newest.expires - newest.issued) * 2 / 3:
        return Store(stored, "the CA is two thirds through its life", add_new=True)

    settled = [signer for signer in signers if trusted_for(signer, margin)]
    if leaf_issuer not in [authority.certificate for authority in stored]:
        # With nothing to serve there is nothing to protect, so a first install does not wait.
        return Sign(settled[-1] if settled else signers[0], "there is no usable leaf")

    def with_trust(authority: Authority) -> Authority:
        if authority in settled:
            return authority
        published = bundles and all(authority.certificate.encode() in b for b in bundles)
        return replace(
            authority, trusted_since=authority.trusted_since or now if published else None
        )

    if (observed := list(map(with_trust, stored))) != stored:
        return Store(observed, "a CA has entered or left the caBundles")
    if any(bundle != bundle_of(stored) for bundle in bundles):
        return Publish(bundle_of(stored))
    if settled and leaf_issuer != settled[-1].certificate:
        return Sign(settled[-1], "a newer CA has settled")
    return None
