"""Reads a CSV history as a spreadsheet saves it."""

import csv
import io
import itertools
import re
import sys
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial

from webhook.history import values
from webhook.history.headings import UNITS, check_columns, find_columns, recognise
from webhook.history.records import (
    MAX_ROWS,
    NEVER_STARTED,
    NOT_FINISHED,
    BadHistory,
    Column,
    History,
    Record,
    TooLarge,
    Unusable,
)

_TITLE_LINES = 50
_BLANK = {"", "-", "null", "none", "n/a", "na", "#n/a", "nan", "<none>"}
_ZONE_NAME = re.compile(r":\d\d(?:\.\d+)?(?: [AP]M)? (UTC|[A-Z]{2,4}T)\b(?![+-])")
_WRITE_ISO = "format the dates as yyyy-mm-dd hh:mm:ss"

Rows = Iterator[tuple[int, list[str]]]  # Each with its line number.
Cells = dict[str, list[str]]  # The known columns, by meaning.


def read_csv(data: bytes, need_durations: bool, mapping: dict[str, str]) -> History:
    delimiter, header, rows = _find_table(data, need_durations, mapping)
    found = find_columns(header, mapping)
    _check_headings([header], mapping)
    check_columns(list(found.values()))
    lines, cells = _known_cells(rows, header, found)
    columns = _with_time_units({column.meaning: column for column in found.values()}, cells)
    ignored = [text.strip() for at, text in enumerate(header) if at not in found and text.strip()]
    history = History(columns=list(columns.values()), ignored=ignored)

    jobs, ids = cells.pop("job", [""] * len(lines)), cells.pop("id", [""] * len(lines))
    decimal = values.decimal_mark(itertools.chain(*cells.values()))
    decimal = decimal or ("." if delimiter == "," else "")
    parsers = _parsers(lines, cells)
    last_id = None
    for index, line in enumerate(lines):
        where, amounts = f"line {line}", {}
        if ids[index].partition(".")[0] == last_id != ids[index]:  # Slurm's 501, then 501.batch.
            history.add(Unusable(where, "a step of the job above it"))
            continue
        last_id = ids[index]
        try:
            for meaning, column in cells.items():
                if cell := column[index]:
                    number = values.plain_number(cell, decimal, columns[meaning].unit)
                    amounts[meaning] = parsers[meaning](number)
        except BadHistory as error:
            raise BadHistory(f"{where}: {error}") from None
        except (ValueError, OverflowError):
            history.add(Unusable(f"{where} ({cell[:40]!r})", f"unreadable {meaning}"))
        else:
            history.add(_record(where, jobs[index], amounts, need_durations))
    return history


def _rows(data: bytes, delimiter: str, strict: bool) -> Rows:
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="replace")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadHistory(f"line {line} is not CSV; check its quotes ({error})") from None


def _find_table(
    data: bytes, need_durations: bool, mapping: dict[str, str]
) -> tuple[str, list[str], Rows]:
    """The delimiter, the header, and the rows below it."""
    seen: list[list[str]] = []
    for delimiter in ",;\t|":
        top = itertools.islice(_rows(data[: 2**16], delimiter, strict=False), _TITLE_LINES)
        for above, (_, header) in enumerate(top):
            seen.append(header)
            meanings = {column.meaning for column in find_columns(header, mapping).values()}
            needed = {"duration", "end"} if need_durations else meanings - {"start"}
            if "start" in meanings and meanings & needed:
                # Strictly, or a quote that is never closed would swallow the rows after it.
                rows = _rows(data, delimiter, strict=True)
                return delimiter, header, itertools.islice(rows, above + 1, None)
    if any(find_columns(row, {}) or find_columns(row, mapping) for row in seen):
        _check_headings(seen, mapping)
    raise BadHistory(
        "found neither JSON nor a CSV header with a start column"
        + (" and a duration or end column" if need_durations else "")
        + "; the file must be UTF-8 text, and --column start=HEADING names a column"
    )


def _check_headings(headers: list[list[str]], mapping: dict[str, str]) -> None:
    """Refuses a mapping to a heading that is in none of these rows."""
    for name, heading in mapping.items():
        found = (each for row in headers for each in find_columns(row, {name: heading}).values())
        if heading and all((each.meaning, each.unit) != recognise(name) for each in found):
            raise BadHistory(
                f"no column has the heading {heading!r}; --column takes NAME=HEADING, "
                "with the file's own heading last"
            )


