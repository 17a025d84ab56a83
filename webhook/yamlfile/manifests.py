"""Reads and writes manifests, and finds the pods that they describe."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

import msgspec
import yaml

from webhook.kube import Json
from webhook.kube.objects import Pod
from webhook.yamlfile import nodes
from webhook.yamlfile.bounds import MAX_DEPTH, Unreadable

MAX_BYTES = 16 * 2**20
# These make their pods through an object of another kind, which is then the pods' owner.
OWNED_THROUGH = {"Deployment": "ReplicaSet", "CronJob": "Job"}


class _Dumper(yaml.SafeDumper):
    """Writes no anchors, and quotes all that kubectl would not read as text, such as y and 1e3."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[yYnN]$|[-+]?(0[oO][0-7_]+|[0-9_.]+([eE][-+]?[0-9]+)?)$"),
    list("yYnN+-.0123456789"),
)


def to_yaml(value: Any, sort_keys: bool = False) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=sort_keys, width=1000)


def read_documents(data: bytes) -> list[Any]:
    """YAML or JSON as JSON values, without the empty keys. Raises ValueError, quoting no value."""
    if len(data) > MAX_BYTES:
        raise ValueError("is larger than the limit of 16 MiB")
    try:
        with suppress(msgspec.DecodeError, UnicodeError):  # As JSON it is read 100 times faster.
            return [_without_nulls(msgspec.json.decode(data))]
        return [nodes.as_json(root) for root in nodes.compose(data)]
    except Unreadable as error:
        raise ValueError(f"line {error.line}: {error}") from None
    except RecursionError:
        raise ValueError("line 1: is nested too deeply") from None


def _without_nulls(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise Unreadable(1, f"is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        return {k: _without_nulls(v, depth + 1) for k, v in value.items() if v is not None}
    if isinstance(value, list):
        return [_without_nulls(item, depth + 1) for item in value]
    return value


def pods_in(documents: list[Any]) -> list[Pod]:
    """Each pod as its controller would create it, whole. Raises ValueError if there is none."""
    pods = [pod for document in documents for pod in _pods(document, {})]
    if not pods:
        raise ValueError("holds no pod and no pod template")
    return pods


def _pods(value: Any, owner: Json) -> Iterator[Pod]:
    if isinstance(value, list):
        for item in value:
            yield from _pods(item, owner)
    elif isinstance(value, dict):
        spec = value.get("spec")
        # A reference to a pod, as in ownerReferences, has its kind too.
        is_pod = value.get("kind") == "Pod" and ("spec" in value or "metadata" in value)
        if is_pod or (isinstance(spec, dict) and "containers" in spec):
            pod = _checked({"apiVersion": "v1", "kind": "Pod", "metadata": {}, **value})
            yield _as_made_by(owner, pod) if owner else pod
            return
        if "kind" in value and "items" not in value and isinstance(value.get("metadata"), dict):
            owner = owner or value
        for item in value.values():
            yield from _pods(item, owner)


def _checked(manifest: Json) -> Pod:
    try:
        msgspec.convert(manifest, Pod)
    except msgspec.ValidationError as error:
        raise ValueError(f"is not a valid pod: {error}") from None
    return cast(Pod, manifest)  # Not the converted copy, which lacks the fields that we ignore.


def _as_made_by(owner: Json, template: Pod) -> Pod:
    name = str(owner["metadata"].get("name", ""))
    kind = OWNED_THROUGH.get(str(owner["kind"]), str(owner["kind"]))
    metadata = template["metadata"].copy()
    metadata.setdefault("generateName", f"{name}-")
    metadata["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
    if "namespace" in owner["metadata"]:
        metadata["namespace"] = str(owner["metadata"]["namespace"])
    if kind == "Job":
        metadata["labels"] = {"batch.kubernetes.io/job-name": name, **metadata.get("labels", {})}
    return {**template, "metadata": metadata}
