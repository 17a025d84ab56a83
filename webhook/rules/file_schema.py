"""The shape of a rules file."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field, ValidationInfo, field_validator
from pydantic.alias_generators import to_camel

from webhook.kube import Json
from webhook.kube.node_affinity import PREFERRED, REQUIRED
from webhook.kube.pod import MAX_ANNOTATION_BYTES, MIRROR_ANNOTATION, annotation_bytes
from webhook.kube.quantity import parse_quantity
from webhook.names import HASH_ANNOTATION, RULES_ANNOTATION, SKIP_LABEL
from webhook.rules.builtin import WORKLOADS
from webhook.rules.pod_schema import Affinity, LabelSelector, SpreadConstraint, Toleration
from webhook.yamlfile.document import quoted
from webhook.yamlfile.schema import (
    AnnotationKey,
    ExtendedResource,
    LabelKey,
    LabelValue,
    Model,
    Name,
    NamespaceGlob,
    one_of,
    require_one_of,
    shaped,
)

# The API server checks these against the rest of the pod, so no value is safe for every pod.
_CHECKED_ANNOTATIONS = (
    MIRROR_ANNOTATION,
    "scheduler.alpha.kubernetes.io/tolerations",
    "seccomp.security.alpha.kubernetes.io/pod",
    "container.seccomp.security.alpha.kubernetes.io/",
    "container.apparmor.security.beta.kubernetes.io/",
)
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


def _not_ours(key: str) -> str:
    if key in (SKIP_LABEL, RULES_ANNOTATION, HASH_ANNOTATION):
        raise ValueError(f"{key} is jobpack's own; a rule cannot use it")
    return key


def _safe_on_any_pod(key: str) -> str:
    if key.startswith(_CHECKED_ANNOTATIONS):
        raise ValueError("the API server can reject a pod for this annotation; set it on the pod")
    return key


def _request(text: str) -> str:
    if not 0 < parse_quantity(text) < 2**63:
        raise ValueError(f"{quoted(text)} is out of range; a request must be above zero")
    return text


def _plausible(requests: dict[str, str]) -> dict[str, str]:
    """A slip in the unit is valid to Kubernetes, and leaves each job Pending or unpacked."""
    cpu, memory = requests.get("cpu", "1"), requests.get("memory", "1Mi")
    if parse_quantity(cpu) >= 100 and not cpu.endswith("m"):
        cores = f"{parse_quantity(cpu):,.0f}"
        raise ValueError(f"cpu {cpu} is {cores} cores; write it in thousandths, like 500m")
    if parse_quantity(memory) < 2**20:
        raise ValueError(f"memory {memory} is under 1Mi; write it like 512Mi or 2Gi")
    return requests


def _known_preset(name: str, info: ValidationInfo) -> str:
    return require_one_of(name, "a preset", (info.context or {})["presets"])


FreeAnnotationKey = Annotated[AnnotationKey, AfterValidator(_not_ours)]
Resource = Annotated[str, one_of("a resource to default", "cpu", "memory", "ephemeral-storage")]
SchedulerName = Annotated[
    str, shaped("a scheduler name", r"(?a)[-\w./]{1,253}", "use letters, digits, - _ . and /")
]


class NodePool(Model):
    labels: dict[LabelKey, LabelValue] = Field(min_length=1)
    match: Annotated[str, one_of("a way to match", "require", "prefer", "ignore")] = Field(
        "", validate_default=True
    )

    def as_affinity(self) -> Json:
        expressions = [{"key": k, "operator": "In", "values": [v]} for k, v in self.labels.items()]
        term = {"matchExpressions": expressions}
        by_match: dict[str, Json] = {
            "require": {REQUIRED: {"nodeSelectorTerms": [term]}},
            "prefer": {PREFERRED: [{"weight": 100, "preference": term}]},
            "ignore": {},
        }
        return {"nodeAffinity": by_match[self.match]}


class Settings(Model):
    """A rule's `set`, or a preset."""

    scheduler_name: SchedulerName | None = None
    tolerations: list[Toleration] = Field([])
    node_selector: dict[LabelKey, LabelValue] = Field({})
    node_pool: NodePool | None = None
    affinity: Affinity | None = None
    topology_spread_constraints: list[SpreadConstraint] = Field([])
    labels: dict[Annotated[LabelKey, AfterValidator(_not_ours)], LabelValue] = Field({})
    annotations: dict[Annotated[FreeAnnotationKey, AfterValidator(_safe_on_any_pod)], str] = Field(
        {}
    )
    default_requests: Annotated[
        dict[Resource, Annotated[str, AfterValidator(_request)]], AfterValidator(_plausible)
    ] = Field({})

    hints: ClassVar = {
        **dict.fromkeys(["resources", "requests"], "use defaultRequests"),
        **dict.fromkeys(
            ["priorityClassName", "runtimeClassName"], "only the pod itself can set it"
        ),
    }

    @field_validator("topology_spread_constraints")
    @classmethod
    def _one_for_each_pair(cls, constraints: list[SpreadConstraint]) -> list[SpreadConstraint]:
        if len({(c.topology_key, c.when_unsatisfiable) for c in constraints}) < len(constraints):
            raise ValueError("two constraints have the same topologyKey and whenUnsatisfiable")
        return constraints

    @field_validator("annotations")
    @classmethod
    def _accepted_values(cls, annotations: dict[str, str]) -> dict[str, str]:
        if annotation_bytes(annotations) > MAX_ANNOTATION_BYTES:
            raise ValueError("are larger than the 256 KiB that a pod may carry")
        cost = annotations.get(_DELETION_COST, "0")
        if not re.fullmatch("0|-?[1-9][0-9]{0,9}", cost) or not -(2**31) <= int(cost) < 2**31:
            raise ValueError(f"{_DELETION_COST} must be a 32-bit integer, not {quoted(cost)}")
        return annotations

    def fragments(self) -> list[Json]:
        """The settings as the API server stores them in a pod: with no empty field."""
        fragment = self.model_dump(by_alias=True, exclude_defaults=True, exclude={"node_pool"})
        pool = [{"affinity": self.node_pool.as_affinity()}] if self.node_pool else []
        return [*pool, fragment]