def _known_cells(
    rows: Rows, header: list[str], columns: dict[int, Column]
) -> tuple[list[int], Cells]:
    lines: list[int] = []
    cells: Cells = {column.meaning: [] for column in columns.values()}
    numeric = [at for at, column in columns.items() if column.meaning not in ("job", "id")]
    for line, row in rows:
        if row == header:  # Files joined with cat repeat it.
            continue
        if any(row[len(header) :]):
            raise BadHistory(f"line {line} has more cells than the header; check its quotes")
        if len(lines) == MAX_ROWS:
            raise TooLarge(f"{MAX_ROWS:,} jobs")
        if not lines and any(_tidy(row, at).strip("()[]").lower() in UNITS for at in numeric):
            raise BadHistory(f"line {line} holds units; put each in its heading, as Duration (min)")
        lines.append(line)
        for at, column in columns.items():
            cells[column.meaning].append(_tidy(row, at))
    return lines, cells


def _tidy(row: list[str], at: int) -> str:
    cell = " ".join(unicodedata.normalize("NFKC", row[at]).split()) if at < len(row) else ""
    return "" if cell.lower() in _BLANK else cell


def _with_time_units(columns: dict[str, Column], cells: Cells) -> dict[str, Column]:
    """Settles what bare numbers mean in the columns of time, or refuses them."""
    starts = [start for start in cells["start"] if start]
    # A spreadsheet keeps a date as days since 1900, which would pass for seconds.
    days = not columns["start"].unit and all(re.fullmatch(r"4\d{4}([.,]\d+)?", s) for s in starts)
    if days and any(len(start) > len("45000.000") for start in starts):
        raise BadHistory(f"start {starts[0]!r} looks like a spreadsheet's day number; {_WRITE_ISO}")
    for meaning in columns.keys() & {"start", "end"}:
        if re.fullmatch(r"1\d{12}(\.\d+)?", next(filter(None, cells[meaning]), "")):
            columns[meaning] = columns[meaning]._replace(unit="ms")  # Since 1970.
    start_unit = columns["start"].unit
    for meaning in sorted(columns.keys() & {"duration", "end"}):
        bare = not columns[meaning].unit and any(map(values.NUMBER.fullmatch, cells[meaning]))
        if bare and start_unit and values.parse_seconds(f"1{start_unit}") != 1:
            heading = columns[meaning].heading
            raise BadHistory(
                f"the starts are in {start_unit}, so the {meaning} could be too; say which, with "
                f"--column '{meaning}_{start_unit}={heading}' or --column '{meaning}_s={heading}'"
            )
    return columns


def _parsers(lines: list[int], cells: Cells) -> dict[str, Callable[[str], float]]:
    dates: dict[tuple[str, ...], str] = {}  # Each with the place where it first stands.
    zones = set()
    for column in cells["start"], cells.get("end", []):
        for line, cell in zip(lines, column, strict=False):
            if date := values.DAY_AND_MONTH.match(cell):
                dates.setdefault(date.groups(), f"line {line}: {date[0]!r}")
            if zone := _ZONE_NAME.search(cell):
                zones.add(zone[1])
    if len(zones) > 1 and zones != {"UTC", "GMT"}:  # A name such as CST means several offsets.
        raise BadHistory(
            f"the times are in several named zones ({', '.join(sorted(zones))}); "
            "give them in one zone, or with offsets such as +02:00"
        )
    day_first = any(int(first) > 12 or mark == "." for first, mark, _, _ in dates)
    month_first = any(int(second) > 12 for _, _, second, _ in dates)
    if len(dates) > 1 and day_first == month_first:
        example = next(iter(dates.values()))
        raise BadHistory(f"{example} could have the day or the month first; {_WRITE_ISO}")
    return {
        **dict.fromkeys(["start", "end"], partial(values.parse_time, day_first=day_first)),
        "duration": values.parse_seconds,
        **dict.fromkeys(["cpu", "cpu_used"], values.parse_cpu),
        **dict.fromkeys(["memory", "memory_used"], values.parse_memory),
    }


def _record(
    where: str, job: str, amounts: dict[str, float], need_duration: bool
) -> Record | Unusable:
    start, end, duration = (amounts.pop(name, None) for name in ("start", "end", "duration"))
    if start is None:
        return Unusable(where, NEVER_STARTED)
    if duration is None and end is not None:
        duration = end - start
    if duration is None and need_duration:
        return Unusable(where, NOT_FINISHED)
    sizes = {name: int(amount) for name, amount in amounts.items()}
    requests = sizes.get("cpu", 0), sizes.get("memory", 0)
    used = sizes.get("cpu_used"), sizes.get("memory_used")
    return Record(where, start, duration, *requests, sys.intern(job), *used)
