"""The text form of `jobpack nodes`."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from webhook.cli.layout import console, indented, short_age, table, text
from webhook.cli.output import plural
from webhook.reports.blockers import ADVICE
from webhook.reports.nodes import NodeRow, Survey, Use

_NAMED = 3  # Pods named for each node.
_HOURS_A_MONTH = 730
_RIGHT = ("CORES", "GiB", "PODS", "AGE", "COST/H")
# What a narrow terminal goes without, in this order.
_SPARE = (("CORES", "GiB"), ("AGE",), ("PODS",))


class View:
    def __init__(self, labels: list[str], priced: bool, all_pods: bool) -> None:
        self._labels, self._priced, self._named = labels, priced, None if all_pods else _NAMED
        self.screen = console()

    def parts(self, survey: Survey) -> Iterator[RenderableType]:
        """The totals come first: --watch cuts off what the screen cannot hold."""
        if not survey.nodes:
            yield "No nodes found."
            return
        yield from (text(line) for line in self._totals(survey))
        yield from ("", self._nodes(survey.nodes), "")
        yield from self._blockers(survey.nodes)

    def _totals(self, survey: Survey) -> Iterator[str]:
        totals = survey.totals
        cpu, memory = totals.milli_cpu, totals.memory_bytes
        pending = f", and {totals.pending_pods:,} pending" if totals.pending_pods else ""
        yield (
            f"{plural(totals.nodes, 'node')}, {plural(totals.pods.requested, 'pod')}{pending}. "
            f"Packed, the running pods would need {plural(totals.nodes_if_packed, 'node')}."
        )
        yield (
            f"Requested: {_cores(cpu)} cores ({_percent(cpu)}), "
            f"{_gibibytes(memory)} GiB ({_percent(memory)})."
        )
        if (cost := totals.cost_per_hour) is not None:
            yield f"Cost: {cost:,.2f} an hour, {cost * _HOURS_A_MONTH:,.0f} a month."
        unpriced = [
            row.instance_type or "no type" for row in survey.nodes if row.cost_per_hour is None
        ]
        if self._priced and unpriced:
            types = ", ".join(sorted(set(unpriced)))
            yield f"No price for {plural(len(unpriced), 'node')}: {types}."

    def _nodes(self, rows: list[NodeRow]) -> Table:
        columns = {
            "NODE": [row.name for row in rows],
            "CPU": [_percent(row.milli_cpu).rjust(4) for row in rows],
            "CORES": [_cores(row.milli_cpu) for row in rows],
            "MEMORY": [_percent(row.memory_bytes).rjust(4) for row in rows],
            "GiB": [_gibibytes(row.memory_bytes) for row in rows],
            "PODS": [str(row.pods.requested) for row in rows],
            "AGE": [short_age(row.age_seconds) for row in rows],
            "KEPT BY": [_kept_by(row) for row in rows],
        }
        if any(row.status != "Ready" for row in rows):
            columns["STATUS"] = [row.status for row in rows]
        if self._priced:
            costs = (row.cost_per_hour for row in rows)
            columns["COST/H"] = ["-" if cost is None else f"{cost:,.3f}" for cost in costs]
        for key in self._labels:
            short = key.rpartition("/")[2].upper()
            columns[key if short in columns else short] = [row.labels.get(key, "-") for row in rows]

        def bar_width() -> int:
            used = sum(max(map(len, [name, *cells])) + 2 for name, cells in columns.items())
            return (self.screen.width - used) // 2

        for names in _SPARE:
            if bar_width() < 8:
                columns = {name: cells for name, cells in columns.items() if name not in names}
        width = min(20, max(4, bar_width()))
        result = table(*columns, right=_RIGHT)
        for column, name in zip(result.columns, columns, strict=True):
            column.no_wrap = name in ("CPU", "MEMORY", "KEPT BY", "STATUS", *_RIGHT)
        for index, row in enumerate(rows):
            cells = {name: text(cells[index]) for name, cells in columns.items()}
            cells["CPU"] = self._bar(row.milli_cpu, width) + cells["CPU"]
            cells["MEMORY"] = self._bar(row.memory_bytes, width) + cells["MEMORY"]
            result.add_row(*cells.values())
        return result

    def _bar(self, use: Use, width: int) -> Text:
        full, free = "#." if self.screen.options.ascii_only else "█░"
        filled = min(width, max(bool(use.requested), round(use.share * width)))
        # Full is good here. Below half, Cluster Autoscaler would remove the node if it could.
        colour = "green" if use.share >= 0.5 else "yellow"
        return Text.assemble((full * filled, colour), (free * (width - filled), "dim"), " ")

    def _blockers(self, rows: list[NodeRow]) -> Iterator[RenderableType]:
        kept = [row for row in rows if row.blockers or row.pinned]
        if kept:
            yield text("What keeps each node up", "bold")
        for row in kept:
            yield text(row.name + (": node annotation" if row.pinned else ""))
            for blocker in row.blockers[: self._named]:
                line = text(
                    f"{blocker.namespace}/{blocker.pod}  {short_age(blocker.age_seconds)}  "
                )
                yield indented(line + text(", ".join(blocker.reasons), "yellow"))
            if self._named and len(row.blockers) > self._named:
                yield indented(
                    text(f"and {len(row.blockers) - self._named} more (--all-pods)", "dim")
                )

        present = {reason for row in kept for pod in row.blockers for reason in pod.reasons}
        present |= {"node annotation" for row in kept if row.pinned}
        advice = table("", "", show_header=False)
        for reason in (reason for reason in ADVICE if reason in present):
            advice.add_row(text(reason, "yellow"), ADVICE[reason])
        if len(kept) < len(rows):
            advice.add_row(
                "nothing",
                "No pod blocks it. If it stays, check the pool's minimum, the autoscaler's "
                "utilisation threshold, and that its pods fit elsewhere.",
            )
        yield from [""] * bool(kept)
        yield from (text("Next", "bold"), indented(advice))


def _kept_by(row: NodeRow) -> str:
    if row.blockers:
        return plural(len(row.blockers), "pod")
    return "annotation" if row.pinned else "nothing"


def _percent(use: Use) -> str:
    # Rounded down, as kubectl does.
    return f"{100 * use.requested // use.allocatable}%" if use.allocatable else "-"


def _trimmed(number: float, places: int) -> str:
    return f"{number:,.{places}f}".rstrip("0").rstrip(".")


def _cores(use: Use) -> str:
    return f"{_trimmed(use.requested / 1000, 3)}/{_trimmed(use.allocatable / 1000, 3)}"


def _gibibytes(use: Use) -> str:
    return f"{_trimmed(use.requested / 2**30, 1)}/{_trimmed(use.allocatable / 2**30, 1)}"
