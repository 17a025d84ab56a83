"""Whether a pod's own constraints let it onto a node. Room is another matter."""

from webhook.kube import node_affinity
from webhook.kube.objects import Node, PodSpec, Taint
from webhook.kube.tolerations import tolerates


def barring_taints(spec: PodSpec, node: Node) -> list[Taint]:
    """The node's taints that keep the pod off it."""
    return [
        taint
        for taint in node.get("spec", {}).get("taints", ())
        if taint["effect"] != "PreferNoSchedule"
        and not any(tolerates(toleration, taint) for toleration in spec.get("tolerations", ()))
    ]


def misfit(spec: PodSpec, node: Node) -> str | None:
    """What a scheduler would hold against the node, or None if the pod may run there."""
    selector, terms = spec.get("nodeSelector", {}), node_affinity.required_terms(spec)
    if (selector or terms) and not node_affinity.allows_node(selector, terms, node):
        return f"the node's labels do not meet {node_affinity.describe(selector, terms)}"
    if taints := barring_taints(spec, node):
        pair = "=".join(filter(None, [taints[0]["key"], taints[0].get("value")]))
        return f"the pod does not tolerate the taint {pair}:{taints[0]['effect']}"
    return None
