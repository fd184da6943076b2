"""What each latent coordinate stands for, as far as a search can tell."""

import numpy as np

from falsify.core.arrays import Array
from falsify.core.problem import Problem
from falsify.ev.inputs import Inputs

EXTREME = 3.5  # In the prior's standard deviations.
DRIFT = 0.01  # The most that a bounded input moves in the unit box, at twice that distance.


class Layout:
    """Each array has an entry for each coordinate. Under a prior that mixes the inputs, all are plain constants."""

    def __init__(self, problem: Problem) -> None:
        space, dim = problem.system.space, problem.prior.dim
        self.inputs = space if isinstance(space, Inputs) and space.low.size == dim else None
        self.signal = np.full(dim, -1)
        """The number of the signal whose value or time it is, or -1 for a constant."""
        self.timing = np.zeros(dim, dtype=bool)
        """Whether it is the time of a control point."""
        self.place, self.points = np.zeros(dim, int), np.ones(dim, int)
        """Its place among the values or the times of its signal, and how many those are."""
        self.signals: dict[str, slice] = {}
        """The coordinates of each signal's values."""
        for item, columns in zip(self.inputs.inputs, self.inputs.columns, strict=True) if self.inputs else ():
            if item.points > 1 and not item.times_of:
                self.signals[item.name] = columns
            if (name := item.times_of or item.name) in self.signals:
                self.signal[columns] = list(self.signals).index(name)
                self.timing[columns] = bool(item.times_of)
                self.place[columns], self.points[columns] = np.arange(item.points), item.points
        self.constant = self.signal < 0
        self.bounded = _bounded(problem) & ~self.timing
        """Whether far out in the prior it stands for a bound of its input, which is then worth trying."""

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
    if space.low.size != dim:
        return np.zeros(dim, dtype=bool)
    near, far = (
        space.unit(problem.prior.decode(np.outer([z, -z], np.ones(dim)))) for z in (EXTREME, 2 * EXTREME)
    )
    return np.abs(far - near).max(axis=0) < DRIFT
