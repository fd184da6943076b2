"""Driving logs: NGSIM pairs and its native export, OpenACC, QUADRIS, and the user's own tables."""

import logging
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from falsify.cases.following.driving import AT_REST, Driving, Events, Track
from falsify.cases.following.readers import clock, headings
from falsify.cases.following.readers.headings import FOOT, GRAVITY, SPEED_UNITS, column_for, same_column
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers.files import data_files, given_by
from falsify.readers.table import Column, Table, read_table

MOST_SAMPLES = 20_000_000
GAINS = (1 / 1.5, 1.5)
"""How far a logged acceleration may be from the change of speed: less than a mile is from a kilometre."""
SHORTEST_CAR = 6
"""In feet. A file in the layout of NGSIM pairs that has a shorter one was converted."""
NO_COLUMN = "none"

_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none"}
_METADATA = re.compile(r"(specifications|_recordingmeta|_tracksmeta)$", re.IGNORECASE)
"""The tables that OpenACC and highD keep among their logs."""

log = logging.getLogger(__name__)


@given_by("prior.data")
def read_driving(
    path: Path, units: str | None = None, columns: Mapping[str, str | float | None] | None = None
) -> tuple[Driving, Events]:
    """From a file, or all below a folder. `units` and `columns` are the settings about the user's own logs."""
    given = {role: str(value) for role, value in (columns or {}).items() if value}
    files = data_files(path, (".csv", ".tsv"), "driving logs")
    files = [file for file in files if not _METADATA.search(file.stem)] or files
    tracks: list[Driving] = []
    events, public_units = [], []
    for file in files:
        table = read_table(file, _columns(given), lean=True)
        public_units.append(unit := _public_unit(table))
        if table.found.keys() >= headings.QUADRIS:
            events.append(_quadris(table))
        else:
            tracks += _tracks(table, unit or units, given, public=bool(unit))
        if sum(map(len, tracks)) > MOST_SAMPLES:
            raise InputError(f"{path} is over the limit of {MOST_SAMPLES:,} samples. Give a part of it.")
    if units and all(public_units) and units not in public_units:
        raise InputError(
            f"{files[0]} has a public format that is in {public_units[0]}, not in prior.units={units}. "
            f"Leave that out, or if you converted the file, end its speed's heading with [{units}]."
        )
    return Driving.join(tracks), Events.braking(events)


def _named(given: Mapping[str, str]) -> list[str]:
    """The roles for which the user named a column."""
    absent = [role for role in ("time", "accel") if given.get(role) == NO_COLUMN]
    return [role for role in headings.UNITS if role in given and role not in absent]


def _columns(given: Mapping[str, str]) -> dict[str, Column]:
    """The usual columns, and those that the user named, under the keys of their settings."""
    columns = dict(headings.COLUMNS)
    if given.get("accel") == NO_COLUMN:
        columns = {name: column for name, column in columns.items() if not name.endswith("accel")}
    for role in _named(given):
        columns[f"prior.columns.{role}"] = Column.headed(given[role], headings.UNITS[role])
    return columns


def _public_unit(table: Table) -> str | None:
    """The unit of speed, if the table has a public format."""
    found = table.found.keys()
    # OpenACC leaves out the columns of a car that gave no data, which may be the first.
    if found >= headings.QUADRIS or any(found >= {f"speed{n}", f"ivs{n}"} for n in headings.PLATOON):
        return "m/s"
    if found >= headings.NGSIM:
        return "ft/s"
    if found >= headings.NGSIM_PAIRS | {"lead_speed"}:
        lengths = _complete(table, "leader_length").numbers("leader_length")
        return "ft/s" if np.all(lengths >= SHORTEST_CAR) else None
    return None


def _tracks(table: Table, unit: str | None, given: Mapping[str, str], public: bool) -> list[Driving]:
    """A folder may mix formats, so a public one need not have the user's headings, and keeps its own clock."""
    for role in _named(given):
        key = f"prior.columns.{role}"
        if not public and key not in table.found:
            raise InputError(f"{table.path} has no column {given[role]!r} for {key}. {_listing(table)}")
    time, timeless = column_for(table, "time"), given.get("time") == NO_COLUMN
    lead = column_for(table, "speed")
    speeds = [lead] if lead else [name for name in headings.EVERY_CAR if name in table.found]
    if not speeds:
        raise _unknown(table, "speed")
    for speed in speeds:
        table = _with_unit(table, speed, unit)
    if time is None or (timeless and not public):
        tracks = [_untimed(table, speeds[0], timeless)]
    else:
        if table.found.keys() >= headings.NGSIM and (
            speeds == ["v_vel"] or same_column(table, time, "frame_id")
        ):
            table, time = table.scaled("frame_id", clock.NGSIM_FRAME), "frame_id"
        rate = float(given["rate"]) if "rate" in given and not public else None
        tracks = [track for speed in speeds for track in _timed(table, time, speed, rate)]
    glitches, sound = sum(track.glitches for track in tracks), sum(map(len, tracks))
    if glitches > sound:
        raise InputError(
            f"{table.path}: {glitches / (glitches + sound):.0%} of the samples lie at or near a speed or a change "
            "of speed that no car makes. Check the units of speed and time, and that each car has its own id."
        )
    return tracks


