"""jobpack estimate"""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import click

from webhook.cli.output import CouldNotRun, output_option, plural, print_json, printable
from webhook.estimate.model import MAX_NODES, Assumptions, Size, Timeline
from webhook.history.records import BadHistory, History
from webhook.kube import Json

_NAMED = 5  # Rows named for each reason; JSON has them all.


def size(text: str) -> Size:
    from webhook.history.values import parse_cpu, parse_memory

    pairs = [part.partition("=") for part in text.split(",")]
    given = {key.strip().lower(): value.strip() for key, _, value in pairs}
    if len(pairs) != 2 or given.keys() != {"cpu", "memory"}:
        raise ValueError(f"{text!r} is not a size such as cpu=16,memory=64Gi")
    parsed = Size(parse_cpu(given["cpu"]), parse_memory(given["memory"]))
    if not all(parsed):
        raise ValueError("cpu and memory must be above 0")
    return parsed


def duration(text: str) -> float:
    from webhook.history.values import parse_seconds

    if not 0 <= (seconds := parse_seconds(text)) <= 7 * 86400:
        raise ValueError(f"{text!r} is not between 0 and 7 days")
    return seconds


def amount(text: str) -> float:
    if not re.fullmatch(r"\d{1,12}(\.\d*)?|\.\d+", text):
        raise ValueError(f"{text!r} is not a price such as 0.77")
    return float(text)


@click.command()
@click.argument("trace", type=click.File("rb"), required=False)
@click.option("--sample", is_flag=True, help="Use a synthetic week of CI jobs in place of TRACE.")
@click.option("--node", type=size, required=True, help="A node's room: cpu=16,memory=64Gi.")
@click.option("--job", type=size, default="cpu=2,memory=4Gi", help="Requests, if TRACE has none.")
@click.option("--boot", type=duration, default="90s", help="Time until a new node is ready.")
@click.option("--idle", type=duration, default="10m", help="Time until an empty node is removed.")
@click.option("--taint-after", type=duration, default="10s", help="Time until it is soft-tainted.")
@click.option("--min-nodes", type=click.IntRange(0, MAX_NODES), default=0, help="Pool's minimum.")
@click.option("--price", type=amount, help="Cost of one node for one hour, in any currency.")
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw nodes over time to a .png, .svg or .pdf file.",
)
@output_option
def estimate(
    trace: BinaryIO | None,
    sample: bool,
    price: float | None,
    plot: Path | None,
    output: str,
    **assumed: Any,
) -> None:
    """Estimate what packing would save, from a job history.

    TRACE is JSON from GitLab's or GitHub Actions' jobs API or from `kubectl get pods`, or CSV with
    start, duration or end, and optionally cpu and memory. A - reads standard input.
    """
    assumptions = Assumptions(**assumed)
    if sample == bool(trace):
        raise click.UsageError("Give either TRACE or --sample.")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise CouldNotRun("--plot takes a .png, .svg or .pdf file")
    if plot and not find_spec("matplotlib"):
        raise CouldNotRun("--plot needs matplotlib: install jobpack with its extra, jobpack[plot]")
    report, timelines = _compare(trace, assumptions, price)
    if output == "json":
        print_json(report)
    else:
        _print(report, assumptions)
    if plot:
        from webhook.estimate.plot import plot as draw

        try:
            draw(timelines, _subject(report), plot)
        except OSError as error:
            raise CouldNotRun(f"{plot}: {error.strerror}") from None


def _compare(
    trace: BinaryIO | None, assumptions: Assumptions, price: float | None
) -> tuple[Json, dict[str, Timeline]]:
    from rich.console import Console
    from rich.progress import Progress

    from webhook.estimate.jobs import leave_out_too_large
    from webhook.estimate.report import compare
    from webhook.history import sample
    from webhook.history.read import read_history

    source = Path(getattr(trace, "name", "<stdin>")).name if trace else sample.SOURCE
    console = Console(stderr=True)
    try:
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
            reading = bars.add_task("Reading", total=None)
            history = read_history(trace) if trace else History(list(sample.sample()))
            leave_out_too_large(history, [assumptions.node], assumptions.job)
            bars.remove_task(reading)
            report, timelines = compare(
                history.records,
                assumptions,
                price,
                lambda jobs, name: bars.track(jobs, description=name),
            )
            return {"source": source, **report, "leftOut": history.left_out}, timelines
    except BadHistory as error:
        raise CouldNotRun(f"{source}: {error}") from None


def _subject(report: Json) -> str:
    period = (
        f"{report['days']:,.1f} days" if report["days"] >= 2 else f"{report['days'] * 24:.1f} hours"
    )
    return f"{plural(report['jobs'], 'job')} over {period}, from {printable(report['source'])}"


def _print(report: Json, assumptions: Assumptions) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from webhook.estimate.report import LABELS

    columns = (Column(label, justify="right") for label in LABELS.values())
    table = Table("", *columns, box=None, pad_edge=False)
    for label, figures, form in [
        ("Node-hours", report["nodeHours"], "{:,.1f}"),
        ("Cost", report["cost"], "{:,.2f}"),
        ("Peak nodes", report["peakNodes"], "{:,}"),
        ("CPU utilisation", report["utilisationPercent"]["cpu"], "{:.0f}%"),
        ("Memory utilisation", report["utilisationPercent"]["memory"], "{:.0f}%"),
        ("Mean wait", report["meanWaitSeconds"], "{:,.1f} s"),
        ("Jobs that waited", report["jobsThatWaited"], "{:,}"),
    ]:
        if figures:
            table.add_row(label, *(form.format(figures[n]) if n in figures else "" for n in LABELS))
    click.echo(_subject(report) + "\n")
    Console().print(table)
    click.echo("\n".join(["", _verdict(report), "", *_assumed(report, assumptions)]))
    for reason, names in report["leftOut"].items():
        more = f" and {len(names) - _NAMED:,} more (see -o json)" if len(names) > _NAMED else ""
        named = printable(", ".join(names[:_NAMED]))
        click.echo(f"Left out {plural(len(names), 'row')}, {reason}: {named}{more}")


def _verdict(report: Json) -> str:
    saving, wait = report["saving"], report["meanWaitSeconds"]["added"]
    money = "" if saving["cost"] is None else f", worth {abs(saving['cost']):,.2f},"
    return (
        f"Packing {'saves' if saving['nodeHours'] >= 0 else 'costs an extra'} "
        f"{abs(saving['nodeHours']):,.1f} node-hours ({abs(saving['percent']):.1f}%){money} and "
        + (f"adds {wait:.1f} s to" if wait >= 0 else f"takes {-wait:.1f} s off")
        + " the mean wait."
    )


def _assumed(report: Json, assume: Assumptions) -> Iterator[str]:
    price = report["assumptions"]["pricePerNodeHour"]
    yield "Assumptions"
    yield f"  Nodes have {assume.node}" + ("." if price is None else f", at {price:g} an hour.")
    if unsized := report["jobsWithAssumedSize"]:
        yield f"  Missing requests ({plural(unsized, 'job')}) are {assume.job}."
    yield f"  A node boots in {assume.boot:g} s, billed. The pool's minimum is {assume.min_nodes}."
    taint, idle = assume.taint_after, assume.idle
    yield f"  An empty node is soft-tainted after {taint:g} s and removed after {idle:g} s."
    yield "  The floor boots nodes at once and moves running jobs, as no scheduler can."
