"""What blocks a node's removal, and how few nodes would do."""

from datetime import UTC, datetime, timedelta

import pytest

from webhook.reports.nodes import survey

NOW = datetime(2026, 1, 1, tzinfo=UTC)
HOUR_AGO = NOW - timedelta(hours=1)
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DISRUPT = "karpenter.sh/do-not-disrupt"
SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def node(name, cpu=4, labels=(), annotations=(), taints=(), **room):
    metadata = {"name": name, "labels": dict(labels), "annotations": dict(annotations)}
    return {
        "metadata": metadata | {"creationTimestamp": HOUR_AGO},
        "spec": {"taints": taints},
        "status": {"allocatable": {"cpu": cpu, "memory": "16Gi", "pods": 110, **room}},
    }


def pod(on="a", cpu=1, owner="Job", annotations=(), namespace="ci", requests=(), ports=(), **spec):
    metadata = {
        "name": "pod",
        "namespace": namespace,
        "labels": {"app": "x"},
        "annotations": dict(annotations),
        "ownerReferences": [{"kind": owner, "controller": True}] if owner else [],
        "creationTimestamp": HOUR_AGO,
    }
    container = {"resources": {"requests": {"cpu": cpu, **dict(requests)}}, "ports": ports}
    spec = {"nodeName": on, "containers": [container], **spec}
    return {"metadata": metadata, "spec": spec, "status": {"startTime": HOUR_AGO}}


def budget(allowed, selector, namespace="ci"):
    status = {"disruptionsAllowed": allowed}
    return {"metadata": {"namespace": namespace}, "spec": {"selector": selector}, "status": status}


def look(nodes, pods, budgets=()):
    return survey({n["metadata"]["name"]: n for n in nodes}, pods, list(budgets), {}, NOW)


def reasons(subject, budgets=(), labels=()):
    (row,) = look([node("a", labels=labels)], [subject], budgets).nodes
    return [reason for blocker in row.blockers for reason in blocker.reasons]


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (pod(), []),
        (pod(owner=None), ["no controller"]),
        (pod(owner="TaskRun"), ["unknown controller"]),
        (pod(owner="DaemonSet", volumes=SCRATCH), []),
        (pod(owner=None, annotations={"kubernetes.io/config.mirror": "x"}), []),
        (pod(owner=None, priority=-11), []),
        (pod(owner=None, priority=-10), ["no controller"]),
        (pod(annotations={SAFE: "false"}), ["not safe-to-evict"]),
        (pod(owner=None, volumes=SCRATCH, annotations={SAFE: "true"}), []),
        (pod(volumes=SCRATCH), ["local storage"]),
        (pod(volumes=SCRATCH, annotations={f"{SAFE}-local-volumes": "a,scratch"}), []),
        (pod(volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}]), []),
        (pod(namespace="kube-system"), ["kube-system"]),
        (pod(annotations={DISRUPT: "true"}), ["do-not-disrupt"]),
        (pod(annotations={DISRUPT: "1h30m"}), ["do-not-disrupt"]),
        (pod(annotations={DISRUPT: "30m"}), []),
        (pod(annotations={DISRUPT: "false"}), []),
    ],
)
def test_a_pod_blocks_its_node_as_the_autoscalers_judge(subject, expected):
    assert reasons(subject) == expected


def test_karpenter_protects_only_annotated_pods():
    pool = {"karpenter.sh/nodepool": "ci"}
    assert reasons(pod(owner=None, annotations={SAFE: "false"}), labels=pool) == []
    assert reasons(pod(annotations={DISRUPT: "true"}), labels=pool) == ["do-not-disrupt"]


def test_a_budget_blocks_only_its_own_pods_and_only_when_it_is_spent():
    ours = {"matchLabels": {"app": "x"}}
    assert reasons(pod(), [budget(0, ours)]) == ["disruption budget"]
    assert reasons(pod(), [budget(0, {})]) == ["disruption budget"]
    others = [budget(1, ours), budget(0, ours, "web"), budget(0, {"matchLabels": {"app": "y"}})]
    assert reasons(pod(), [*others, budget(0, None)]) == []
    assert reasons(pod(namespace="kube-system"), [budget(1, ours, "kube-system")]) == []


def test_a_node_can_be_kept_by_its_own_annotation():
    pinned = node("a", annotations={"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"})
    assert [row.pinned for row in look([pinned, node("b")], []).nodes] == [True, False]


THREE = [node(name) for name in "abc"]
REPELS = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {
                "topologyKey": "kubernetes.io/hostname",
                "labelSelector": {"matchLabels": {"app": "x"}},
            }
        ]
    }
}
GPU = {"nvidia.com/gpu": 1}
PACKINGS = {
    "no pods": (THREE, [], 0),
    "small pods share": (THREE, [pod(on) for on in "abc"], 1),
    "a pod is not split": (THREE, [pod(on, "2.5") for on in "abc"], 3),
    "large pods go first": (THREE, [pod("a"), pod("a"), pod("b", 3), pod("c", 3)], 2),
    "memory counts": (THREE, [pod(on, requests={"memory": "7Gi"}) for on in "abc"], 2),
    "pod slots count": ([node(n, pods=2) for n in "abc"], [pod(on, 0) for on in "abc"], 2),
    "GPUs count": ([node(n, **GPU) for n in "abc"], [pod(on, requests=GPU) for on in "ab"], 2),
    "daemons take room": (THREE, [pod(on, 2, o) for on in "abc" for o in ("Job", "DaemonSet")], 3),
    "daemons keep no node": (THREE, [pod(), *(pod(on, 1, "DaemonSet") for on in "abc")], 1),
    "anti-affinity counts": (THREE, [pod(on, affinity=REPELS) for on in "abc"], 3),
    "host ports count": (THREE, [pod(on, ports=[{"hostPort": 80}]) for on in "ab"], 2),
    "the largest node is used": ([*THREE, node("z", 12)], [pod(on, 4) for on in "abc"], 1),
    "pools stay apart": (
        [node(n, labels={"pool": n}) for n in "ab"],
        [pod(on, nodeSelector={"pool": on}) for on in "ab"],
        2,
    ),
    "a tainted node takes no others": (
        [*THREE, node("z", 12, taints=[{"key": "k", "effect": "NoSchedule"}])],
        [pod(on, 4) for on in "abc"],
        3,
    ),
    "never more than now": (THREE, [pod("a", 3), pod("a", 3)], 1),
}


@pytest.mark.parametrize(("nodes", "pods", "needed"), PACKINGS.values(), ids=PACKINGS)
def test_packing_honours_what_pods_need(nodes, pods, needed):
    assert look(nodes, pods).totals.nodes_if_packed == needed
