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
STEADY_STEPS, STEADY_SHARE, JITTER = 5, 0.75, 0.5
"""A clock is seen to be steady in this many steps, if this share of them differ no more from the median one."""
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


def _steps(time: Array) -> Array:
    steps = time[1:] - time[:-1]
    return steps[steps > 0]


def _quantile(steps: Array, share: float) -> float:
    """Zero if there are none. `np.quantile` takes longer to start than this does on a short log."""
    rank = int(share * (len(steps) - 1))
    return float(np.partition(steps, rank)[rank]) if len(steps) else 0.0


def usual_step(time: Array) -> float:
    return _quantile(_steps(time), USUAL)


def is_steady(time: Array, least: int = STEADY_STEPS) -> bool:
    """Whether it has a fixed rate, unlike a solver with a variable step or a log of events."""
    steps = _steps(time)
    median = _quantile(steps, 0.5)
    near = np.count_nonzero(abs(steps - median) <= JITTER * _ROUNDING * median)
    return len(steps) >= least and bool(near >= STEADY_SHARE * len(steps))


def dropped_samples(time: Array, filled: Array) -> Array:
    """Which empty cells of a column are lost samples, as when pandas writes a NaN, and not rows of other signals.

    Where the rows come at a fixed rate, a slower signal has one too.
    """
    own = time[filled]
    if len(own) >= MOSTLY * len(time):
        step = usual_step(own)
    elif len(own) and not is_steady(own, least=2) and is_steady(time):
        step = _quantile(_steps(own if len(own) > 2 else time), 0.5)
    else:
        return np.zeros(len(time), dtype=bool)
    bounds = np.concatenate([[time[0] - step], own, [time[-1] + step]])
    skips = np.diff(bounds) > SKIPPED_STEP * _ROUNDING * step
    return ~filled & skips[np.cumsum(filled)] & ~np.isin(time, own)


def longest_silences(time: Array, duration: float) -> Array:
    """The default limit before each sample, and after the last.

    Without a fixed rate, a step is no hole if it has grown from the one before as a solver's may.
    """
    step = usual_step(time)
    limit = min(max(LARGE_SHARE * duration, SILENT_STEPS_OF_A_SLOW_SIGNAL * step), SILENT_STEPS * step)
    limits = np.full(len(time) + 1, max(limit, min(HICCUP, SMALL_SHARE * duration)))
    steps = time[1:] - time[:-1]
    if steps.max(initial=0) > limits[0] and not is_steady(time):
        limits[1:-1] = np.maximum(limits[0], SILENT_STEPS * np.append(step, steps[:-1]).clip(min=step))
    return limits


class Aligner:
    """Makes traces of any of one log's signals, each of which has a sample."""

    def __init__(self, log: Log, max_gap: float | None, on_change: Collection[str]) -> None:
        self._log, self._max_gap, self._on_change = log, max_gap, on_change
        self._holes: dict[tuple[int, bool], Array] = {}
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
            if len(holes := self._holes_of(name)):
                begun = np.searchsorted(holes[:, 0], time)
                unsound |= begun > np.searchsorted(holes[:, 1], time, "right")
                broken[1:] |= begun[1:] > begun[:-1]
        starts = np.flatnonzero(~unsound & (broken | np.append(True, unsound[:-1])))
        stops = np.flatnonzero(~unsound & np.append(broken[1:] | unsound[1:], True)) + 1
        return Trace(signals, list(map(slice, starts.tolist(), stops.tolist())), faults[0])

    def all_on_change(self, names: Collection[str]) -> bool:
        return all(name in self._on_change for name in names)

    def _holes_of(self, name: str) -> Array:
        """The open intervals (n, 2) in which the signal is not known."""
        log, time, held = self._log, self._log.signals[name].time, name in self._on_change
        if (key := (id(time), held)) not in self._holes:
            duration = log.end - log.start
            if self._max_gap:
                limits = np.full(len(time) + 1, self._max_gap)
            else:
                limits = longest_silences(time[:1] if held else time, duration)
                limits[0] = max(limits[0], min(log.lead_in, LARGE_SHARE * duration))
            if held:
                limits = np.append(limits[0], np.full(len(time), np.inf))
            bounds = np.concatenate([[log.start], time, [log.end]])
            silent = np.flatnonzero(bounds[1:] - bounds[:-1] > limits * _ROUNDING)
            bounds[0], bounds[-1] = -np.inf, np.inf
            self._holes[key] = np.column_stack([bounds[silent], bounds[silent + 1]])
        return self._holes[key]

    def _silence(self, name: str) -> str:
        holes = self._holes_of(name)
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
            f"above {min(end, log.end) - begin:.3g}, or on_change=[{name}] for a signal that is logged only "
            "when it changes."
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
