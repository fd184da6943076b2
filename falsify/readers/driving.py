"""Driving logs: NGSIM pairs and its native export, OpenACC, QUADRIS, and the user's own tables."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.game.driving import Driving, Events, Track
from falsify.readers.files import data_files
from falsify.readers.log import SECONDS
from falsify.readers.table import Column, Row, Table, heading_pattern, read_table

FOOT = 0.3048
UNITS = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704, "ft/s": FOOT}
MOST_SAMPLES = 20_000_000
MOST_PLATOON = 20
STEPS = (1e-4, 2.0)
"""The shortest and longest usual time between rows [s]."""

# A heading without a unit gets the factor NaN, so that nothing can take it for SI.
_SPEED = {"": math.nan} | {
    name: UNITS[unit]
    for unit, names in {
        "m/s": "m_s mps ms",
        "km/h": "km_h kmh kph kmph",
        "mph": "mph",
        "ft/s": "ft_s fps",
    }.items()
    for name in names.split()
}
_ACCEL = {"": math.nan, "g": 9.80665} | {
    f"{length}{per}{square}": factor
    for length, factor in (("m", 1.0), ("ft", FOOT), ("f", FOOT))
    for per in ("_s", "ps")
    for square in ("2", "_2", "²", "_s")
}
_LEAD, _V, _A = "(?:lead|leader|leading|lv)", "(?:speed|velocity|vel|v)", "(?:acceleration|accel|acc|a)"
_IDS = ("trajectory|traj|track", "vehicle|veh|car", "lead|leader|lv", "pair|case|segment", "run|trip|drive")

# Of the columns whose names begin alike, such as `time` and `time2`, the first that a file has is read.
COLUMNS = {
    "time": Column("time", SECONDS),
    "time2": Column("t", SECONDS),
    "time3": Column("time_?stamp", SECONDS),
    "speed": Column(f"{_LEAD}_?{_V}|{_V}_?{_LEAD}", _SPEED),
    "speed2": Column(_V, _SPEED),
    "accel": Column(f"{_LEAD}_?{_A}|{_A}_?{_LEAD}", _ACCEL),
    "accel2": Column(_A, _ACCEL),
    "id": Column("id"),
    **{f"id{n}": Column(f"(?:{names})(?:_?id)?") for n, names in enumerate(_IDS, 2)},
    **{name: Column(name) for name in ("x_leader", "x_follower", "leader_length", "spacing", "dv")},
    **{name: Column(name) for name in ("frame_id", "total_frames", "location", "ivs1")},
    "v_vel": Column("v_vel", _SPEED),
    **{f"car{n}": Column(f"speed{n}", _SPEED) for n in range(1, MOST_PLATOON + 1)},
    **{name: Column(name) for name in ("v_c", "a_1", "a_2", "tau_1", "tau_2", "weight")},
}
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none"}


def read_driving(
    path: Path, units: str | None = None, headings: Mapping[str, str | None] | None = None
) -> tuple[Driving, Events]:
    """From a file, or all below a folder. `units` and `headings` are about the user's own tables."""
    named = {f"own_{role}": heading for role, heading in (headings or {}).items() if heading}
    kinds = {"own_time": SECONDS, "own_speed": _SPEED, "own_accel": _ACCEL, "own_id": {}}
    columns = COLUMNS | {role: Column(heading_pattern(text), kinds[role]) for role, text in named.items()}
    tracks: list[Driving] = []
    events: list[Events] = []
    known: dict[Path, str] = {}
    try:
        files = data_files(path, (".csv", ".tsv"), "driving logs")
        for file in files:
            table = read_table(file, columns, lean=True)
            if {"v_c", "a_1", "a_2", "tau_1", "tau_2"} <= table.found.keys():
                events.append(_quadris(table))
                known[file] = "m/s"
                continue
            if unit := _known_unit(table):
                known[file] = unit
            else:
                _require_named(table, named)
            tracks += _plausible(file, list(_tracks(table, unit or units)))
            if sum(map(len, tracks)) > MOST_SAMPLES:
                raise InputError(f"{path} is over the limit of {MOST_SAMPLES:,} samples. Give a part of it.")
        if units and len(known) == len(files) and units not in known.values():
            raise InputError(
                f"{files[0]} has a public format that is in {known[files[0]]}, not in prior.units={units}. "
                f"Leave that out, or if you converted the file, end its speed's heading with [{units}]."
            )
    except InputError as error:
        raise InputError(f"prior.data: {error}") from error
    return Driving.join(tracks), Events.braking(events)


