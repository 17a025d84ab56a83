"""Reads a CSV history as a spreadsheet saves it."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from webhook.estimate import values
from webhook.estimate.model import (
    MAX_ROWS,
    NEVER_STARTED,
    NOT_FINISHED,
    CannotEstimate,
    Row,
    TooLarge,
    Unusable,
)
from webhook.estimate.values import DAY_AND_MONTH, Ambiguous

MAX_CSV_MIB = 256
# Start, started_at, Duration (min), memory_gib, CPU request.
_HEADING = re.compile(
    r"(?:job )?(?:(?P<start>start(?:ed)?)|(?P<end>end(?:ed)?|finish(?:ed)?|completed)"
    r"|(?P<duration>duration)|(?P<cpu>v?cpus?|cores)|(?P<memory>mem(?:ory)?|ram))"
    r"(?: ?(?:at|date|time|timestamp|requests?|utc))*"
    r"(?: (?P<unit>m?s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hours?|(?:milli)?cores|[kmg]i?b?|bytes))?"
)
_BLANK = {"", "-", "null", "none", "n/a", "na", "#n/a", "nan", "<none>"}
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_DIGITS = re.compile(r"[\d.,' \u2019]+")
_ZONE_NAME = re.compile(r":\d\d(?:\.\d+)?(?: [AP]M)? (UTC|[A-Z]{2,4}T)\b(?![+-])")
_TITLE_LINES = 50

Columns = dict[str, tuple[int, str]]  # A column's position, and the unit in its heading.
Cells = dict[str, str]


class _Table(NamedTuple):
    delimiter: str
    header: list[str]
    columns: Columns
    heading_lines: int


def read_csv(chunks: Iterable[bytes]) -> Iterator[Row | Unusable]:
    data = _whole(chunks)
    table = _find_header(data)
    if next(itertools.islice(_body(data, table), MAX_ROWS, None), None):
        raise TooLarge(f"{MAX_ROWS:,} jobs")
    rows = list(_rows(data, table))
    decimal = _decimal_mark(rows) or ("." if table.delimiter == "," else "")
    parse_time = partial(values.parse_time, day_first=_day_first(rows))
    parsers: dict[str, Callable[[str], float]] = {
        "start": parse_time,
        "end": parse_time,
        "duration": values.parse_duration,
        "cpu": values.parse_cpu,
        "memory": values.parse_memory,
    }
    _refuse_serial_dates(rows)
    _refuse_mixed_zones(rows)
    for name, cells in rows:
        found = {}
        try:
            for column, cell in cells.items():
                found[column] = parsers[column](_plain(cell, decimal, table.columns[column][1]))
        except Ambiguous as error:
            raise CannotEstimate(f"{name}: {error}") from None
        except (ValueError, OverflowError):
            yield Unusable(f"{name} ({cell[:40]!r})", f"unreadable {column}")
        else:
            yield _row(name, found)


def _whole(chunks: Iterable[bytes]) -> bytes:
    held = io.BytesIO()
    for chunk in chunks:
        held.write(chunk)
        if held.tell() > MAX_CSV_MIB * 2**20:
            raise TooLarge(f"{MAX_CSV_MIB} MiB of CSV")
    return held.getvalue()


def _row(name: str, found: dict[str, float]) -> Row | Unusable:
    if "start" not in found:
        return Unusable(name, NEVER_STARTED)
    if "duration" not in found and "end" not in found:
        return Unusable(name, NOT_FINISHED)
    duration = found["duration"] if "duration" in found else found["end"] - found["start"]
    return Row(
        name, found["start"], duration, int(found.get("cpu", 0)), int(found.get("memory", 0))
    )


def _records(data: bytes, delimiter: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="replace")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for record in reader:
            yield line, record
            line = reader.line_num + 1
    except csv.Error as error:
        raise CannotEstimate(f"line {line} is not CSV; check its quotes ({error})") from None


def _columns(record: list[str]) -> Columns:
    """The columns that a record names, if it is a header."""
    columns: Columns = {}
    for position, heading in enumerate(record):
        if match := _HEADING.fullmatch(" ".join(re.findall("[a-z]+", heading.lower()))):
            column, *unit = (name for name, text in match.groupdict().items() if text)
            if column in columns:
                raise CannotEstimate(f"two columns give the {column}; keep one")
            columns[column] = position, match["unit"] if unit and match["unit"] != "bytes" else ""
    return columns if "start" in columns and columns.keys() & {"duration", "end"} else {}


def _find_header(data: bytes) -> _Table:
    for delimiter in ",;\t|":
        top = list(itertools.islice(_records(data[: 2**16], delimiter), _TITLE_LINES))
        for (line, header), (next_line, below) in itertools.pairwise([*top, (0, [])]):
            if columns := _columns(header):
                # Units may have a row of their own, under the headings.
                joined = [" ".join(pair) for pair in zip(header, below, strict=False)]
                with_units = {} if re.search(r"\d", "".join(below)) else _columns(joined)
                if with_units != columns and with_units.keys() == columns.keys():
                    return _Table(delimiter, header, with_units, next_line)
                return _Table(delimiter, header, columns, line)
    raise CannotEstimate(
        "found neither JSON nor a CSV header with a start column and a duration or end column; "
        "the file must be UTF-8 text"
    )


def _body(data: bytes, table: _Table) -> Iterator[tuple[int, list[str]]]:
    # Strictly, or a quote that is never closed would swallow the rows after it.
    for line, record in _records(data, table.delimiter, strict=True):
        if line > table.heading_lines and record != table.header and "".join(record).strip():
            yield line, record


def _rows(data: bytes, table: _Table) -> Iterator[tuple[str, Cells]]:
    delimiter, header, columns, _ = table
    for line, record in _body(data, table):
        if any(record[len(header) :]):
            raise CannotEstimate(
                f"line {line} has more cells than the header; quote any that hold a {delimiter!r}"
            )
        cells = {c: _tidy(record[i]) for c, (i, _) in columns.items() if i < len(record)}
        yield f"line {line}", {c: cell for c, cell in cells.items() if cell.lower() not in _BLANK}


def _tidy(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).split())


def _decimal_mark(rows: list[tuple[str, Cells]]) -> str:
    """The mark in the first number that can be read only one way, as 1,5 can and 1,500 cannot."""
    for _, cells in rows:
        for cell in cells.values():
            marks = re.findall("[.,]", cell) if _DIGITS.fullmatch(cell) else []
            if marks and not _GROUPED.fullmatch(cell) and not DAY_AND_MONTH.match(cell):
                return str(marks[-1] if marks.count(marks[-1]) == 1 else ".,".strip(marks[-1]))
    return ""


def _plain(cell: str, decimal: str, unit: str) -> str:
    """A number with a decimal point, no digit grouping, and its heading's unit."""
    if cell.isdigit():
        return cell + unit
    if not _DIGITS.fullmatch(cell) or DAY_AND_MONTH.match(cell):
        return re.sub(r"^(\d+),(\d\d?)(?= ?[A-Za-z])", r"\1.\2", cell)
    if not decimal and _GROUPED.fullmatch(cell):
        raise Ambiguous(f"{cell!r} could be thousands or a fraction; save it with no grouping")
    whole, _, fraction = cell.partition(decimal or ".")
    if not re.fullmatch(r"\d*|\d{1,3}(\D\d{2,3})*\D\d{3}", whole):
        raise Ambiguous(f"{cell!r} does not use the decimal mark of the other numbers")
    return re.sub(r"\D", "", whole) + f".{fraction or 0}{unit}"


