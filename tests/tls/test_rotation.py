"""The order of a rotation, on a virtual clock. tests/chart/test_certificates.py runs a real one."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from webhook.tls import authorities, rotation
from webhook.tls.issue import new_ca, new_leaf

START = datetime(2030, 1, 1, tzinfo=UTC)
LIFETIME = timedelta(minutes=120)
MARGIN = rotation.margin_for(LIFETIME)


class World:
    """A Secret, a caBundle, and the CA behind the leaves of two replicas and a follower."""

    def __init__(self):
        self.now, self.secret, self.bundle, self.issuers = START, b"", b"", [None] * 3

    def step(self, replica):
        stored = authorities.decode(self.secret)
        next_step = rotation.next_step_as_follower if replica == 2 else rotation.next_step
        step = next_step(self.now, MARGIN, stored, [self.bundle], self.issuers[replica])
        match step:
            case rotation.Store():
                ca = new_ca(self.now, LIFETIME)
                new = [authorities.Authority(ca.certificate.decode(), ca.key.decode())]
                self.secret = authorities.encode(step.authorities + new * step.add_new)
            case rotation.Publish():
                self.bundle = step.bundle
            case rotation.Sign():
                self.issuers[replica] = step.authority.certificate
        return step

    def settle(self):
        assert not [self.step(0) or self.step(1) or self.step(2) for _ in range(12)][-1]

    def trusted(self):
        valid = {a.certificate for a in authorities.in_bundle(self.bundle) if a.expires > self.now}
        return set(self.issuers) <= valid


@pytest.mark.parametrize("seed", range(5))
def test_every_leaf_stays_trusted_through_rotations_and_lost_secrets(seed):
    chance, world, issuers = random.Random(seed), World(), set()
    world.settle()
    for minute in range(1, 400):
        world.now += timedelta(minutes=1)
        if minute % 150 == 30 + seed:
            world.secret = chance.choice([b"", b"junk"])
        for _ in range(6):
            world.step(chance.randrange(3))
            assert world.trusted()
        issuers.add(world.issuers[0])
    assert len(issuers) >= 5
    assert len(authorities.decode(world.secret)) <= 2


def test_the_wait_starts_again_if_the_successor_leaves_the_bundle():
    world = World()
    world.settle()
    first = world.issuers[0]
    for wait, wipe in [(LIFETIME * 2 / 3, False), (MARGIN * 0.9, True), (MARGIN * 0.9, False)]:
        world.now += wait
        world.bundle = b"" if wipe else world.bundle
        world.settle()
        assert world.issuers == [first] * 3
    world.now += MARGIN * 0.2
    world.settle()
    assert first not in world.issuers


def test_a_successor_that_is_in_only_one_bundle_is_not_yet_trusted():
    world = World()
    world.settle()
    world.now += LIFETIME * 2 / 3
    world.step(0)
    stored = authorities.decode(world.secret)
    bundles = [authorities.bundle_of(stored), world.bundle]
    step = rotation.next_step(world.now, MARGIN, stored, bundles, world.issuers[0])
    assert step == rotation.Publish(bundles[0])


def test_a_replica_that_starts_during_a_rotation_signs_from_the_settled_ca():
    world = World()
    world.settle()
    world.now += LIFETIME * 2 / 3
    world.step(0)
    world.issuers[1] = None
    world.step(1)
    assert world.trusted()


def first_format(certificate, key):
    authority = {"certificate": certificate, "key": key, "trustedSince": "2030-01-01T00:00:00Z"}
    return json.dumps({"version": 1, "authorities": [authority]}).encode()


def test_a_secret_in_the_first_format_opens():
    certificate, key = map(bytes.decode, new_ca(START, LIFETIME))
    opened = authorities.decode(first_format(certificate, key))
    assert opened == [authorities.Authority(certificate, key, START)]


@pytest.mark.parametrize("version", [2, "v2"])
def test_a_secret_of_another_version_is_not_taken_for_an_empty_one(version):
    with pytest.raises(authorities.UnknownVersion, match="reads only 1"):
        authorities.decode(json.dumps({"version": version, "keys": {}}).encode())


def test_a_secret_with_a_wrong_key_holds_no_ca():
    certificate = new_ca(START, LIFETIME).certificate.decode()
    for key in ("junk", new_ca(START, LIFETIME).key.decode()):
        assert authorities.decode(first_format(certificate, key)) == []


def test_a_strict_verifier_with_a_slow_clock_accepts_a_leaf():
    ca = new_ca(START, LIFETIME)
    leaf = x509.load_pem_x509_certificate(new_leaf(ca, ["jobpack.jobpack.svc"], START).certificate)
    root = x509.load_pem_x509_certificate(ca.certificate)
    policy = PolicyBuilder().store(Store([root])).time(START - timedelta(minutes=30))
    verifier = policy.build_server_verifier(x509.DNSName("jobpack.jobpack.svc"))
    assert verifier.verify(leaf, []) == [leaf, root]
