"""A requirement's distance to violation, free of units."""

import numpy as np

from falsify.core.arrays import Array
from falsify.requirements.predicates import Distance, Predicates, elapsed

FIRST_TRACES = 16  # Those that set the spreads and the times.
SPREAD_QUANTILE = 0.75  # Of how far those traces lie from their median, which one runaway trace cannot move.
STEADY = 1e-6  # As a share of a number's size, the difference that is mere rounding.
STEADY_SPREAD = 0.1  # As a share of a predicate's size, the spread of one that differs by no more.
LINEAR = 4  # Beyond so many spreads a margin grows only as its logarithm.


class Guide:
    """It takes predicates as `Predicates.sample` gives them, and needs to be told one trace before it is `ready`."""

    distance: Distance

    def __init__(self, predicates: Predicates) -> None:
        self.predicates, self.first = predicates, predicates.blank(0)
        self.time = np.empty(0)
        """That of the longest trace since its start. All are laid on it."""
        self.origin = 0.0
        """The first stamp of that trace."""
        self.frozen = False
        """Once set, the distance of a trace no longer changes."""

    @property
    def ready(self) -> bool:
        return len(self.first) > 0

    def tell(self, sampled: Array) -> None:
        if self.frozen or not len(sampled := sampled[complete(sampled)]):
            return
        first = self.first = np.concatenate([self.first, sampled])[:FIRST_TRACES]
        self.frozen = len(first) == FIRST_TRACES
        longest = first[:, 0, -1].argmax()
        if not np.array_equal(time := np.unique(elapsed(first)[longest]).astype(float), self.time):
            self.time, self.origin = time, float(first[longest, 0, 0])
            self.distance = self.predicates.distance(time)
        values = self._aligned(first)
        spread = np.quantile(np.abs(values - np.median(values, axis=0)).mean(axis=2), SPREAD_QUANTILE, axis=0)
        size = np.abs(values).mean(axis=(0, 2))
        spread = np.where(spread > STEADY * size, spread, STEADY_SPREAD * size)
        unitless = np.array([member.mode for member in self.predicates.members]) | (spread == 0)
        self._spread = np.where(unitless, 1, spread)[:, None]

    def margins(self, sampled: Array) -> Array:
        """(n, predicates, time), in their spreads."""
        return LINEAR * np.arcsinh(self._aligned(sampled) / self._spread / LINEAR)

    def __call__(self, sampled: Array) -> Array:
        """How far each trace is from the other verdict. Bins blur the edge, so only the judge knows on which side."""
        return np.abs(self.distance(self.margins(sampled)))

    def _aligned(self, sampled: Array) -> Array:
        """At the common times. A trace that ended early keeps its last values."""
        bins = np.sum(elapsed(sampled)[..., None] <= self.time + STEADY * self.time[-1], axis=1) - 1
        return np.take_along_axis(sampled[:, 1:], bins[:, None].clip(0), axis=2).astype(float)


def complete(sampled: Array) -> Array:
    return np.asarray(np.isfinite(sampled).all(axis=(1, 2)))
