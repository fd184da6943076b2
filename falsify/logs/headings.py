"""Which of a table's columns holds the time, and which each signal."""

from collections.abc import Mapping
from typing import NamedTuple

from falsify.core.errors import InputError
from falsify.logs.log import listed
from falsify.logs.stamps import UNITS
from falsify.readers.headings import WITH_UNIT, matching
from falsify.readers.table import Column, plain_heading, quoted

TIMES = ("time", r"(sim|simulation|elapsed)_?time|(time_?)?stamp|date_?time|elapsed|seconds|tout", "t")
"""The headings of a time column, from the likeliest."""


class Places(NamedTuple):
    time: int
    unit: str
    """Of the time, as its heading has it."""
    signals: dict[str, int]
    missing: dict[str, str]


def columns_for(sources: Mapping[str, str]) -> dict[str, Column]:
    """What a header is recognised by. `sources` has the column or topic of each signal, and may have the time's."""
    columns = {name: Column.headed(source, {}) for name, source in sources.items()}
    columns |= {f"/{name}": Column.headed(name, {}) for name in sources if sources[name].startswith("/")}
    return {"time": Column("|".join(TIMES), UNITS)} | columns


def place(header: list[str], sources: Mapping[str, str]) -> Places:
    signals, missing = {}, {}
    for name, source in sources.items():
        # A mapping to a topic is for bags, which may lie beside tables.
        found = matching(header, source, sources.values())
        found = found or (matching(header, name, sources.values()) if source.startswith("/") else [])
        if len(found) == 1:
            signals[name] = found[0]
        elif found:
            missing[name] = _ambiguous(header, found, name)
        else:
            missing[name] = (
                f"There is no column {quoted(source)}, only: {listed(header)}. Name one with signals.{name}=HEADING."
            )
    if "time" in missing:
        raise InputError(missing["time"])
    time = signals.pop("time") if "time" in signals else _time(header)
    return Places(time, _time_unit(header[time]), signals, missing)


def _time(header: list[str]) -> int:
    for pattern in TIMES:
        column = Column(pattern, UNITS)
        found = [index for index, heading in enumerate(header) if column.unit_in(heading) is not None]
        if pattern == "t":  # Beside it, T is a temperature.
            found = [index for index in found if header[index].startswith("t")] or found
        if len(found) > 1:
            raise InputError(_ambiguous(header, found, "time"))
        if found:
            return found[0]
    raise InputError(f"There is no time column among: {listed(header)}. Name it with signals.time=HEADING.")


def unit_of(heading: str) -> str:
    """The one in brackets, in lower case and with `_` for any punctuation."""
    parts = WITH_UNIT.fullmatch(heading)
    return plain_heading(heading[parts.end(1) :]) if parts else ""


def _time_unit(heading: str) -> str:
    ending = plain_heading(heading).rpartition("_")[2]
    return unit_of(heading) or (ending if ending in UNITS else "")


def _ambiguous(header: list[str], found: list[int], name: str) -> str:
    first, second = (quoted(header[index]) for index in found[:2])
    return f"Both {first} and {second} could be {name}. Rename one, or choose with signals.{name}=HEADING."
