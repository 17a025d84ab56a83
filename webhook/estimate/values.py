"""Durations, sizes and dates as people type them. Each parser raises ValueError for nonsense."""

import math
import re
from datetime import UTC, datetime
from functools import lru_cache

from dateutil import parser

from webhook.estimate.model import CannotEstimate
from webhook.kube.quantity import parse_quantity

NUMBER = re.compile(r"[+-]?(\d{1,20}\.?\d*|\.\d+)([eE][+-]?\d\d?)?")
DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b")
_SECONDS = {
    **dict.fromkeys(["ms", "milliseconds"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}
_PART = re.compile(r"(\d{1,20}(?:\.\d+)?) *([a-z]+) *")
_CLOCK = re.compile(r"(?<=\d):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?")
_NO_DATE = datetime(1, 1, 1)


class Ambiguous(CannotEstimate):
    """A value with two readings. Its whole column is in doubt, so leaving out the row is no use."""


def timestamp(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def parse_duration(text: str) -> float:
    """90, 1m30s, 1.5 min or 0:01:30."""
    if NUMBER.fullmatch(text):
        return float(text)
    if clock := re.fullmatch(r"(\d{1,9}):(\d\d)(:\d\d(?:\.\d+)?)?", text):
        if not clock[3]:
            raise Ambiguous(f"{text!r} could be minutes or hours; write it as h:mm:ss")
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3][1:])
    parts = _PART.findall(text.lower())
    if not parts or _PART.sub("", text.lower()) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{text!r} is not a duration such as 90s or 10m")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)


def parse_time(text: str, day_first: bool) -> float:
    """Seconds from any origin, or a date and time. A time with no offset is taken as UTC."""
    if NUMBER.fullmatch(text):
        # As seconds, 10^11 is past the year 5000: these are milliseconds since 1970.
        return float(text) / 1000 if float(text) > 1e11 else float(text)
    if _PART.fullmatch(text):
        return parse_duration(text)
    clock = _CLOCK.search(text)
    if not clock and not re.search(r"\dT\d", text):
        raise ValueError(f"{text!r} has no time of day")
    try:
        return timestamp(datetime.fromisoformat(text))
    except ValueError:
        if not clock:
            raise
    # dateutil is some 100 times slower, so it reads each hour only once.
    hour = f"{text[: clock.start()]}:00{text[clock.end() :]}"
    seconds = 60 * int(clock[1]) + float((clock[2] or "0").replace(",", "."))
    return _parse_hour(hour, day_first) + seconds


@lru_cache(2**15)
def _parse_hour(text: str, day_first: bool) -> float:
    day_first = day_first and bool(DAY_AND_MONTH.match(text))
    # dateutil reads GMT+2 as POSIX does: two hours west. Browsers and people mean east.
    text = re.sub(r"(GMT|UTC)(?=[+-]\d)", "", text)
    moment = parser.parse(text, default=_NO_DATE, dayfirst=day_first, tzinfos=_offset)
    if moment.year == _NO_DATE.year:
        raise ValueError(f"{text!r} has no date")
    return timestamp(moment)


def _offset(name: str | None, offset: int | None) -> int:
    return offset or 0  # A name such as CST means several zones; only differences matter here.


@lru_cache(1024)
def parse_cpu(text: str) -> int:
    """Millicores, from 2 or 500m."""
    amount = parse_quantity(re.sub(r" |(v?cpu|(illi)?core)s?$", "", text.lower()))
    if amount < 0:
        raise ValueError(f"{text!r} is negative")
    return math.ceil(1000 * amount)


@lru_cache(1024)
def parse_memory(text: str) -> int:
    """Bytes, from 4Gi, 4 GiB, 4GB or a number of bytes."""
    spelt = text.replace(" ", "").upper().removesuffix("B").replace("I", "i")
    try:
        amount = parse_quantity(re.sub("K$", "k", spelt))
    except ValueError:
        raise ValueError(f"{text!r} is not an amount of memory such as 4Gi") from None
    if amount < 0:
        raise ValueError(f"{text!r} is negative")
    if 0 < amount < 2**20 and NUMBER.fullmatch(text):
        raise Ambiguous(f"memory {text!r} needs a unit, such as {text}Gi or {text}Mi")
    return math.ceil(amount)
