"""Driving logs: NGSIM pairs and its native export, OpenACC, QUADRIS, and the user's own tables."""

import logging
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from falsify.cases.following.driving import AT_REST, Driving, Events, Track
from falsify.cases.following.readers.clock import frame_rate, possible_clock, speed_gain
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers.files import data_files
from falsify.readers.log import SECONDS
from falsify.readers.table import Column, Row, Table, named_column, read_table

FOOT = 0.3048
UNITS = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704, "ft/s": FOOT}
MOST_SAMPLES = 20_000_000
MOST_PLATOON = 20
STEPS = (1e-4, 2.0)
"""The shortest and longest usual time between rows [s]."""
GAINS = (1 / 1.5, 1.5)
"""How far a logged acceleration may be from the change of speed: less than a mile is from a kilometre."""
NO_COLUMN = "none"

# A heading without a unit gets the factor NaN, so that nothing can take it for SI.
_TIME = {"": math.nan} | SECONDS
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
    "time": Column("time", _TIME),
    "time2": Column("t", _TIME),
    "time3": Column("time_?stamp", _TIME),
    "time4": Column("time_?index", _TIME),
    "time5": Column("frame_id", _TIME),
    "time6": Column("frame", _TIME),
    "speed": Column(f"{_LEAD}_?{_V}|{_V}_?{_LEAD}", _SPEED),
    "speed2": Column(_V, _SPEED),
    "accel": Column(f"{_LEAD}_?{_A}|{_A}_?{_LEAD}", _ACCEL),
    "accel2": Column(_A, _ACCEL),
    "accel3": Column("x_?acceleration", _ACCEL),
    "id": Column("id"),
    **{f"id{n}": Column(f"(?:{names})(?:_?id)?") for n, names in enumerate(_IDS, 2)},
    **{name: Column(name) for name in ("x_leader", "x_follower", "leader_length", "spacing", "dv")},
    **{name: Column(name) for name in ("frame_id", "total_frames", "location")},
    "v_vel": Column("v_vel", _SPEED),
    **{f"car{n}": Column(f"speed{n}", _SPEED) for n in range(1, MOST_PLATOON + 1)},
    **{f"gap{n}": Column(f"ivs{n}") for n in range(1, MOST_PLATOON)},
    **{name: Column(name) for name in ("v_c", "a_1", "a_2", "tau_1", "tau_2", "weight")},
}
_IN_SECONDS = re.compile(r".*time([\W_]?stamp)?|t|elapsed|s|secs?|seconds", re.IGNORECASE)
"""Under any other heading, whole numbers may as well count frames."""
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none"}
_COMPANION = re.compile(r"(specifications|_recordingmeta|_tracksmeta)$", re.IGNORECASE)
"""The tables that OpenACC and highD keep beside their logs."""

log = logging.getLogger(__name__)


def read_driving(
    path: Path, units: str | None = None, headings: Mapping[str, str | float | None] | None = None
) -> tuple[Driving, Events]:
    """From a file, or all below a folder. `units` and `headings` (`prior.columns`) are about the user's own."""
    given = {role: value for role, value in (headings or {}).items() if value}
    rate = float(given.pop("rate", 0)) or None
    absent = {role for role in ("time", "accel") if given.get(role) == NO_COLUMN}
    timeless = "time" in absent
    named = {f"own_{role}": str(heading) for role, heading in given.items() if role not in absent}
    kinds = {"own_time": _TIME, "own_speed": _SPEED, "own_accel": _ACCEL, "own_id": {}}
    columns = COLUMNS | {role: named_column(text, kinds[role]) for role, text in named.items()}
    if "accel" in absent:
        columns = {name: column for name, column in columns.items() if not name.startswith("accel")}
    tracks: list[Driving] = []
    events: list[Events] = []
    known: dict[Path, str] = {}
    try:
        files = data_files(path, (".csv", ".tsv"), "driving logs")
        files = [file for file in files if not _COMPANION.search(file.stem)] or files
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
            if (time := _first(table, "time")) and (unit or not timeless):
                tracks += _plausible(file, list(_timed(table, time, unit or units, None if unit else rate)))
            else:
                tracks += _plausible(file, [_untimed(table, unit or units, timeless)])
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
    # OpenACC leaves out the columns of a car that gave no data, which may be the first.
    if any({f"car{n}", f"gap{n}"} <= found for n in range(1, MOST_PLATOON)):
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
    names = (f"own_{role}", *(name for name in COLUMNS if name.rstrip("0123456789") == role))
    return next((name for name in names if name in table.found), None)


def _heading(table: Table, name: str) -> str:
    return table.header[table.found[name][0]]


def _speeds(table: Table) -> list[str]:
    if speed := _first(table, "speed"):
        return [speed]
    if speeds := [name for name in table.found if name.startswith("car") or name == "v_vel"]:
        return speeds
    raise _unknown(table, "speed")


def _unknown(table: Table, role: str) -> InputError:
    return InputError(
        f"{table.path} has no column that is known to hold the lead's {role}. {_listing(table)} "
        f"Head one '{role}', or name it with prior.columns.{role}=HEADING."
    )


