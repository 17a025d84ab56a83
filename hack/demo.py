"""The whole product on a local control plane: `make demo`."""

from collections import Counter

import click

from hack.api import Api
from hack.control_plane import ControlPlane
from hack.install import Install
from hack.samples import sample_pod
from hack.scenes import Stage, plain_nodes
from webhook.cli.output import print_diff
from webhook.kube import Json
from webhook.names import ENABLED_LABEL
from webhook.reports.explain import diff

NODES, JOBS = 6, 24


def main() -> None:
    click.echo("Starting etcd, kube-apiserver and kube-scheduler on loopback...")
    with ControlPlane() as plane:
        plane.start_scheduler()
        click.echo("Installing the chart, and running its webhook and its scheduler...")
        Install(plane).up()
        plane.api.add_namespace("ci", {ENABLED_LABEL: "true"})
        plane.api.add_namespace("elsewhere")
        _show_change(plane.api, "A GitLab job in an opted-in namespace", "gitlab-job-v18", "ci")
        _show_change(plane.api, "A notebook there", "jupyterhub-singleuser", "ci")
        _show_change(plane.api, "The same job in another namespace", "gitlab-job-v18", "elsewhere")

        stage = Stage(plane.api, "jobs")
        _draw(spread=_run_jobs(stage, opted_in=False), packed=_run_jobs(stage, opted_in=True))


def _show_change(api: Api, title: str, sample: str, namespace: str) -> None:
    def placement(pod: Json) -> Json:
        metadata = {key: pod["metadata"].get(key) for key in ("labels", "annotations")}
        # The API server names the token's volume afresh for each pod.
        random = ("volumes", "containers", "initContainers")
        return {
            "metadata": metadata,
            "spec": {k: v for k, v in pod["spec"].items() if k not in random},
        }

    pod = sample_pod(sample)
    without_us = api.create_pod("elsewhere", pod, dry_run=True)
    response = api.request(
        "POST",
        f"/api/v1/namespaces/{namespace}/pods",
        json=pod | {"metadata": pod["metadata"] | {"namespace": namespace}},
    )
    click.secho(f"\n{title}", bold=True)
    print_diff(diff(placement(without_us), placement(response.json())) or [" no change"])
    if warning := response.headers.get("Warning"):
        click.secho("Warning: " + warning.split('"')[1], fg="yellow")
    api.delete(f"/api/v1/namespaces/{namespace}/pods")


def _run_jobs(stage: Stage, opted_in: bool) -> Counter[str]:
    stage.api.label_namespace(stage.namespace, {ENABLED_LABEL: "true" if opted_in else None})
    stage.add_nodes(plain_nodes(NODES))
    placed = stage.run(stage.job() for _ in range(JOBS))
    stage.clear()
    return placed


def _draw(spread: Counter[str], packed: Counter[str]) -> None:
    def column(title: str, placed: Counter[str]) -> list[str]:
        counts = sorted((placed[node] for node in plain_nodes(NODES)), reverse=True)
        bars = [f"[{'#' * count:.<16}] {count or 'empty':>5}" for count in counts]
        return [title, *bars, f"{counts.count(0)} of {NODES} nodes can be removed"]

    click.secho(f"\nThe same {JOBS} jobs on {NODES} nodes\n", bold=True)
    left, right = column("Without the label", spread), column(f"With {ENABLED_LABEL}=true", packed)
    for without, with_label in zip(left, right, strict=True):
        click.echo(f"{without:<34}{with_label}")


if __name__ == "__main__":
    main()
