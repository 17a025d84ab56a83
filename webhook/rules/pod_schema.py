"""The pieces of a pod spec that rules can set, refused wherever the API server would refuse them.

A check that spans fields sits on the later field, not on the model, so that it still runs when an
unrelated field is wrong and the file's problems come in one pass.
"""

import re
from typing import Annotated, Any, Self, cast

from pydantic import Field, ValidationInfo, field_validator, model_validator

from webhook.kube import objects, selectors
from webhook.kube.node_affinity import PREFERRED, REQUIRED
from webhook.kube.tolerations import tolerates
from webhook.yamlfile.document import quoted
from webhook.yamlfile.schema import (
    LabelKey,
    LabelKeyOrEmpty,
    LabelValue,
    Model,
    NamespaceName,
    NodeName,
    one_of,
)

_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_REMOVAL_TAINTS = (
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "node.kubernetes.io/unschedulable",
)

Weight = Annotated[int, Field(ge=1, le=100)]
Positive = Annotated[int, Field(ge=1, lt=2**31)]
InclusionPolicy = Annotated[str, one_of("a policy", "Honor", "Ignore")]


class Toleration(Model):
    key: LabelKeyOrEmpty = ""
    operator: Annotated[str, one_of("an operator", "", "Equal", "Exists")] = Field(
        "", validate_default=True
    )
    value: LabelValue = ""
    effect: Annotated[
        str, one_of("an effect", "", "NoSchedule", "PreferNoSchedule", "NoExecute")
    ] = ""
    toleration_seconds: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None

    @field_validator("operator")
    @classmethod
    def _no_key_needs_exists(cls, operator: str, info: ValidationInfo) -> str:
        if info.data.get("key") == "" and operator != "Exists":
            raise ValueError("a toleration needs a key, or the operator Exists")
        return operator or "Equal"

    @field_validator("value")
    @classmethod
    def _exists_takes_no_value(cls, value: str, info: ValidationInfo) -> str:
        if value and info.data.get("operator") == "Exists":
            raise ValueError("the operator Exists takes no value; remove it, or use Equal")
        return value

    @field_validator("toleration_seconds")
    @classmethod
    def _seconds_need_no_execute(cls, seconds: int, info: ValidationInfo) -> int:
        if info.data.get("effect", "NoExecute") != "NoExecute":
            raise ValueError("needs the effect NoExecute")
        return seconds

    @model_validator(mode="after")
    def _keeps_off_dying_nodes(self) -> Self:
        toleration = cast(objects.Toleration, vars(self))
        for key in _REMOVAL_TAINTS:
            if tolerates(toleration, {"key": key, "value": self.value, "effect": "NoSchedule"}):
                raise ValueError(
                    f"tolerates {key}, which would let jobs onto nodes being removed; "
                    "name the key of your own taint"
                )
        return self


class Expression(Model):
    key: LabelKey
    operator: Annotated[str, one_of("an operator", *_SET_OPERATORS)]
    values: list[LabelValue] = Field([], validate_default=True)

    @field_validator("values")
    @classmethod
    def _fit_the_operator(cls, values: list[str], info: ValidationInfo) -> list[str]:
        operator = info.data.get("operator")
        if operator in ("In", "NotIn") and not values:
            raise ValueError(f"{operator} needs at least one value")
        if operator in ("Exists", "DoesNotExist") and values:
            raise ValueError(f"{operator} takes no values; remove them, or use In or NotIn")
        # The API server admits a bound that is no integer, but then the scheduler cannot read it.
        if operator in ("Gt", "Lt") and not re.fullmatch("[0-9]{1,18}", " ".join(values)):
            raise ValueError(f"{operator} needs one integer, not {quoted(', '.join(values))}")
        return values


class NodeExpression(Expression):
    operator: Annotated[str, one_of("an operator", *_SET_OPERATORS, "Gt", "Lt")]


class FieldExpression(Model):
    key: Annotated[str, one_of("a node field", "metadata.name")]
    operator: Annotated[str, one_of("an operator for a field", "In", "NotIn")]
    values: list[NodeName] = Field(min_length=1, max_length=1)


class LabelSelector(Model):
    match_labels: dict[LabelKey, LabelValue] = Field({})
    match_expressions: list[Expression] = Field([])

    def requirements(self) -> list[selectors.Requirement]:
        return selectors.from_selector(cast(objects.LabelSelector, self.model_dump(by_alias=True)))


class NodeTerm(Model):
    match_expressions: list[NodeExpression] = Field([])
    match_fields: list[FieldExpression] = Field([])

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.match_expressions and not self.match_fields:
            raise ValueError("an empty term matches no node; add matchExpressions or remove it")
        return self


class NodeTerms(Model):
    node_selector_terms: list[NodeTerm] = Field(min_length=1)


class PreferredNodeTerm(Model):
    weight: Weight
    preference: NodeTerm


class NodeAffinity(Model):
    required: NodeTerms | None = Field(None, alias=REQUIRED)
    preferred: list[PreferredNodeTerm] = Field([], alias=PREFERRED)


class _SelectsPods(Model):
    topology_key: LabelKey
    label_selector: LabelSelector | None = None
    match_label_keys: list[LabelKey] = Field([])

    @field_validator("match_label_keys", "mismatch_label_keys", check_fields=False)
    @classmethod
    def _each_key_once(cls, keys: list[str], info: ValidationInfo) -> list[str]:
        selector = info.data.get("label_selector", False)  # Missing here if it is itself wrong.
        if keys and selector is None:
            raise ValueError("needs a labelSelector; write {} to select by these keys alone")
        taken = {requirement.key for requirement in selector.requirements()} if selector else set()
        taken.update(info.data.get("match_label_keys", ()))
        for key in keys:
            if key in taken:
                raise ValueError(f"this term already uses the key {quoted(key)}")
            taken.add(key)
        return keys


class PodTerm(_SelectsPods):
    # Kubernetes lets it be left out, and then no pod ever satisfies the term.
    label_selector: LabelSelector
    mismatch_label_keys: list[LabelKey] = Field([])
    namespaces: list[NamespaceName] = Field([])
    namespace_selector: LabelSelector | None = None


class PreferredPodTerm(Model):
    weight: Weight
    pod_affinity_term: PodTerm


class PodAffinity(Model):
    required: list[PodTerm] = Field([], alias=REQUIRED)
    preferred: list[PreferredPodTerm] = Field([], alias=PREFERRED)


class Affinity(Model):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(_SelectsPods):
    max_skew: Positive
    when_unsatisfiable: Annotated[str, one_of("an action", "DoNotSchedule", "ScheduleAnyway")]
    min_domains: Positive | None = None
    node_affinity_policy: InclusionPolicy | None = None
    node_taints_policy: InclusionPolicy | None = None

    @field_validator("min_domains")
    @classmethod
    def _only_when_hard(cls, domains: Any, info: ValidationInfo) -> Any:
        if info.data.get("when_unsatisfiable") == "ScheduleAnyway":
            raise ValueError("needs whenUnsatisfiable: DoNotSchedule")
        return domains
