"""The clock of a driving log: whether its time is in seconds or counts frames, and whether it has one at all."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers.table import Column, Table, read_table

SPAN = 10
"""Rows over which a change of speed is set against the acceleration, so that noise averages out."""
LEAST_SPANS, LEAST_CORRELATION = 10, 0.9
RISING, LEAST_RISES = 0.9, 8
"""A clock rises in this share of the steps in which it changes: it may start again for each car."""

_CLOCK = re.compile(r"time|date|clock|frame|stamp|(^|[\W_])(s|ms|secs?|seconds)\W*$", re.IGNORECASE)
_NO_CLOCK = re.compile(r"gap|headway|collision|speed|vel|acc|/", re.IGNORECASE)
_RECORDING = {"rate": Column("frame_?rate"), "id": Column("id")}


def frame_rate(path: Path) -> float | None:
    """highD and its kin keep the rate of `NN_tracks.csv` in `NN_recordingMeta.csv`."""
    meta = path.with_name(path.name.replace("_tracks.", "_recordingMeta."))
    if meta == path or not meta.is_file():
        return None
    table = read_table(meta, _RECORDING)
    rate = float(table.numbers("rate")[0]) if "rate" in table.found else 0.0
    return rate if rate > 0 else None


def possible_clock(table: Table, taken: set[int]) -> str | None:
    """The heading of a column, other than those `taken`, that is named like a clock or rises like one."""
    for index, heading in enumerate(table.header):
        if index in taken or not heading:  # pandas numbers the rows under no heading.
            continue
        # Times of day and ISO dates sort as text.
        values = np.array(table.cells(index))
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
