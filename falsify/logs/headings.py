"""Which of a table's columns holds the time, and which each signal."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from falsify.core.errors import InputError
from falsify.logs.log import listed
from falsify.logs.stamps import UNITS
from falsify.readers.table import Column, plain_heading, quoted

TIMES = ("time", r"(sim|simulation|elapsed)_?time|(time_?)?stamp|date_?time|elapsed|seconds|tout", "t")
"""The headings of a time column, from the likeliest."""
_WITH_UNIT = re.compile(r"(.+?)\s*[\[(](?!\d+[\])])[^\[\]]*[\])]")  # In `obs[2]`, the 2 is no unit.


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
        found = _matching(header, source, sources.values())
        found = found or (_matching(header, name, sources.values()) if source.startswith("/") else [])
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


def _matching(header: list[str], wanted: str, taken: Collection[str]) -> list[int]:
    """The very heading, or else one that differs by case and punctuation, or else by a unit too."""
    if wanted in header:
        return [index for index, heading in enumerate(header) if heading == wanted]
    free = {index: heading for index, heading in enumerate(header) if heading not in taken}
    bare = {index: parts[1] for index, heading in free.items() if (parts := _WITH_UNIT.fullmatch(heading))}
    for headings in (free, bare):
        if found := [index for index, heading in headings.items() if _loose(heading) == _loose(wanted)]:
            return found
    return []


def _loose(heading: str) -> str:
    """Other marks are kept, since x' and |x| are not x."""
    return re.sub(r"(?<=\w)[\s._-]+(?=\w)", "_", heading.casefold()).replace(" ", "")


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
    parts = _WITH_UNIT.fullmatch(heading)
    return plain_heading(heading[parts.end(1) :]) if parts else ""


def _time_unit(heading: str) -> str:
    ending = plain_heading(heading).rpartition("_")[2]
    return unit_of(heading) or (ending if ending in UNITS else "")


def _ambiguous(header: list[str], found: list[int], name: str) -> str:
    first, second = (quoted(header[index]) for index in found[:2])
    return f"Both {first} and {second} could be {name}. Rename one, or choose with signals.{name}=HEADING."
