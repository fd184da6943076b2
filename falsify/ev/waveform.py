"""A signal input as the user's code receives it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.ev.variable import Interpolation


@dataclass(frozen=True)
class Waveform:
    """A function of time through evenly spaced control points; it keeps its end values outside them.

    Held points each last `duration / points`. Interpolated ones run from time 0 to `duration`.
    """

    values: Any
    """(points,), or (n, points) for a batch; a NumPy or JAX array."""
    duration: float
    interpolation: Interpolation

    @property
    def times(self) -> Array:
        return np.linspace(0, self.duration, self.values.shape[-1], endpoint=self.interpolation != "hold")

    def __call__(self, time: Any) -> Any:
        """The value at one time or an array of times. For a batch, the first axis is the scenario."""
        values, count = self.values, self.values.shape[-1]
        xp = np if isinstance(time, np.ndarray | float | int | list) else time.__array_namespace__()
        time = xp.asarray(time)
        if self.interpolation == "hold":
            # Rounding must not put a time that is meant to start a segment into the one before.
            place = time * (count / self.duration) * (1 + 3e-7)
            return values.take(xp.minimum(xp.maximum(place, 0), count - 1).astype(int), axis=-1)
        if self.interpolation == "pchip":
            return self._spline(np.clip(time, 0, self.duration))[()]
        place = xp.minimum(xp.maximum(time / self.duration, 0), 1) * (count - 1)
        index = xp.minimum(place, count - 2).astype(int)
        left, right = values.take(index, axis=-1), values.take(index + 1, axis=-1)
        return left + (place - index) * (right - left)

    @cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import PchipInterpolator  # slow to import in every worker

        return PchipInterpolator(self.times, self.values, axis=-1)