class Criteria(Model):
    """A rule's `match` or `exclude`."""

    workloads: list[Annotated[str, one_of("a workload", *WORKLOADS)]] | None = None
    namespaces: list[NamespaceGlob] | None = None
    namespace_selector: LabelSelector | None = None
    pod_selector: LabelSelector | None = None
    annotations: dict[FreeAnnotationKey, str] = Field({})
    resources: list[ExtendedResource] | None = None

    hints: ClassVar = dict.fromkeys(["labels", "matchLabels"], "use podSelector.matchLabels")

    def given(self) -> Json:
        """An empty selector is what is left when its last label is commented out."""
        fields = self.model_dump(by_alias=True, exclude_defaults=True)
        return {key: value for key, value in fields.items() if value != {}}


class RuleEntry(Model):
    name: Name
    mode: Annotated[str, one_of("a mode", "enforce", "audit")] = "enforce"
    match: Criteria
    exclude: Criteria | None = None
    presets: list[Annotated[str, AfterValidator(_known_preset)]] = Field([])
    set: Settings | None = Field(None, validate_default=True)
    override: list[
        Annotated[str, one_of("a field that can be overridden", "schedulerName", "annotations")]
    ] = Field([])

    hints: ClassVar = {
        **dict.fromkeys(map(to_camel, Criteria.model_fields), "indent it under match"),
        **dict.fromkeys(map(to_camel, Settings.model_fields), "indent it under set"),
        "annotations": "indent it under match or set",
    }

    @field_validator("match")
    @classmethod
    def _selects_something(cls, match: Criteria) -> Criteria:
        if not match.given():
            raise ValueError('is empty; name workloads, or write namespaces: ["*"] for all')
        for key, value in match.given().items():
            if value == []:
                raise ValueError(f"{key} is an empty list, so no pod could match")
        return match

    @field_validator("set")
    @classmethod
    def _gives_something(cls, settings: Settings | None, info: ValidationInfo) -> Settings | None:
        if info.data.get("presets") == [] and not (settings and any(settings.fragments())):
            raise ValueError("the rule does nothing; give it presets or set")
        return settings


class RulesFile(Model):
    """Presets and rules are validated one by one, so that a bad one hides nothing in the others."""

    api_version: Annotated[str, one_of("a version that this jobpack reads", "jobpack.io/v1alpha1")]
    kind: Annotated[str, one_of("the kind of a rules file", "Rules")]
    presets: dict[Name, Any] = Field({})
    rules: list[Any] = Field([])