def _known_unit(table: Table) -> str | None:
    found = table.found.keys()
    if {"car1", "ivs1"} <= found:
        return "m/s"
    if {"v_vel", "frame_id"} <= found:
        return "ft/s"
    if {"x_leader", "x_follower", "leader_length", "spacing", "dv", "speed"} <= found:
        # No vehicle is under 6 feet long: such a file has the layout of NGSIM pairs, but was converted.
        return (
            "ft/s" if _complete(table, "leader_length").numbers("leader_length").min(initial=6) >= 6 else None
        )
    return None


def _require_named(table: Table, named: Mapping[str, str]) -> None:
    for role in sorted(named.keys() - table.found.keys()):
        key = role.replace("own_", "prior.columns.")
        raise InputError(f"{table.path} has no column {named[role]!r} for {key}. {_listing(table)}")


def _listing(table: Table) -> str:
    return f"Its headings: {', '.join(table.header)[:300]}." if table.header else "It has no row of headings."


def _first(table: Table, role: str) -> str | None:
    return next((name for name in (f"own_{role}", role, f"{role}2", f"{role}3") if name in table.found), None)


def _tracks(table: Table, unit: str | None) -> Iterator[Driving]:
    time, speed, accel = (_first(table, role) for role in ("time", "speed", "accel"))
    speeds = [speed] if speed else [name for name in table.found if name.startswith("car")]
    if not speed and {"v_vel", "frame_id"} <= table.found.keys():
        table, time, speeds = _frames_as_time(table), "frame_id", ["v_vel"]
    if time and speeds:
        for name in speeds:
            rows = _complete(table, time, name)
            yield from map(Driving.smoothed, _separate(rows, rows.numbers(time), _in_si(rows, name, unit)))
    elif speed and accel:
        rows = _complete(table, speed, accel)
        if math.isnan(table.found[accel][1]) and _factor(table, speed, unit) not in (1.0, FOOT):
            heading = table.header[table.found[accel][0]]
            raise InputError(
                f"{table.path}: the unit of {heading!r} is not known. Head it '{heading} [m/s^2]', say."
            )
        per_second = next(name for name, factor in UNITS.items() if factor == _factor(table, speed, unit))
        yield Driving.screened(_in_si(rows, speed, unit), _in_si(rows, accel, per_second))
    else:
        role = "time" if speeds else "speed"
        raise InputError(
            f"{table.path} has no column that is known to hold the lead's {role}. {_listing(table)} "
            f"Head one '{role}', or name it with prior.columns.{role}=HEADING."
        )


def _factor(table: Table, name: str, unit: str | None) -> float:
    index, factor = table.found[name]
    if not math.isnan(factor):
        return factor
    if unit is None:
        raise InputError(
            f"{table.path} does not say in what unit {table.header[index]!r} is. "
            f"Give prior.units={', '.join(list(UNITS)[:-1])} or ft/s, or put the unit in the heading."
        )
    return UNITS[unit]


def _in_si(table: Table, name: str, unit: str | None) -> Array:
    return _factor(table, name, unit) * table.numbers_at(table.found[name][0])


def _complete(table: Table, *names: str) -> Table:
    """Without the rows in which a sensor gave nothing."""
    rows = zip(table.rows, *map(table.text, names), strict=True)
    return replace(table, rows=[row for row, *cells in rows if _MISSING.isdisjoint(map(str.lower, cells))])