def _listing(table: Table) -> str:
    return f"Its headings: {', '.join(table.header)[:300]}." if table.header else "It has no row of headings."


def _unknown(table: Table, role: str) -> InputError:
    return InputError(
        f"{table.path} has no column that is known to hold the lead's {role}. {_listing(table)} "
        f"Head one '{role}', or name it with prior.columns.{role}=HEADING."
    )


def _with_unit(table: Table, speed: str, unit: str | None) -> Table:
    if not math.isnan(table.factor(speed)):
        return table
    if unit is None:
        raise InputError(
            f"{table.path} does not say in what unit {table.heading(speed)!r} is. "
            "Give prior.units=m/s, km/h, mph or ft/s, or put the unit in the heading."
        )
    return table.scaled(speed, SPEED_UNITS[unit])


def _complete(table: Table, *names: str) -> Table:
    """Without the rows in which a sensor gave nothing."""
    rows = zip(table.rows, *map(table.text, names), strict=True)
    return replace(table, rows=[row for row, *cells in rows if _MISSING.isdisjoint(map(str.lower, cells))])


def _timed(table: Table, time: str, speed: str, rate: float | None) -> Iterator[Driving]:
    table = _complete(table, time, speed)
    seconds, values = clock.seconds(table, time, rate), table.numbers(speed)
    trips = clock.trips(table, seconds, values)
    _check_against_accel(table, time, speed, Track(seconds, values), trips)
    for trip in trips:
        # A velocity along the road is negative in the other carriageway, as in highD.
        sign = -1 if values[trip].max() <= AT_REST < -values[trip].min() else 1
        yield Driving.smoothed(Track(seconds[trip], sign * values[trip]))


def _check_against_accel(table: Table, time: str, speed: str, motion: Track, trips: list[Array]) -> None:
    """A wrong clock or unit scales every acceleration, which the log's own column reveals."""
    accel = column_for(table, "accel")
    if not trips or accel is None:
        return
    if accel != "prior.columns.accel" and same_column(table, speed, "lead_speed") != (accel == "lead_accel"):
        return  # Only one of them is the lead's.
    try:
        logged = table.scaled(accel, 1).numbers(accel)
    except InputError:  # It is not needed, so it may have gaps.
        return
    rows, factor = np.concatenate(trips), table.factor(accel)
    if (gain := clock.speed_gain(motion.time[rows], motion.speed[rows], logged[rows])) is None:
        return
    if math.isnan(factor):
        factor = min(1.0, table.factor(speed), GRAVITY, key=lambda usual: abs(math.log(gain / usual)))
    if not GAINS[0] < gain / factor < GAINS[1]:
        raise InputError(
            f"{table.path}: over {table.heading(time)!r}, {table.heading(speed)!r} changes {gain / factor:.2g} "
            f"times as fast as {table.heading(accel)!r} says. If the time counts frames, give those in a second "
            "as prior.columns.rate; else correct prior.units, or the units in these headings. If that column is "
            f"no acceleration, give prior.columns.accel={NO_COLUMN}."
        )


def _untimed(table: Table, speed: str, asked: bool) -> Driving:
    """Without a clock nothing can be filtered, and a sensor's noise would pass for braking."""
    if (accel := column_for(table, "accel")) is None:
        raise _unknown(table, "accel" if asked else "time")
    heading = table.heading(accel)
    if not asked:
        if candidate := clock.possible_clock(table):
            raise InputError(
                f"{table.path} has no column that is known to hold the time, but {candidate!r} may. Name it with "
                f"prior.columns.time, or give prior.columns.time={NO_COLUMN} to take {heading!r} as it is, "
                "with its noise."
            )
        log.warning("%s has no time, so %r is taken as it is, with its noise.", table.path, heading)
    if math.isnan(table.factor(accel)):
        if table.factor(speed) not in (1.0, FOOT):
            raise InputError(f"{table.path}: the unit of {heading!r} is not known. End it with [m/s^2], say.")
        table = table.scaled(accel, table.factor(speed))
    table = _complete(table, speed, accel)
    return Driving.screened(table.numbers(speed), table.numbers(accel))


def _quadris(table: Table) -> Events:
    """A lead takes ramp 2 and then ramp 1, which ends at the speed `v_c`."""
    accel, duration = (np.column_stack([table.numbers(f"{x}_{n}") for n in (1, 2)]) for x in ("a", "tau"))
    weight = table.numbers("weight") if "weight" in table.found else np.ones(len(accel))
    table.require((duration >= 0).all(axis=1) & (weight >= 0), "a duration or the weight is negative.")
    speeds = np.cumsum(np.column_stack([table.numbers("v_c"), -accel * duration]), axis=1).clip(0)
    ends = np.stack([speeds[:, :-1], speeds[:, 1:]])
    return Events(ends.min(axis=0), ends.max(axis=0), np.where(duration > 0, accel, 0), weight)
