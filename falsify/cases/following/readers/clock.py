"""The clock of a driving log: what it counts, where it starts again, and whether there is one at all."""

import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from falsify.cases.following.readers.headings import COLUMNS, IDS
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers.table import Column, Table, read_table

NGSIM_FRAME = 0.1  # s
STEPS = (1e-4, 2.0)
"""The shortest and longest usual time between rows [s]."""
MOST_RESTARTS, MOST_CLASHES = 0.1, 0.2
"""Shares of the rows. More steps back mean rows in no order, and more speeds at one time several cars."""
SPAN = 10
"""Rows over which a change of speed is set against the acceleration, so that noise averages out."""
LEAST_SPANS, LEAST_CORRELATION = 10, 0.9
RISING, LEAST_RISES = 0.9, 8
"""A clock rises in this share of the steps in which it changes: it may start again for each car."""

_IN_SECONDS = re.compile(r".*time([\W_]?stamp)?|t|elapsed|s|secs?|seconds", re.IGNORECASE)
"""Under any other heading, whole numbers may as well count frames."""
_CLOCK = re.compile(r"time|date|clock|frame|stamp|(^|[\W_])(s|ms|secs?|seconds)\W*$", re.IGNORECASE)
_NO_CLOCK = re.compile(r"gap|headway|collision|speed|vel|acc|/", re.IGNORECASE)
_RECORDING = {"rate": Column("frame_?rate"), "id": Column("id")}


def seconds(table: Table, time: str, rate: float | None) -> Array:
    """The column `time` in seconds. `rate` is its counts in a second, if the user gave that."""
    counts = table.numbers_at(table.found[time][0], whole=time == "frame_id")
    if not math.isnan(table.factor(time)):
        return counts * table.factor(time)
    heading = table.heading(time)
    signs_of_seconds = bool(np.any(counts % 1)), bool(_IN_SECONDS.fullmatch(heading))
    if all(signs_of_seconds) or (any(signs_of_seconds) and rate is None):
        return counts
    if rate := rate or _frame_rate(table.path):
        return counts * (1 / rate)
    raise InputError(
        f"{table.path} does not say whether {heading!r} counts seconds, frames or something else. Give its "
        f"counts in a second, such as prior.columns.rate=25 (1 for seconds), head it '{heading} [ms]', say, "
        "or name another column with prior.columns.time."
    )


def _frame_rate(path: Path) -> float | None:
    """highD and its kin keep the rate of `NN_tracks.csv` in `NN_recordingMeta.csv`."""
    meta = path.with_name(path.name.replace("_tracks.", "_recordingMeta."))
    if meta == path or not meta.is_file():
        return None
    table = read_table(meta, _RECORDING)
    rate = float(table.numbers("rate")[0]) if "rate" in table.found else 0.0
    return rate if rate > 0 else None


def trips(table: Table, time: Array, speed: Array) -> list[Array]:
    """The rows of each car and trip, at rising times."""
    ids = {"prior.columns.id"} & table.found.keys() or IDS.keys() & table.found.keys()
    found, clashes = [], 0
    for group in table.groups(ids).values():
        for rows in _in_order(np.array(group), time):
            later = np.diff(time[rows], prepend=-np.inf) > 0
            clashes += int(np.count_nonzero(np.diff(speed[rows])[~later[1:]]))
            found.append(rows[later])
    if clashes > MOST_CLASHES * len(time):
        raise InputError(
            f"{table.path} has several speeds at the same time in {clashes:,} rows. If it holds several cars, "
            "name the column that tells them apart with prior.columns.id=HEADING; else give finer times."
        )
    steps = np.concatenate([[], *(np.diff(time[rows]) for rows in found)])
    if len(steps) and not STEPS[0] <= np.median(steps) <= STEPS[1]:
        raise InputError(
            f"{table.path} has a row every {np.median(steps):.3g} s, but that must be {STEPS[0]:g} to {STEPS[1]:g} s. "
            "If its time is not in seconds, put the unit in the heading, as in 'time [ms]'."
        )
    return found


def _in_order(rows: Array, time: Array) -> list[Array]:
    """A clock that now and then starts again marks new trips. Rows in any other order are sorted."""
    restarts = np.flatnonzero(np.diff(time[rows]) < 0) + 1
    if len(restarts) / len(rows) < MOST_RESTARTS:
        return np.split(rows, restarts)
    return [rows[np.argsort(time[rows], kind="stable")]]


def possible_clock(lean: Table) -> str | None:
    """The heading of a column of unknown meaning that is named like a clock or rises like one."""
    known = {index for index, _ in lean.found.values()}
    table = read_table(lean.path, COLUMNS)
    for index, heading in enumerate(table.header):
        if index in known or not heading:  # pandas numbers the rows under no heading.
            continue
        # Times of day and ISO dates sort as text.
        values = np.array(table.text_at(index))
        with suppress(InputError):
            values = table.numbers_at(index)
        rises, falls = np.sum(values[1:] > values[:-1]), np.sum(values[1:] < values[:-1])
        steady = rises >= max(LEAST_RISES, RISING * (rises + falls))
        if steady or (_CLOCK.search(heading) and not _NO_CLOCK.search(heading)):
            return heading
    return None


def speed_gain(time: Array, speed: Array, accel: Array) -> float | None:
    """How many times more the speed changes than the acceleration says, or None if they do not go together.

    The rows are those of cars in turn, each in order of time.
    """
    steps = np.diff(time)
    if len(steps) < SPAN or not (steps > 0).any():
        return None
    gained = np.diff(speed)
    told = steps * (accel[1:] + accel[:-1]) / 2
    usual = np.abs(steps / np.median(steps[steps > 0]) - 1) < 0.5
    window = np.ones(SPAN)
    whole = np.convolve(usual, window, "valid") == SPAN
    gained, told = (np.convolve(change, window, "valid")[whole] for change in (gained, told))
    size = np.linalg.norm(gained) * np.linalg.norm(told)
    if whole.sum() < LEAST_SPANS or not size or gained @ told < LEAST_CORRELATION * size:
        return None
    return float(np.linalg.norm(gained) / np.linalg.norm(told))
