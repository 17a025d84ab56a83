"""How the cluster reports are laid out: fitted to a terminal, and never wrapped in a pipe."""

from dataclasses import asdict
from typing import Any

from pydantic.alias_generators import to_camel
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.table import Column, Table
from rich.text import Text

from webhook.cli.output import printable


def console() -> Console:
    # A line that is piped stays whole, for grep.
    width = None if Console().is_terminal else 10_000
    return Console(width=width, markup=False, highlight=False, emoji=False)


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style, overflow="fold")


def table(*headers: str, right: tuple[str, ...] = (), show_header: bool = True) -> Table:
    columns = (
        Column(text(header), justify="right" if header in right else "left", overflow="fold")
        for header in headers
    )
    return Table(*columns, box=None, pad_edge=False, header_style="dim", show_header=show_header)


def indented(content: RenderableType, by: int = 2) -> Padding:
    return Padding(content, (0, 0, 0, by), expand=False)


def show(screen: Console, *parts: RenderableType) -> None:
    """Prints without the spaces that pad a table's last column."""
    for part in parts:
        for line in screen.render_lines(part, pad=False):
            while line and not line[-1].text.strip():
                line.pop()
            line[-1:] = [Segment(last.text.rstrip(), last.style) for last in line[-1:]]
            screen.print(Segments([*line, Segment.line()]), end="")


def short_age(seconds: int) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"


def as_json(record: Any) -> Any:
    """A dataclass, with its fields' names spelt as Kubernetes would."""
    return asdict(record, dict_factory=lambda fields: {to_camel(k): v for k, v in fields})
