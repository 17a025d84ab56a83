"""Merges a plan into a pod, as JSON Patch operations.

Only `add` is used, and only under a parent that exists: any other mistake in a patch makes the API
server reject the pod, whatever the webhook's failure policy. The pod itself is never changed.
"""

from collections.abc import Container

from webhook.kube import Json, node_affinity, tolerations
from webhook.kube.pod import stated_requests
from webhook.placement.constraints import narrow
from webhook.placement.meaning import affinity_identity, spread_identity
from webhook.placement.plan import Plan

Patch = list[Json]


def add(path: str, value: object) -> Json:
    return {"op": "add", "path": path, "value": value}


def merge_spec(spec: Json, plan: Plan) -> tuple[Patch, list[str]]:
    """The patch for all of the spec but its scheduler, and warnings for what was left out."""
    own_terms = node_affinity.required_terms(spec)
    nodes = narrow(spec.get("nodeSelector", {}), own_terms, plan.constraints, "the pod's own")
    terms = nodes.terms if nodes.terms != own_terms else None
    changed = {
        "tolerations": _tolerations(spec.get("tolerations", []), plan.tolerations),
        "affinity": _affinity(spec.get("affinity", {}), plan, terms),
        "topologySpreadConstraints": _spread(spec.get("topologySpreadConstraints", []), plan),
    }
    patch = [add(f"/spec/{field}", value) for field, value in changed.items() if value]
    patch += merge_map(spec, "/spec", "nodeSelector", nodes.selector)
    if requests := default_requests(spec, plan):
        path, resources = "/spec/containers/0/resources", spec["containers"][0].get("resources")
        if resources is None:
            patch.append(add(path, {"requests": requests}))
        else:
            patch += merge_map(resources, path, "requests", requests)
    return patch, nodes.warnings


def merge_map(
    parent: Json, path: str, field: str, wanted: dict[str, str], override: Container[str] = ()
) -> Patch:
    """Key by key. The pod's own value stands unless its key is in `override`."""
    own = parent.get(field)
    if not own:
        return [add(f"{path}/{field}", wanted)] if wanted else []
    return [
        add(f"{path}/{field}/{key.replace('~', '~0').replace('/', '~1')}", value)
        for key, value in wanted.items()
        if key not in own or (key in override and own[key] != value)
    ]


def default_requests(spec: Json, plan: Plan) -> dict[str, str]:
    """The requests that the first container gains."""
    if not plan.default_requests or not spec.get("containers"):
        return {}
    stated = {name for name, _ in stated_requests(spec)}
    if stated & {"cpu", "memory"}:
        return {}
    return {name: amount for name, amount in plan.default_requests.items() if name not in stated}


def _tolerations(own: list[Json], wanted: list[Json]) -> list[Json] | None:
    if not wanted:
        return None
    # Left in place, the API server's 300 s would go on deciding when the pod is evicted.
    kept = [
        toleration
        for toleration in own
        if toleration not in tolerations.API_SERVER_DEFAULTS
        or toleration in wanted
        or not any(tolerations.tolerates(other, toleration) for other in wanted)
    ]
    added = [t for t in wanted if not any(tolerations.covers(mine, t) for mine in kept)]
    return kept + added if added else None


def _affinity(own: Json, plan: Plan, node_terms: list[Json] | None) -> Json | None:
    changes: dict[str, Json] = {}
    if node_terms:
        required = own.get("nodeAffinity", {}).get(node_affinity.REQUIRED, {})
        changes["nodeAffinity"] = {
            node_affinity.REQUIRED: {**required, "nodeSelectorTerms": node_terms}
        }
    for (kind, when), wanted in plan.affinity.items():
        terms = own.get(kind, {}).get(when, [])
        present = set(map(affinity_identity, terms))
        if added := [term for identity, term in wanted.items() if identity not in present]:
            changes.setdefault(kind, {})[when] = terms + added
    if not changes:
        return None
    return own | {kind: own.get(kind, {}) | lists for kind, lists in changes.items()}


def _spread(own: list[Json], plan: Plan) -> list[Json] | None:
    present = set(map(spread_identity, own))
    added = [constraint for identity, constraint in plan.spread.items() if identity not in present]
    return own + added if added else None
