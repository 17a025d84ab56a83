"""jobpack explain"""

from typing import TYPE_CHECKING

import click

from webhook.cli.inputs import read_pods, read_rules
from webhook.cli.output import CouldNotRun, print_diff, print_json, printable

if TYPE_CHECKING:
    from webhook.reports.explain import Explanation


def _label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise ValueError(f"{text!r} is not KEY=VALUE")
    return key, value


@click.command()
@click.argument("file", metavar="POD")
@click.option("--rules", "rules_file", metavar="FILE", help="Instead of the shipped rules.")
@click.option("-n", "--namespace", help="Instead of the pod's own.")
@click.option(
    "--namespace-label",
    "labels",
    type=_label,
    multiple=True,
    metavar="KEY=VALUE",
    help="For rules with a namespaceSelector. With none, the labels are unknown.",
)
@click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json", "yaml", "patch"]),
    default="text",
    help="json and yaml print the resulting pod, and patch the JSON Patch.",
)
def explain(
    file: str,
    rules_file: str | None,
    namespace: str | None,
    labels: tuple[tuple[str, str], ...],
    output: str,
) -> None:
    """Show what the rules would do to a pod, and why.

    POD is a path, or - for standard input. It holds pods, lists, or anything with a pod template.
    """
    from webhook.reports import explain as report
    from webhook.yamlfile.manifests import to_yaml

    rules = read_rules(rules_file)
    try:
        results = [
            report.explain(p, rules, namespace, dict(labels) or None) for p in read_pods(file)
        ]
    except ValueError as error:
        raise CouldNotRun(f"{file}: {error}") from None
    if output == "text":
        for index, result in enumerate(results):
            click.echo("\n" if index else "", nl=False)
            _print(result)
        return

    for warning in (warning for result in results for warning in result.decision.warnings):
        click.echo(f"Warning: {warning}", err=True)
    pods, patches = [r.after for r in results], [r.decision.patch for r in results]
    resulting = pods[0] if len(pods) == 1 else {"apiVersion": "v1", "kind": "List", "items": pods}
    if output == "patch":
        print_json(patches[0] if len(patches) == 1 else patches)
    elif output == "json":
        print_json(resulting)
    else:
        click.echo(to_yaml(resulting), nl=False)


def _print(result: "Explanation") -> None:
    from webhook.kube.pod import pod_name
    from webhook.rules.model import LABELS_UNKNOWN

    decision = result.decision
    click.secho(printable(f"{result.namespace}/{pod_name(result.before)}"), bold=True)
    if decision.outcome == "skipped":
        click.echo(f"  left alone: {decision.reason}")
        if "nodeName" in result.before["spec"]:
            click.echo("  For a running pod, take out its nodeName, or use jobpack drift.")
        return
    for rule, miss in result.misses.items():
        miss = f"{miss}; give them with --namespace-label" if miss == LABELS_UNKNOWN else miss
        verdict = f"no match: {miss}" if miss else "matches (audit)" if rule.audit else "matches"
        click.secho(printable(f"  rule {rule.name}: {verdict}"), dim=bool(miss))
    if decision.reason:
        click.secho(printable(f"  note: {decision.reason}"), fg="yellow")
    for warning in decision.warnings:
        if not warning.endswith(LABELS_UNKNOWN):  # The rule's own line has said so.
            click.secho(f"  warning: {warning}", fg="yellow")
    click.echo("" if decision.patch else "  no change")
    print_diff(result.diff())
