"""A table's time in seconds, from numbers with a unit, ISO dates or times of day."""

import re
from datetime import datetime

import numpy as np

from falsify.core.arrays import Array
from falsify.readers.log import SECONDS
from falsify.readers.table import as_numbers

UNITS = {
    **SECONDS,
    **dict.fromkeys(("secs", "second"), 1.0),
    **dict.fromkeys(("msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s", "usec", "microseconds"), 1e-6),
    **dict.fromkeys(("nsec", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "minutes"), 60.0),
    **dict.fromkeys(("h", "hours"), 3600.0),
}
UNIX_TIME = (1e9, 4e9)
"""Seconds since 1970, from 2001 to 2096. The range is so narrow that a stamp in it gives its unit away."""
_UNIX_DECIMALS = 6  # A double holds no more of such a stamp.
_DECIMALS = 9  # Converting a unit must not leave 0.30000000000000004.
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d[T ]", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")


def is_written_out(cell: str) -> bool:
    return bool(_DATE.match(cell) or _TIME_OF_DAY.fullmatch(cell))


def from_cells(cells: list[str], decimal: str, factor: float | None) -> Array:
    """NaN for a cell that is not of the first one's kind. Dates and times of day count from the first."""
    if not is_written_out(cells[0]):
        return from_numbers(as_numbers(cells, decimal), factor)
    seconds = np.array([_since(cells[0], cell) for cell in cells])
    return np.round(seconds, _DECIMALS)


def from_numbers(counts: Array, factor: float | None) -> Array:
    """`factor` is that of the unit, if one is known. Unix time counts from the first stamp."""
    for candidate in [factor] if factor else [1.0, 1e-3, 1e-6, 1e-9]:
        if UNIX_TIME[0] <= counts[0] * candidate <= UNIX_TIME[1]:
            return np.round((counts - counts[0]) * candidate, _UNIX_DECIMALS)
    return counts if factor in (None, 1.0) else np.round(counts * factor, _DECIMALS)


def _since(first: str, cell: str) -> float:
    if _DATE.match(first):
        try:
            then, now = (datetime.fromisoformat(text.replace("/", "-")) for text in (first, cell))
            return (now - then).total_seconds()
        except (ValueError, TypeError):  # TypeError if only one has a time zone
            return np.nan
    return _of_day(cell) - _of_day(first)


def _of_day(cell: str) -> float:
    if not (parts := _TIME_OF_DAY.fullmatch(cell)):
        return np.nan
    return 3600 * float(parts[1] or 0) + 60 * float(parts[2]) + float(parts[3].replace(",", "."))
