"""What a toleration tolerates."""

from webhook.kube.objects import Taint, Toleration

# The API server gives these to every pod that has none of its own for the taint.
API_SERVER_DEFAULTS: list[Toleration] = [
    {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
]


def tolerates(toleration: Toleration, taint: Taint | Toleration) -> bool:
    if toleration.get("effect") not in (None, "", taint.get("effect")):
        return False
    if toleration.get("key") not in (None, "", taint.get("key")):
        return False
    operator = toleration.get("operator") or "Equal"
    same_value = toleration.get("value", "") == taint.get("value", "")
    return operator == "Exists" or (operator == "Equal" and same_value)


def covers(toleration: Toleration, other: Toleration) -> bool:
    """Whether the first tolerates every taint that the other does, for however long."""
    if other.get("operator") == "Exists" and toleration.get("operator") != "Exists":
        return False
    return tolerates(toleration, other)
