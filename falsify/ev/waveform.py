"""A signal input as the user's code receives it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from falsify.ev.variable import Interpolation

MIN_GAP = 1e-6
"""The least time between control points, as a share of the duration. 32 bits can still tell them apart."""


@dataclass(frozen=True)
class Waveform:
    """A function of time through control points; it keeps its end values outside them.

    The first point lies at time 0, and the last interpolated one at `duration`. Without `inner_times` they are
    evenly spaced, so held points each last `duration / points`.
    """

    values: Any
    """(points,), or (n, points) for a batch; a NumPy or JAX array."""
    duration: float
    interpolation: Interpolation
    inner_times: Any = None
    """Of the other points, in any order: (..., points - 1) if they are held, or else (..., points - 2)."""

    @cached_property
    def times(self) -> Any:
        """Strictly increasing. With `inner_times` they have the shape of `values`, or else (points,)."""
        held = self.interpolation == "hold"
        if self.inner_times is None:
            return np.linspace(0, self.duration, self.values.shape[-1], endpoint=not held)
        xp, inner = _namespace(self.inner_times), _spread(self.inner_times, self.duration)
        start = xp.zeros_like(inner[..., :1])
        return xp.concatenate([start, inner] if held else [start, inner, start + self.duration], axis=-1)

    def __call__(self, time: Any) -> Any:
        """The value at one time or an array of times. For a batch, the first axis is the scenario."""
        time = _namespace(time).asarray(time)
        if self.inner_times is None or self.values.ndim == 1:
            return self._at(time, _take)
        return self.by_row(time.reshape(1, -1)).reshape(len(self.values), *time.shape)

    def by_row(self, time: Any) -> Any:
        """For a batch, each scenario's values at its own row of times, (n, k)."""
        return self._at(time, partial(_namespace(self.values, time).take_along_axis, axis=-1))

    def _at(self, time: Any, pick: Callable[[Any, Any], Any]) -> Any:
        """`pick(array, index)` reads an array that has a column for each point or segment."""
        index, share = self._locate_evenly(time) if self.inner_times is None else self._locate(time, pick)
        left = pick(self.values, index)
        if self.interpolation == "hold":
            return left
        rise = pick(self.values, index + 1) - left
        if self.interpolation == "linear" or self.values.shape[-1] == 2:
            return left + share * rise
        start, end = (pick(tangents, index) - rise for tangents in self._tangents)
        return left + share * (rise + (1 - share) * ((1 - share) * start - share * end))  # cubic Hermite

    def _locate_evenly(self, time: Any) -> tuple[Any, Any]:
        """The segment of each time and, unless it is held, the share of it that has passed."""
        xp, count = _namespace(time), self.values.shape[-1]
        if self.interpolation == "hold":
            # Rounding must not put a time that is meant to start a segment into the one before.
            place = time * (count / self.duration) * (1 + 3e-7)
            return xp.minimum(xp.maximum(place, 0), count - 1).astype(int), None
        place = xp.minimum(xp.maximum(time / self.duration, 0), 1) * (count - 1)
        index = xp.minimum(place, count - 2).astype(int)
        return index, place - index

    def _locate(self, time: Any, pick: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
        xp = _namespace(self.times, time)
        search = partial(xp.searchsorted, side="right")
        if self.times.ndim > 1:
            search = xp.vectorize(search, signature="(m),(k)->(k)", **{"otypes": [int]} if xp is np else {})
        if self.interpolation == "hold":
            return search(self.times[..., 1:], time), None
        index = search(self.times[..., 1:-1], time)
        start, end = pick(self.times, index), pick(self.times, index + 1)
        return index, xp.minimum(xp.maximum((time - start) / (end - start), 0), 1)

    @cached_property
    def _tangents(self) -> tuple[Any, Any]:
        """The slopes at the start and at the end of each segment, times its width."""
        xp = _namespace(self.values)
        widths = xp.broadcast_to(xp.diff(self.times), self.values[..., 1:].shape)
        slopes = _pchip_slopes(widths, xp.diff(self.values) / widths)
        return slopes[..., :-1] * widths, slopes[..., 1:] * widths


def _namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of them is JAX's, or else NumPy."""
    for array in arrays:
        if not isinstance(array, np.ndarray | float | int | list):
            return array.__array_namespace__()
    return np


def _take(array: Any, index: Any) -> Any:
    return array.take(index, axis=-1)


def _spread(times: Any, duration: float) -> Any:
    """Sorted, and moved only as far as it takes to keep `MIN_GAP` from each other and from both ends."""
    xp, gap = _namespace(times), MIN_GAP * duration
    times, room = xp.sort(times, axis=-1), gap * xp.arange(1, times.shape[-1] + 1)
    spare = times - room
    needed = xp.clip(xp.maximum.accumulate(spare, axis=-1), 0, duration - gap * (times.shape[-1] + 1))
    return xp.where(needed == spare, times, needed + room)


def _pchip_slopes(widths: Any, secants: Any) -> Any:
    """At each point (Fritsch and Butland, 1984). SciPy gives the same, but not in JAX or with times for each row."""
    xp = _namespace(secants)
    before, after = secants[..., :-1], secants[..., 1:]
    share = widths[..., :-1] / (widths[..., :-1] + widths[..., 1:])
    monotone = before * after > 0
    divisor = xp.where(monotone, (2 - share) * after + (1 + share) * before, 1)
    inner = xp.where(monotone, 3 * before * after / divisor, 0)

    def at_end(outer: Any, neighbour: Any, share: Any) -> Any:
        slope = outer + share * (outer - neighbour)
        return xp.clip(slope, xp.minimum(0, 3 * outer), xp.maximum(0, 3 * outer))

    first = at_end(before[..., :1], after[..., :1], share[..., :1])
    last = at_end(after[..., -1:], before[..., -1:], 1 - share[..., -1:])
    return xp.concatenate([first, inner, last], axis=-1)