def _frames_as_time(table: Table) -> Table:
    """NGSIM counts tenths of a second, and its export may write a thousands comma."""
    index = table.found["frame_id"][0]

    def plain(row: Row) -> Row:
        cells = row.cells
        if len(cells) > index and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", cells[index]):
            return Row(row.line, [*cells[:index], cells[index].replace(",", ""), *cells[index + 1 :]])
        return row

    return replace(table, found={**table.found, "frame_id": (index, 0.1)}, rows=list(map(plain, table.rows)))


def _separate(table: Table, time: Array, speed: Array) -> Iterator[Track]:
    """The file's cars and trips. NGSIM gives one number to several cars, which `Total_Frames` tells apart."""
    names = [name for name in table.found if name.startswith("id") or name in ("total_frames", "location")]
    keys = [table.text(name) for name in (["own_id"] if "own_id" in table.found else names)]
    groups: dict[tuple[str, ...], list[int]] = {}
    # A column that differs on every row numbers the rows, not the cars.
    for row, *key in zip(range(len(time)), *(key for key in keys if len(set(key)) < len(key)), strict=True):
        groups.setdefault(tuple(key), []).append(row)
    steps, clashes = [np.empty(0)], 0
    for group in groups.values():
        for rows in _trips(np.array(group), time):
            later = np.diff(time[rows], prepend=-np.inf) > 0
            clashes += int(np.count_nonzero(np.diff(speed[rows])[~later[1:]]))
            steps.append(np.diff(time[rows[later]]))
            yield Track(time[rows[later]], speed[rows[later]])
    if clashes > len(time) / 5:
        raise InputError(
            f"{table.path} has several speeds at the same time in {clashes:,} rows. If it holds several cars, "
            "name the column that tells them apart with prior.columns.id=HEADING; else give finer times."
        )
    if len(every := np.concatenate(steps)) and not STEPS[0] <= np.median(every) <= STEPS[1]:
        raise InputError(
            f"{table.path} has a row every {np.median(every):.3g} s, but that must be {STEPS[0]:g} to {STEPS[1]:g} s. "
            "If its time is not in seconds, put the unit in the heading, as in 'time [ms]'."
        )


def _trips(rows: Array, time: Array) -> list[Array]:
    """A clock that now and then starts again marks new trips. Rows in any other order are sorted."""
    steps = np.diff(time[rows])
    restarts = np.flatnonzero(steps < 0) + 1
    if len(restarts) < len(rows) / 10:
        return np.split(rows, restarts)
    return [rows[np.argsort(time[rows], kind="stable")]]


def _plausible(file: Path, tracks: list[Driving]) -> list[Driving]:
    glitches, sound = sum(track.glitches for track in tracks), sum(map(len, tracks))
    if glitches > sound:
        raise InputError(
            f"{file}: {glitches / (glitches + sound):.0%} of the samples lie at or near a speed or a change of "
            "speed that no car makes. Check the units of speed and time, and that each car has its own id."
        )
    return tracks


def _quadris(table: Table) -> Events:
    """A lead takes ramp 2 and then ramp 1, which ends at the speed `v_c`."""
    accel, duration = (np.column_stack([table.numbers(f"{x}_{n}") for n in (1, 2)]) for x in ("a", "tau"))
    weight = table.numbers("weight") if "weight" in table.found else np.ones(len(accel))
    for bad in np.flatnonzero((duration < 0).any(axis=1) | (weight < 0))[:1]:
        raise InputError(f"{table.path}, line {table.rows[bad].line}: a duration or the weight is negative.")
    speeds = np.cumsum(np.column_stack([table.numbers("v_c"), -accel * duration]), axis=1).clip(0)
    ends = np.stack([speeds[:, :-1], speeds[:, 1:]])
    return Events(ends.min(axis=0), ends.max(axis=0), np.where(duration > 0, accel, 0), weight)
