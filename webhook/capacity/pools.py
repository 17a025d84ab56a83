"""Which pool a node belongs to."""

from collections.abc import Mapping

KARPENTER_LABELS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
# The first of these that a node has names its pool.
POOL_LABELS = (
    *KARPENTER_LABELS,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
    "pool",
)


def pool_of(labels: Mapping[str, str]) -> str | None:
    for key in POOL_LABELS:
        if key in labels:
            return labels[key]
    return None
