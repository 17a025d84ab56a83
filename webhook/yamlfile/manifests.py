"""The pods that a manifest describes: pods, lists, and anything with a pod template."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import yaml

from webhook.kube import Json
from webhook.kube.pod_shapes import check_shapes
from webhook.yamlfile.bounds import MAX_DEPTH, Unreadable, check_bounds

MAX_BYTES = 16 * 2**20


class _Loader(yaml.CSafeLoader):
    """Leaves dates as text, as kubectl does."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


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
    """YAML or JSON as JSON values, without the empty keys. Raises ValueError."""
    if len(data) > MAX_BYTES:
        raise ValueError("is larger than the limit of 16 MiB")
    try:
        with suppress(ValueError):  # Not all JSON is YAML: an emoji written as two escapes is not.
            return [_without_nulls(msgspec.json.decode(data))]
        check_bounds(data)
        return [_without_nulls(d) for d in yaml.load_all(data, _Loader) if d is not None]
    except yaml.YAMLError as error:
        problem = Unreadable.because(error, data)
    except Unreadable as error:
        problem = error
    except LookupError:  # PyYAML's way of refusing `!!bool maybe`.
        problem = Unreadable(1, "has a value that does not fit its !! tag")
    except RecursionError:
        problem = Unreadable(1, "is nested too deeply")
    raise ValueError(f"line {problem.line}: {problem}")


def _without_nulls(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise Unreadable(1, f"is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        return {str(k): _without_nulls(v, depth + 1) for k, v in value.items() if v is not None}
    if isinstance(value, list):
        return [_without_nulls(item, depth + 1) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def pods_in(documents: list[Any]) -> list[Json]:
    """Each pod as its controller would create it. Raises ValueError if there is none."""
    pods = [pod for document in documents for pod in _pods(document, {})]
    if not pods:
        raise ValueError("holds no pod and no pod template")
    return pods


def _pods(value: Any, owner: Json) -> Iterator[Json]:
    if isinstance(value, list):
        for item in value:
            yield from _pods(item, owner)
    elif isinstance(value, dict):
        spec = value.get("spec")
        # A reference to a pod, as in ownerReferences, has its kind too.
        is_pod = value.get("kind") == "Pod" and ("spec" in value or "metadata" in value)
        if is_pod or (isinstance(spec, dict) and "containers" in spec):
            yield _as_pod(value, owner)
            return
        if "kind" in value and "items" not in value and isinstance(value.get("metadata"), dict):
            owner = owner or value
        for item in value.values():
            yield from _pods(item, owner)


def _as_pod(template: Json, owner: Json) -> Json:
    pod: Json = {"apiVersion": "v1", "kind": "Pod", "metadata": {}, **template}
    check_shapes(pod)
    if not owner:
        return pod
    name = str(owner["metadata"].get("name", ""))
    metadata = {"generateName": f"{name}-", **pod["metadata"]}
    if "namespace" in owner["metadata"]:
        metadata["namespace"] = str(owner["metadata"]["namespace"])
    if owner["kind"] == "DaemonSet":
        metadata["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name}]
    if owner["kind"] in ("Job", "CronJob"):
        metadata["labels"] = {"batch.kubernetes.io/job-name": name, **metadata.get("labels", {})}
    return {**pod, "metadata": metadata}
