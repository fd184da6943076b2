"""One log as it was read, whatever its format: each signal with time stamps of its own."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from falsify.core.arrays import Array

_MOST_LISTED = 30


class Series(NamedTuple):
    time: Array
    """In seconds. It never goes back."""
    values: Array
    unknown: Array
    """For each sample, whether it has no usable value."""
    source: str
    """The column, or the topic and field."""
    fault: str = ""
    """What is wrong with the first unknown sample."""


class Log(NamedTuple):
    signals: Mapping[str, Series]
    missing: Mapping[str, str]
    """For each signal that was asked for in vain, why."""
    start: float
    end: float
    damage: str = ""
    """Why the log is not whole. What it holds is sound."""
    lead_in: float = 0.0
    """How long its recorder may take to pick up a signal [s]."""
    has_unit: bool = True
    """Whether its time is known to be in seconds, and not just taken to be."""


def listed(names: Iterable[str]) -> str:
    """For a message that says what a log does hold."""
    shown = [name[:80] for name in names if name]
    return ", ".join(shown[:_MOST_LISTED]) + (", ..." if len(shown) > _MOST_LISTED else "") or "none"
