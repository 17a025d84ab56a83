"""What `jobpack doctor` is given, and what it gives back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from webhook.kube import Json
from webhook.names import PROBE_REPLY
from webhook.reports.facts import Cluster

# The leader renews every 2 s, so this is three renewals missed.
LEASE_WAIT_SECONDS = 6

# Pod Security, validating policies and quotas all come after the mutating webhooks.
_REFUSED_AFTERWARDS = re.compile(
    r"violates PodSecurity|ValidatingAdmissionPolicy|(exceeded|failed|status unknown for) quota"
)


@dataclass(frozen=True)
class Probe:
    """What came of a dry-run pod."""

    namespace: str
    warnings: list[str]
    admitted: Json | None = None
    refusal: str = ""

    @property
    def answered(self) -> bool:
        return f"jobpack: {PROBE_REPLY}" in self.warnings

    @property
    def conclusive(self) -> bool:
        """Whether the pod is known to have come as far as the webhook's turn."""
        return self.answered or not self.refusal or bool(_REFUSED_AFTERWARDS.search(self.refusal))


@dataclass(frozen=True)
class Examination:
    cluster: Cluster  # Its pods include the failed ones.
    validating: Json | None
    # In PEM: jobpack's own CAs, or the operator's serving chain. None if it may not be read.
    certificates: bytes | None
    lease_renewed: bool
    probes: list[Probe]  # One for each entry of the registration that takes a namespace.


@dataclass(frozen=True)
class Finding:
    check: str
    level: Literal["ok", "advice", "unchecked", "problem"]
    message: str
    fix: str = ""
    subjects: Sequence[str] = ()
