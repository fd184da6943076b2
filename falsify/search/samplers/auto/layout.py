"""What each latent coordinate stands for, as far as a search can tell."""

import numpy as np

from falsify.core.arrays import Array
from falsify.core.problem import Problem
from falsify.ev.composite import Composite, each_input, inputs_of

EXTREME = 3.5  # In the prior's standard deviations.
DRIFT = 0.01  # The most that a bounded input moves in the unit box, at twice that distance.


class Layout:
    """Each array has an entry for each coordinate. Under a prior that mixes the inputs, all are plain constants."""

    def __init__(self, problem: Problem) -> None:
        space, dim = problem.system.space, problem.prior.dim
        self.inputs = inputs_of(space) if space.low.size == dim or isinstance(space, Composite) else None
        self.shift = dim - space.low.size if self.inputs else 0
        """From an input's columns in an EV to its coordinates. A scene before it may have fewer of those."""
        self._times: list[slice] = []
        self.signal = np.full(dim, -1)
        """The number of the signal whose value or time it is, or -1 for a constant."""
        self.timing = np.zeros(dim, dtype=bool)
        """Whether it is the time of a control point."""
        self.place, self.points = np.zeros(dim, int), np.ones(dim, int)
        """Its place among the values or the times of its signal, and how many those are."""
        self.signals: dict[str, slice] = {}
        """The columns of each signal's values in an EV."""
        self.bounded = _bounded(problem)
        """Whether far out in the prior it stands for a bound of its input, which is then worth trying."""
        for item, columns in each_input(space) if self.inputs else ():
            own = slice(columns.start + self.shift, columns.stop + self.shift)
            if item.points > 1 and not item.times_of:
                self.signals[item.name] = columns
            if (name := item.times_of or item.name) in self.signals:
                self.signal[own] = list(self.signals).index(name)
                self.timing[own] = bool(item.times_of)
                self.place[own], self.points[own] = np.arange(item.points), item.points
                self._times += [own] * bool(item.times_of)
            self.bounded[own] &= not (item.times_of or item.is_place)
        self.constant = self.signal < 0

    def canonical(self, quantiles: Array) -> Array:
        """With the times of each signal sorted."""
        quantiles = quantiles.copy()
        for coordinates in self._times:
            quantiles[..., coordinates].sort(axis=-1)
        return quantiles

    def input_time(self, origin: float, elapsed: Array) -> Array:
        """A trace's times, as those of the signals. One that lies outside them has a clock of its own."""
        overlaps = self.inputs and -elapsed[-1] < origin < self.inputs.duration
        return origin + elapsed if overlaps else elapsed

    def before(self, time: float) -> Array:
        """The coordinates that may act on a system up to this time."""
        if not self.inputs or not self.signals or self.timing.any():
            return np.ones(len(self.signal), dtype=bool)
        return (self.place - 1) * self.inputs.duration < time * self.points


def _bounded(problem: Problem) -> Array:
    space, dim = problem.system.space, problem.prior.dim
    own = dim if space.low.size == dim else space.inputs.low.size if isinstance(space, Composite) else 0
    bounded = np.zeros(dim, dtype=bool)
    if own and not space.summarised:
        near, far = (
            space.unit(problem.prior.decode(np.outer([z, -z], np.ones(dim)))) for z in (EXTREME, 2 * EXTREME)
        )
        bounded[-own:] = np.abs(far - near).max(axis=0)[-own:] < DRIFT
    return bounded
