"""Where environment variables live."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from falsify.core.arrays import Array


class Region(Protocol):
    """A part of the plane, inside the box from `low` to `high`."""

    @property
    def low(self) -> Array: ...

    @property
    def high(self) -> Array: ...

    def contains(self, points: Array) -> Array:
        """Exact membership: (..., 2) to (...)."""


@dataclass(frozen=True)
class Space:
    """The box of physical EVs. `low` and `high` have the shape of one EV."""

    low: Array
    high: Array

    def admits(self, ev: Array) -> Array:
        """Which EVs (n, ...) may be simulated."""
        inside = (self.low <= ev) & (ev <= self.high)
        return np.asarray(inside.reshape(len(ev), self.low.size).all(axis=1))

    def canonical(self, ev: Array) -> Array:
        """The same array for EVs that mean the same scenario."""
        return ev

    def table(self, ev: Array) -> Mapping[str, Array]:
        """EVs (n, ...) as named columns, where their parts have names."""
        return {}

    def features(self, ev: Array) -> Mapping[str, Array]:
        """Named columns that may explain why a scenario fails."""
        return self.table(ev)

    def descriptors(self, ev: Array) -> Array:
        """Columns (n, k) in which the cost may be simpler than in the EVs, as more inputs for a model of it."""
        return np.empty((len(ev), 0))

    def unit(self, ev: Array) -> Array:
        """EVs (n, ...) as rows of the unit box, where distances are measured."""
        span = np.where(self.high > self.low, self.high - self.low, 1.0)
        return ((self.canonical(ev) - self.low) / span).reshape(len(ev), self.low.size)

    @property
    def summarised(self) -> bool:
        """Whether `unit` gives fewer columns than an EV has numbers, as for a start with a long signal."""
        return self.unit(self.low[None]).shape[1] < self.low.size
