"""The two usual reasons why the API server refuses an operator's own certificate."""

from contextlib import suppress

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from webhook.tls.authorities import Authority


def names_host(leaf: Authority, host: str) -> bool:
    extensions = (extension.value for extension in leaf.parsed().extensions)
    alternatives = (each for each in extensions if isinstance(each, x509.SubjectAlternativeName))
    names = {
        name.lower() for each in alternatives for name in each.get_values_for_type(x509.DNSName)
    }
    return not names.isdisjoint({host, "*." + host.partition(".")[2]})


def chains_to(chain: list[Authority], trusted: list[Authority]) -> bool:
    """Not cryptography's verifier, whose web profile refuses certificates that Go accepts."""
    return any(each == ca or _issued_by(each, ca) for each in chain for ca in trusted)


def _issued_by(certificate: Authority, ca: Authority) -> bool:
    with suppress(ValueError, TypeError, InvalidSignature):
        certificate.parsed().verify_directly_issued_by(ca.parsed())
        return True
    return False
