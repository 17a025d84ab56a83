"""The webhook's speed and memory, beside OPA making the same patch: `make bench`."""

import json
import os
import re
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from hack.bench import rivals
from hack.bench.load import SERVER_CORE, Load
from hack.control_plane import ControlPlane
from hack.install import Install, Replica
from hack.process import wait_for
from hack.samples import sample_review
from webhook.cluster import paths
from webhook.kube import Json
from webhook.names import ENABLED_LABEL, NAME
from webhook.rules.builtin import SHIPPED_RULES

REVIEWS = ("gitlab-job-v18", "gitlab-job-large")
ROUNDS, SECONDS = 7, 3


@contextmanager
def on_the_server_core() -> Iterator[None]:
    """What starts in here inherits the one core, and sizes its thread pools for it."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {SERVER_CORE})
    yield
    os.sched_setaffinity(0, before)


def pod_of(name: str, namespace: str) -> Json:
    pod: Json = sample_review(name)["request"]["object"]
    metadata = {key: pod["metadata"][key] for key in ("labels", "annotations")}
    return pod | {"metadata": {"generateName": "job-", "namespace": namespace, **metadata}}


def check_same_patch(plane: ControlPlane) -> None:
    def results(name: str) -> set[str]:
        pods = (plane.api.create_pod(n, pod_of(name, n), True) for n in ("ours", "opa", "policy"))
        kept = ([p["metadata"]["labels"], p["metadata"]["annotations"], p["spec"]] for p in pods)
        return {json.dumps(each, sort_keys=True) for each in kept}

    wait_for(lambda: all(len(results(name)) == 1 for name in REVIEWS), "all to make the same pod")


def rate(load: Load, url: str) -> float:
    result = load.run(url, SECONDS)
    if result.lost:
        raise RuntimeError(f"{url} lost {result.lost} reviews")
    return result.per_second


def report_ratio(title: str, rounds: list[tuple[float, float]]) -> None:
    ratios = [first / second for first, second in rounds]
    first, second = map(median, zip(*rounds, strict=True))
    times = f"{median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"{title}: {first:,.0f} against {second:,.0f} a second, {times}")


def create_latency(plane: ControlPlane, name: str) -> None:
    times: dict[str, list[float]] = {"none": [], "ours": [], "opa": [], "policy": []}
    bodies = {namespace: json.dumps(pod_of(name, namespace)) for namespace in times}
    headers = {"Content-Type": "application/json"}
    for _ in range(500):
        for namespace, body in bodies.items():
            started = time.perf_counter()
            plane.api.request(
                "POST", f"/api/v1/namespaces/{namespace}/pods", data=body, headers=headers
            )
            times[namespace].append((time.perf_counter() - started) * 1000)
    base = median(times.pop("none"))
    added = ", ".join(f"{who} {median(each) - base:+.2f}" for who, each in times.items())
    print(f"{name}, median ms to create a pod: {base:.2f} with no webhook, {added}")


def many_rules() -> str:
    """200 rules, all for this very workload, so that none is ruled out cheaply. Two match."""
    criteria: list[Json] = []
    for n in range(50):
        criteria += [
            {"namespaces": [f"team-{n}", f"team-{n}-*"]},
            {"podSelector": {"matchLabels": {"project.runner.gitlab.com/id": str(n)}}},
            {"annotations": {"job.runner.gitlab.com/ref": f"release-{n}/*"}},
            {"namespaceSelector": {"matchLabels": {"team": str(n)}}},
        ]
    criteria[70], criteria[170] = {}, {"namespaces": ["gitlab-*"]}
    presets = {70: ["binpack"], 170: ["no-evict"]}
    rules = [
        {
            "name": f"rule-{n}",
            "match": {"workloads": ["gitlab-runner"], **match},
            "presets": presets.get(n, ["binpack", "spot-gke"]),
        }
        for n, match in enumerate(criteria)
    ]
    return json.dumps({"apiVersion": "jobpack.io/v1alpha1", "kind": "Rules", "rules": rules})


def pss_mib(replica: Replica) -> float:
    pid = replica.process.popen.pid
    pids = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    rollups = "".join(Path(f"/proc/{each}/smaps_rollup").read_text() for each in pids)
    return sum(map(int, re.findall(r"^Pss: +(\d+)", rollups, re.MULTILINE))) / 1024


def memory(replica: Replica, load: Load, url: str) -> None:
    readings, pods = [f"{pss_mib(replica):.1f} at rest"], 0
    for target in range(50_000, 200_001, 50_000):
        while pods < target:
            pods += load.run(url, SECONDS).reviews
        readings.append(f"{pss_mib(replica):.1f} after {pods:,} pods")
    print(f"MiB (PSS) with 1,000 namespaces: {', '.join(readings)}")


def idle_connections(replica: Replica, load: Load, url: str) -> None:
    context = ssl._create_unverified_context()
    with ExitStack() as idle:
        for _ in range(500):
            idle.enter_context(context.wrap_socket(socket.create_connection(replica.address)))
        result = load.run(url, 10)
        print(
            f"With 500 idle TLS connections: {result.lost} of {result.reviews:,} reviews lost, "
            f"{pss_mib(replica):.1f} MiB"
        )


def main() -> None:
    with ControlPlane(flags=rivals.POLICY_FLAGS) as plane:
        for namespace in ("none", "gitlab-runner", *(f"team-{n}" for n in range(1000))):
            plane.api.add_namespace(namespace, {"team": namespace, "cost-centre": "engineering"})
        plane.api.add_namespace("ours", {ENABLED_LABEL: "true"})
        install = Install(plane)
        install.helm("install")
        install.start_scheduler().wait_until(lambda: plane.api.get(paths.leases(NAME))["items"])
        with on_the_server_core():
            started = time.perf_counter()
            replica = install.start_webhook()
        wait_for(replica.is_ready, "the webhook")
        print(f"Ready {time.perf_counter() - started:.2f} s after starting")
        with on_the_server_core():
            opa = "https://{}:{}/?timeout=2s".format(*rivals.start_opa(plane))
        ours = "https://{}:{}/mutate?timeout=2s".format(*replica.address)
        rivals.add_policy(plane)
        check_same_patch(plane)

        loads = {name: Load(name, plane.directory) for name in REVIEWS}
        ordinary = loads[REVIEWS[0]]
        memory(replica, ordinary, ours)
        for name, load in loads.items():
            rounds = [(rate(load, ours), rate(load, opa)) for _ in range(ROUNDS)]
            report_ratio(f"{name}, jobpack against OPA", rounds)

        def rate_with(rules: str) -> float:
            install.set_rules(rules)
            return rate(ordinary, ours)

        rounds = [(rate_with(many_rules()), rate_with(SHIPPED_RULES)) for _ in range(ROUNDS)]
        report_ratio("200 rules against the shipped rules", rounds)
        idle_connections(replica, ordinary, ours)
        for name in REVIEWS:
            create_latency(plane, name)


if __name__ == "__main__":
    main()
