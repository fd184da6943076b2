"""Signals with time stamps of their own as one trace, and the stretches of it that the log bears out.

Each signal holds its last value on the union of all the stamps, so no sample is dropped.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.logs.log import Log, Series

USUAL = 0.9
"""The quantile of a signal's steps that is its usual one. The median would be that within a burst of messages."""
SILENT_STEPS, SILENT_STEPS_OF_A_SLOW_SIGNAL, LARGE_SHARE = 10, 3, 0.1
"""A silence of more usual steps is a hole. Fewer will do if they are that share of the log."""
HICCUP, SMALL_SHARE = 0.25, 0.01
"""A recorder stalls for this long now and then [s]. That is no hole, up to this share of the log."""
MOSTLY, SKIPPED_STEP = 2 / 3, 1.5
"""A column that is filled in this share of the rows has lost a sample where it takes this many usual steps."""
_ROUNDING = 1 + 1e-6  # A gap that equals its limit is no hole.


class Trace(NamedTuple):
    signals: dict[str, Array]
    """With their `time`."""
    sound: list[slice]
    """The stretches without a hole or an unknown value."""
    fault: str
    """The first reason why it is not sound throughout."""


def usual_step(time: Array) -> float:
    """Zero if there is only one instant."""
    steps = np.diff(time)
    steps = steps[steps > 0]
    if not len(steps):
        return 0.0
    rank = int(USUAL * (len(steps) - 1))
    return float(np.partition(steps, rank)[rank])


def dropped_samples(time: Array, filled: Array) -> Array:
    """Which empty cells of a column are lost samples, as when pandas writes a NaN, and not rows of other signals."""
    if filled.all() or filled.mean() < MOSTLY:
        return np.zeros(len(time), dtype=bool)
    own = time[filled]
    step = usual_step(own)
    bounds = np.concatenate([[time[0] - step], own, [time[-1] + step]])
    skips = np.diff(bounds) > SKIPPED_STEP * step
    return ~filled & skips[np.cumsum(filled)] & ~np.isin(time, own)


def longest_silence(time: Array, duration: float) -> float:
    """The longest time without a sample that is no hole, by default."""
    step = usual_step(time)
    limit = np.clip(LARGE_SHARE * duration, SILENT_STEPS_OF_A_SLOW_SIGNAL * step, SILENT_STEPS * step)
    return max(float(limit), min(HICCUP, SMALL_SHARE * duration))


class Aligner:
    """Makes traces of any of one log's signals, each of which has a sample."""

    def __init__(self, log: Log, max_gap: float | None, on_change: Collection[str]) -> None:
        self._log, self._max_gap, self._on_change = log, max_gap, on_change
        self._holes: dict[tuple[int, bool], tuple[Array, float]] = {}
        """Found once for the signals that share their stamps, as the columns of a table do."""

    def trace(self, names: Collection[str], padded: bool) -> Trace:
        """If `padded`, the log's own start and end are among the stamps."""
        log = self._log
        series = {name: log.signals[name] for name in names}
        time, rows = _union(series, [log.start, log.end] if padded else [])
        signals = {"time": time} | {name: each.values[rows[name]] for name, each in series.items()}
        faults = [fault for name, each in series.items() if (fault := each.fault or self._silence(name))]
        if not faults:
            return Trace(signals, [slice(0, len(time))], "")
        unsound, broken = np.zeros(len(time), dtype=bool), np.zeros(len(time), dtype=bool)
        for name, each in series.items():
            unsound |= each.unknown[rows[name]]
            if len(holes := self._holes_of(name)[0]):
                begun = np.searchsorted(holes[:, 0], time)
                unsound |= begun > np.searchsorted(holes[:, 1], time, "right")
                broken[1:] |= begun[1:] > begun[:-1]
        starts = np.flatnonzero(~unsound & (broken | np.append(True, unsound[:-1])))
        stops = np.flatnonzero(~unsound & np.append(broken[1:] | unsound[1:], True)) + 1
        return Trace(signals, list(map(slice, starts.tolist(), stops.tolist())), faults[0])

    def all_on_change(self, names: Collection[str]) -> bool:
        return all(name in self._on_change for name in names)

    def _holes_of(self, name: str) -> tuple[Array, float]:
        """The open intervals (n, 2) in which the signal is not known, and the longest silence that is none."""
        log, time, held = self._log, self._log.signals[name].time, name in self._on_change
        if (key := (id(time), held)) not in self._holes:
            duration = log.end - log.start
            limit = self._max_gap or longest_silence(time[:1] if held else time, duration)
            bounds = np.concatenate([[log.start], time, [log.end]])
            limits = np.full(len(time) + 1, np.inf if held else limit)
            limits[0] = self._max_gap or max(limit, min(log.lead_in, LARGE_SHARE * duration))
            silent = np.flatnonzero(np.diff(bounds) > limits * _ROUNDING)
            bounds[[0, -1]] = -np.inf, np.inf
            self._holes[key] = np.column_stack([bounds[silent], bounds[silent + 1]]), limit
        return self._holes[key]

    def _silence(self, name: str) -> str:
        holes, limit = self._holes_of(name)
        if not len(holes):
            return ""
        log, (begin, end) = self._log, holes[0]
        if begin == -np.inf:
            return (
                f"'{name}' has no sample until time {end:g}, and the log starts at {log.start:g}. "
                "If its first value may stand for that time, raise max_gap."
            )
        until = f"the log's end at {log.end:g}" if end == np.inf else f"{end:g}"
        return (
            f"'{name}' has no sample from time {begin:g} to {until}. If that is as it should be, set max_gap "
            f"above {limit:.3g}, or on_change=[{name}] for a signal that is logged only when it changes."
        )


def _union(series: Mapping[str, Series], more: list[float]) -> tuple[Array, dict[str, Array | slice]]:
    """All the stamps, and at each the row of each signal. Before its first sample, that is the first.

    A stamp comes as often as any one signal has it.
    """
    first, *others = (each.time for each in series.values())
    if all(time is first for time in others) and all(stamp in (first[0], first[-1]) for stamp in more):
        return first, dict.fromkeys(series, slice(None))
    stamps = np.unique(np.concatenate([first, *others, more]))
    spans = {
        name: (np.searchsorted(each.time, stamps), np.searchsorted(each.time, stamps, "right"))
        for name, each in series.items()
    }
    repeats = np.max([stop - start for start, stop in spans.values()], axis=0).clip(min=1)
    which = np.repeat(np.arange(len(stamps)), repeats)
    rank = np.arange(len(which)) - np.searchsorted(which, which)
    return stamps[which], {
        name: np.minimum(start[which] + rank, stop[which] - 1).clip(min=0)
        for name, (start, stop) in spans.items()
    }
