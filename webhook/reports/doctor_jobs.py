"""The doctor's checks of the cluster's pods, namespaces and nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from webhook.kube import Json, node_affinity, selectors
from webhook.names import ENABLED_LABEL
from webhook.reports.facts import Cluster, age, full_name
from webhook.reports.findings import Finding
from webhook.rules.model import Rule, Rules, Subject

_UNSEEN_SECONDS = 30
# Without a rule that names them, these say nothing: most namespaces run a CronJob or two.
_NOT_JOB_SYSTEMS = {"gitlab-runner-manager", "jupyterhub-core", "job"}


def findings(cluster: Cluster, rules: Rules | None) -> Iterator[Finding]:
    unfinished = [pod for pod in cluster.pods if pod["status"].get("phase") != "Failed"]
    jobs = list(_jobs(cluster, unfinished, rules or ()))
    if cluster.install.mutating:  # Without it, labels are not what needs mending.
        yield _namespaces(cluster, jobs)
    if rules is not None:
        yield _pools(cluster, rules)
    yield from _unseen(cluster, unfinished) or [
        Finding("unscheduled", "ok", f"No pod has gone {_UNSEEN_SECONDS} s without a scheduler.")
    ]
    yield _requests(jobs)
    yield _out_of_room(cluster)


def _jobs(cluster: Cluster, pods: list[Json], rules: Rules) -> Iterator[tuple[Json, Subject]]:
    """The pods of a job system or a rule, but for those that are kept from jobpack on purpose."""
    for pod in pods:
        namespace = pod["metadata"]["namespace"]
        labels = cluster.labels_of(namespace)
        ours = namespace in ("kube-system", cluster.install.namespace)
        if ours or labels.get(ENABLED_LABEL) == "false":
            continue
        subject, decision = Subject(pod, namespace, labels), cluster.judge(pod, rules)
        is_job = decision.rules or subject.workloads - _NOT_JOB_SYSTEMS
        if is_job and subject.role == "job" and decision.outcome != "skipped":
            yield pod, subject


def _namespaces(cluster: Cluster, jobs: list[tuple[Json, Subject]]) -> Finding:
    outside = Counter(job.namespace for _, job in jobs if job.namespace not in cluster.opted_in)
    if not outside:
        return Finding("opt-in", "ok", "No namespace with job pods needs a label.")
    return Finding(
        "opt-in",
        "advice",
        "These namespaces run job pods, but have not opted in.",
        f"kubectl label namespace NAME {ENABLED_LABEL}=true (or =false, to hear no more of it)",
        [f"{name} (job pods: {count})" for name, count in outside.most_common()],
    )


def _pools(cluster: Cluster, rules: Rules) -> Finding:
    nodes = list(cluster.nodes.values())
    empty = [
        f"{rule.name} requires {_lacking(rule, nodes)}"
        for rule in rules
        if (rule.node_selector or rule.node_terms)
        and not any(
            node_affinity.allows_node(rule.node_selector, rule.node_terms, n) for n in nodes
        )
    ]
    if not empty:
        return Finding("pools", "ok", "No rule requires labels that no node has.")
    return Finding(
        "pools",
        "advice",
        "No node has the labels that these rules require.",
        "That is fine if the pool is scaled to zero. If not, jobs will wait: correct the labels.",
        empty,
    )


def _lacking(rule: Rule, nodes: list[Json]) -> str:
    """The labels that no node has at all; or, if each is somewhere, the whole combination."""
    wanted = selectors.from_labels(rule.node_selector)
    if len(rule.node_terms) == 1:
        wanted += selectors.from_expressions(rule.node_terms[0].get("matchExpressions", ()))
    labels = [node["metadata"].get("labels", {}) for node in nodes]
    nowhere = [str(r) for r in wanted if not any(r.allows(own.get(r.key)) for own in labels)]
    return ", ".join(nowhere) or node_affinity.describe(rule.node_selector, rule.node_terms)


def _unseen(cluster: Cluster, pods: list[Json]) -> list[Finding]:
    """A scheduler that finds no room says so in a condition, as does a scheduling gate."""
    by_scheduler = defaultdict(list)
    for pod in pods:
        seen = any(c["type"] == "PodScheduled" for c in pod["status"].get("conditions", ()))
        gone = "nodeName" in pod["spec"] or "deletionTimestamp" in pod["metadata"]
        if not seen and not gone and age(pod, cluster.now) >= _UNSEEN_SECONDS:
            by_scheduler[pod["spec"]["schedulerName"]].append(full_name(pod))
    return [
        Finding(
            "unscheduled",
            "problem",
            f"These pods name the scheduler {scheduler}, which has not looked at them for "
            f"{_UNSEEN_SECONDS} s or more. No autoscaler adds a node for them.",
            "Start that scheduler, or correct its name and restart the jobs: a pod keeps its own.",
            names,
        )
        for scheduler, names in by_scheduler.items()
    ]


def _requests(jobs: list[tuple[Json, Subject]]) -> Finding:
    names = [full_name(pod) for pod, job in jobs if job.resources.isdisjoint({"cpu", "memory"})]
    if not names:
        return Finding("requests", "ok", "No job is without requests.")
    return Finding(
        "requests",
        "advice",
        "These jobs request no CPU or memory, so they cannot be packed.",
        "Set requests at the source (GitLab: cpu_request, memory_request), "
        "or give their rule defaultRequests.",
        names,
    )


def _out_of_room(cluster: Cluster) -> Finding:
    failed = [
        f"{full_name(pod)} ({reason} on {pod['spec'].get('nodeName', 'no node')})"
        for pod in cluster.pods
        if (reason := pod["status"].get("reason")) in ("OutOfcpu", "OutOfmemory")
    ]
    if not failed:
        return Finding("out-of-room", "ok", "No pod has failed with OutOfcpu or OutOfmemory.")
    return Finding(
        "out-of-room",
        "problem",
        "A kubelet had no room for these pods. Two schedulers may have raced for it.",
        "Give jobs a tainted pool of their own, so that one scheduler fills it. "
        "Delete the failed pods to clear this.",
        failed,
    )
