"""jobpack doctor"""

from collections import Counter
from typing import TYPE_CHECKING

import click

from webhook.cli.cluster import cluster_options, connected
from webhook.cli.output import output_option, plural, print_json

if TYPE_CHECKING:
    from webhook.reports.findings import Finding

_NAMED = 10  # Subjects named for each finding; JSON has them all.
_COLOURS = {"ok": "green", "advice": "yellow", "unchecked": "magenta", "problem": "bold red"}


@click.command()
@cluster_options
@output_option
def doctor(kubeconfig: str | None, context: str | None, output: str) -> None:
    """Check that jobpack is working, from the API server to the scheduler.

    It only reads, but for a dry-run pod. A problem exits 1, and advice exits 0.
    """
    from webhook.cli.layout import as_json
    from webhook.cluster.examination import examine
    from webhook.reports.doctor import diagnose, exit_status

    with connected(kubeconfig, context) as api:
        results = diagnose(examine(api))
    status = exit_status(results)
    if output == "json":
        findings = [as_json(result) for result in results if result.level != "ok"]
        passed = [{"check": r.check, "message": r.message} for r in results if r.level == "ok"]
        print_json({"healthy": status == 0, "findings": findings, "passed": passed})
    else:
        _print(results)
    raise SystemExit(status)


def _print(results: "list[Finding]") -> None:
    from rich.console import Group

    from webhook.cli.layout import console, indented, show, table, text

    screen = console()
    rows = table("", "", "", show_header=False)
    for result in results:
        subjects = list(result.subjects[:_NAMED])
        if more := len(result.subjects) - len(subjects):
            subjects.append(f"and {more:,} more (see -o json)")
        body = Group(
            text(result.message),
            *(indented(text(subject)) for subject in subjects),
            *([text(f"Next: {result.fix}", "bold")] if result.fix else []),
        )
        level = text(result.level, _COLOURS[result.level])
        if screen.width < 70:  # Two columns of headings would leave the words no room.
            show(screen, level + text(f" {result.check}"), indented(body))
        else:
            rows.add_row(level, result.check, body)
    levels = Counter(result.level for result in results)
    summary = [plural(levels["problem"], "problem") if levels["problem"] else "No problems"]
    summary += [f"{plural(levels['advice'], 'piece')} of advice"] * bool(levels["advice"])
    summary += [f"{plural(levels['unchecked'], 'check')} not made"] * bool(levels["unchecked"])
    show(screen, rows, "", ", ".join(summary) + ".")