def _day_first(rows: list[tuple[str, Cells]]) -> bool:
    dates = {
        match.groups(): f"{name}: {match[0]!r}"
        for name, cells in reversed(rows)
        for column in ("end", "start")
        if (match := DAY_AND_MONTH.match(cells.get(column, "")))
    }
    day_first = any(int(first) > 12 or mark == "." for first, mark, _, _ in dates)
    month_first = any(int(second) > 12 for _, _, second, _ in dates)
    if len(dates) > 1 and day_first == month_first:
        raise CannotEstimate(
            f"{dates.popitem()[1]} could have the day or the month first; "
            "format the dates as yyyy-mm-dd hh:mm:ss"
        )
    return day_first


def _refuse_serial_dates(rows: list[tuple[str, Cells]]) -> None:
    """A spreadsheet keeps a date as days since 1900, which would pass for seconds."""
    starts = [cells["start"] for _, cells in rows if "start" in cells]
    if all(re.fullmatch(r"4\d{4}([.,]\d+)?", start) for start in starts) and any(
        len(start) > len("45000.000") for start in starts
    ):
        raise CannotEstimate(
            f"start {starts[0]!r} looks like a spreadsheet's day number; "
            "format the dates as yyyy-mm-dd hh:mm:ss"
        )


def _refuse_mixed_zones(rows: list[tuple[str, Cells]]) -> None:
    """A name such as CST means several zones, so times compare only if they share one."""
    times = (cells.get(column, "") for _, cells in rows for column in ("start", "end"))
    names = {match[1] for time in times if (match := _ZONE_NAME.search(time))}
    if len(names) > 1 and names != {"UTC", "GMT"}:
        raise CannotEstimate(
            f"the times are in several named zones ({', '.join(sorted(names))}); "
            "give them in one zone, or with offsets such as +02:00"
        )
