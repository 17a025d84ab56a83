"""Whether a pod's own constraints let it onto a node. Room is another matter."""

from webhook.kube import Json, node_affinity
from webhook.kube.tolerations import tolerates


def misfit(spec: Json, node: Json) -> str | None:
    """What a scheduler would hold against the node, or None if the pod may run there."""
    selector, terms = spec.get("nodeSelector", {}), node_affinity.required_terms(spec)
    if (selector or terms) and not node_affinity.allows_node(selector, terms, node):
        return f"the node's labels do not meet {node_affinity.describe(selector, terms)}"
    for taint in node["spec"].get("taints", ()):
        if taint["effect"] != "PreferNoSchedule" and not any(
            tolerates(toleration, taint) for toleration in spec.get("tolerations", ())
        ):
            pair = "=".join(filter(None, [taint["key"], taint.get("value")]))
            return f"the pod does not tolerate the taint {pair}:{taint['effect']}"
    return None
