"""Resource quantities such as 500m, 2Gi and 1e3."""

import re
from decimal import Decimal
from functools import lru_cache

_SUFFIXES = {
    **{suffix: Decimal(1000) ** n for n, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Decimal(1024) ** n for n, letter in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30}))(?:([eE][+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE]))?",
    re.ASCII,
)


@lru_cache(maxsize=1024, typed=True)  # Pods ask for the same few amounts.
def parse_quantity(quantity: str | int | float) -> Decimal:
    """The amount in base units (cores, bytes). Raises ValueError for what is no quantity."""
    match = _QUANTITY.fullmatch(str(quantity))
    if not match:
        raise ValueError(f"{quantity!r} is not a quantity such as 500m, 2 or 4Gi")
    number, exponent, suffix = match.groups("")
    return Decimal(number + exponent) * _SUFFIXES[suffix]


def format_quantity(resource: str, amount: Decimal) -> str:
    """Exactly that amount, in the largest unit that leaves a whole number."""
    for suffix in ("", "m") if resource == "cpu" else ("Gi", "Mi", "G", "M"):
        if amount % _SUFFIXES[suffix] == 0:
            return f"{int(amount / _SUFFIXES[suffix])}{suffix}"
    return f"{amount.normalize():f}"
