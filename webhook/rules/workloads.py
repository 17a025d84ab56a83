"""Recognises which job system a pod belongs to, and its role there."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from webhook.rules.builtin import WORKLOADS

Role = Literal["job", "placeholder", "assistant"]


@dataclass(frozen=True)
class Signature:
    workload: str
    role: Role
    labels: dict[str, re.Pattern[str]]
    without: list[str]
    name: re.Pattern[str]

    def fits(self, name: str, labels: Mapping[str, str]) -> bool:
        for key, value in self.labels.items():
            if key not in labels or not value.fullmatch(labels[key]):
                return False
        return labels.keys().isdisjoint(self.without) and self.name.fullmatch(name) is not None

    def reads(self, key: str, value: str) -> bool:
        """Whether a pod that gains this label might start or stop fitting."""
        return key in self.without or bool(key in self.labels and self.labels[key].fullmatch(value))


SIGNATURES = [
    Signature(
        workload=workload,
        role=signature.get("role", "job"),
        labels={key: re.compile(value) for key, value in signature["labels"].items()},
        without=signature.get("without", []),
        name=re.compile(signature.get("name", ".*")),
    )
    for workload, definition in WORKLOADS.items()
    for signature in definition["signatures"]
]
_WITH_FIRST_KEY = [(next(iter(signature.labels)), signature) for signature in SIGNATURES]


def recognise(name: str, labels: Mapping[str, str]) -> tuple[set[str], Role]:
    """The pod's workloads and role. A pod of no known workload is treated as a job."""
    workloads = set()
    role: Role = "job"
    for key, signature in _WITH_FIRST_KEY:
        if key in labels and signature.fits(name, labels):
            workloads.add(signature.workload)
            role = signature.role if role == "job" else role
    return workloads, role
