"""A table's time in seconds, from numbers with a unit, dates, times of day or durations."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np

from falsify.core.arrays import Array
from falsify.readers.log import SECONDS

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
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|(?P<day>\d\d)-(?P<month>[A-Z][a-z]{2})-(?P<year>\d{4})")
"""ISO's, or MATLAB's 01-Mar-2025."""
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_CLOCK = re.compile(r"(?:(\d+) days? )?(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")
"""A time of day, or a duration as pandas writes it."""
_MATLAB_DURATION = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?) sec")


def is_written_out(cell: str) -> bool:
    return bool(_DATE.match(cell)) or not np.isnan(_seconds(cell))


def from_text(cells: list[str]) -> Array:
    """Seconds from the first. NaN for a cell that is not of its kind."""
    if not _DATE.match(cells[0]):
        return np.round(np.array(list(map(_seconds, cells))) - _seconds(cells[0]), _DECIMALS)
    with suppress(ValueError, TypeError):
        dates = list(map(datetime.fromisoformat, cells))
        return np.array([(date - dates[0]).total_seconds() for date in dates])
    return np.array([_since(cells[0], cell) for cell in cells])


def from_numbers(counts: Array, factor: float | None) -> tuple[Array, bool]:
    """Also whether the unit is known. `factor` is that of a stated one. Unix time counts from the first stamp."""
    for candidate in [factor] if factor else [1.0, 1e-3, 1e-6, 1e-9]:
        if UNIX_TIME[0] <= counts[0] * candidate <= UNIX_TIME[1]:
            return np.round((counts - counts[0]) * candidate, _UNIX_DECIMALS), True
    return counts if factor in (None, 1.0) else np.round(counts * factor, _DECIMALS), bool(factor)


def _since(first: str, cell: str) -> float:
    try:
        return (_date(cell) - _date(first)).total_seconds()
    except (ValueError, TypeError):  # TypeError if only one has a time zone
        return np.nan


def _date(cell: str) -> datetime:
    if (parts := _DATE.match(cell)) and parts["month"]:
        cell = f"{parts['year']}-{_MONTHS.index(parts['month']) + 1:02}-{parts['day']}{cell[parts.end() :]}"
    return datetime.fromisoformat(cell.replace("/", "-"))


def _seconds(cell: str) -> float:
    if parts := _CLOCK.fullmatch(cell):
        days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in parts.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return float(parts[1]) if (parts := _MATLAB_DURATION.fullmatch(cell)) else np.nan
