"""The text form of `jobpack nodes`."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from webhook.cli.layout import console, indented, listing, short_age, table, text
from webhook.cli.output import plural
from webhook.reports.blockers import ADVICE
from webhook.reports.nodes import NodeRow, Survey, Use

_NAMED = 3  # Pods named for each node.
_HOURS_A_MONTH = 730
_UNBLOCKED = (
    "No pod blocks it. Check the pool's minimum, the utilisation threshold, and room elsewhere."
)
_RIGHT = ("CORES", "GiB", "PODS", "AGE", "COST/H")
# The columns that a table goes without, and the narrowest bars that it may then have.
_LAYOUTS = (((), 8), (("CORES", "GiB"), 6), (("CORES", "GiB", "AGE", "PODS"), 4))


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

    def _columns(self, rows: list[NodeRow]) -> dict[str, list[str]]:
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
            columns[f"label {key}" if short in columns else short] = [
                row.labels.get(key, "-") for row in rows
            ]
        return columns

    def _nodes(self, rows: list[NodeRow]) -> RenderableType:
        """A table with as many columns as fit beside two bars, or else a few lines a node."""
        whole = self._columns(rows)
        for spare, least in _LAYOUTS:
            columns = {name: cells for name, cells in whole.items() if name not in spare}
            used = sum(max(map(len, [name, *cells])) + 2 for name, cells in columns.items())
            if (width := (self.screen.width - used) // 2) >= least:
                result = table(*columns, right=_RIGHT)
                for cells in self._cells(rows, columns, min(20, width)):
                    result.add_row(*cells.values())
                return result
        lines: list[RenderableType] = []
        for cells in self._cells(rows, whole, min(20, max(4, self.screen.width - 32))):
            lines.append(cells.pop("NODE"))
            for name, amounts in (("CPU", "CORES"), ("MEMORY", "GiB")):
                bar = Text.assemble(name.ljust(7), cells.pop(name), "  ", cells.pop(amounts))
                lines.append(indented(bar + text(" GiB" * (amounts == "GiB"))))
            rest = ", ".join(f"{name.lower()} {cell}" for name, cell in cells.items())
            lines.append(indented(text(rest)))
        return Group(*lines)

    def _cells(
        self, rows: list[NodeRow], columns: dict[str, list[str]], bar_width: int
    ) -> Iterator[dict[str, Text]]:
        for index, row in enumerate(rows):
            cells = {name: text(column[index]) for name, column in columns.items()}
            cells["CPU"] = self._bar(row.milli_cpu, bar_width) + cells["CPU"]
            cells["MEMORY"] = self._bar(row.memory_bytes, bar_width) + cells["MEMORY"]
            yield cells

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
            named = [
                (f"{b.namespace}/{b.pod}", f"{short_age(b.age_seconds):>4}  {', '.join(b.reasons)}")
                for b in row.blockers[: self._named]
            ]
            yield listing(self.screen, named, 2, "yellow")
            if self._named and len(row.blockers) > self._named:
                yield indented(
                    text(f"and {len(row.blockers) - self._named} more (--all-pods)", "dim")
                )

        present = {reason for row in kept for pod in row.blockers for reason in pod.reasons}
        present |= {"node annotation" for row in kept if row.pinned}
        advice = [(reason, words) for reason, words in ADVICE.items() if reason in present]
        advice += [("nothing", _UNBLOCKED)] * (len(kept) < len(rows))
        yield from [""] * bool(kept)
        yield from (text("Next", "bold"), listing(self.screen, advice, 2))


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