def _timed(table: Table, time: str, unit: str | None, rate: float | None) -> Iterator[Driving]:
    speeds = _speeds(table)
    if {"v_vel", "frame_id"} <= table.found.keys() and (
        speeds == ["v_vel"] or _same(table, time, "frame_id")
    ):
        table, time = _frames_as_time(table), "frame_id"
    for speed in speeds:
        rows = _complete(table, time, speed)
        counts = rows.numbers_at(rows.found[time][0])
        seconds, values = counts * _tick(rows, time, counts, rate), _in_si(rows, speed, unit)
        trips = _separate(rows, seconds, values)
        _check_against_accel(rows, (time, speed), np.column_stack([seconds, values]), trips, unit)
        for trip in trips:
            # A velocity along the road is negative in the other carriageway, as in highD.
            sign = -1 if values[trip].max() <= AT_REST < -values[trip].min() else 1
            yield Driving.smoothed(Track(seconds[trip], sign * values[trip]))


def _same(table: Table, name: str, other: str) -> bool:
    return other in table.found and table.found[name][0] == table.found[other][0]


def _tick(table: Table, time: str, counts: Array, rate: float | None) -> float:
    """The seconds in one unit of the time column."""
    if not math.isnan(factor := table.found[time][1]):
        return factor
    heading = _heading(table, time)
    signs_of_seconds = bool(np.any(counts % 1)), bool(_IN_SECONDS.fullmatch(heading))
    if all(signs_of_seconds) or (any(signs_of_seconds) and rate is None):
        return 1.0
    if rate := rate or frame_rate(table.path):
        return 1 / rate
    raise InputError(
        f"{table.path} does not say whether {heading!r} counts seconds, frames or something else. Give its "
        f"counts in a second, such as prior.columns.rate=25 (1 for seconds), head it '{heading} [ms]', say, "
        "or name another column with prior.columns.time."
    )


def _check_against_accel(
    table: Table, names: tuple[str, str], motion: Array, trips: list[Array], unit: str | None
) -> None:
    """A wrong clock or unit scales every acceleration, so the log's own column is a witness."""
    (time, speed), accel = names, _first(table, "accel")
    if not trips or accel is None:
        return
    if accel != "own_accel" and _same(table, speed, "speed") != _same(table, accel, "accel"):
        return  # Only one of them is the lead's.
    try:
        logged = table.numbers_at(table.found[accel][0])
    except InputError:  # It is not needed, so it may have gaps.
        return
    rows, factor = np.concatenate(trips), table.found[accel][1]
    if (gain := speed_gain(motion[rows, 0], motion[rows, 1], logged[rows])) is None:
        return
    if math.isnan(factor):
        usual = (1.0, _factor(table, speed, unit), _ACCEL["g"])
        factor = min(usual, key=lambda each: abs(math.log(gain / each)))
    if not GAINS[0] < gain / factor < GAINS[1]:
        raise InputError(
            f"{table.path}: over {_heading(table, time)!r}, {_heading(table, speed)!r} changes {gain / factor:.2g} "
            f"times as fast as {_heading(table, accel)!r} says. If the time counts frames, give those in a second "
            "as prior.columns.rate; else correct prior.units, or the units in these headings. If that column is "
            f"no acceleration, give prior.columns.accel={NO_COLUMN}."
        )


def _untimed(table: Table, unit: str | None, asked: bool) -> Driving:
    """Without a clock nothing can be filtered, and a sensor's noise would pass for braking."""
    speed, accel = _speeds(table)[0], _first(table, "accel")
    if accel is None:
        raise _unknown(table, "accel" if asked else "time")
    if not asked:
        taken = {index for index, _ in table.found.values()}
        if heading := possible_clock(read_table(table.path, COLUMNS), taken):
            raise InputError(
                f"{table.path} has no column that is known to hold the time, but {heading!r} may. Name it with "
                f"prior.columns.time, or give prior.columns.time={NO_COLUMN} to take {_heading(table, accel)!r} "
                "as it is, with its noise."
            )
        log.warning(
            "%s has no time, so %r is taken as it is, with its noise.", table.path, _heading(table, accel)
        )
    if math.isnan(table.found[accel][1]) and _factor(table, speed, unit) not in (1.0, FOOT):
        heading = _heading(table, accel)
        raise InputError(
            f"{table.path}: the unit of {heading!r} is not known. Head it '{heading} [m/s^2]', say."
        )
    rows = _complete(table, speed, accel)
    per_second = next(name for name, factor in UNITS.items() if factor == _factor(table, speed, unit))
    return Driving.screened(_in_si(rows, speed, unit), _in_si(rows, accel, per_second))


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


def _separate(table: Table, time: Array, speed: Array) -> list[Array]:
    """The rows of each car and trip. NGSIM gives one number to several cars, which `Total_Frames` tells apart."""
    names = [name for name in table.found if name.startswith("id") or name in ("total_frames", "location")]
    keys = [table.text(name) for name in (["own_id"] if "own_id" in table.found else names)]
    groups: dict[tuple[str, ...], list[int]] = {}
    # A column that differs on every row numbers the rows, not the cars.
    for row, *key in zip(range(len(time)), *(key for key in keys if len(set(key)) < len(key)), strict=True):
        groups.setdefault(tuple(key), []).append(row)
    trips, steps, clashes = [], [np.empty(0)], 0
    for group in groups.values():
        for rows in _trips(np.array(group), time):
            later = np.diff(time[rows], prepend=-np.inf) > 0
            clashes += int(np.count_nonzero(np.diff(speed[rows])[~later[1:]]))
            steps.append(np.diff(time[rows[later]]))
            trips.append(rows[later])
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
    return trips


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
