"""The numbers from which the surrogate predicts a scenario's cost."""

import numpy as np

from falsify.core.arrays import Array
from falsify.core.problem import Problem
from falsify.core.sizes import MANY_INPUTS


class Features:
    """Maps latent points to rows that have unit variance under the prior, of which `draws` is a sample."""

    def __init__(self, problem: Problem, draws: Array) -> None:
        self._prior, self._space = problem.prior, problem.system.space
        # The cost is simplest in physical terms, unless those are many more, as the points of a path are.
        self._physical = self._space.low.size <= self._prior.dim and not self._space.summarised
        raw = self._raw(draws)
        self._centre, self._spread = raw.mean(axis=0), raw.std(axis=0) + 1e-9
        if self._prior.dim > MANY_INPUTS:  # The draws are then so few that a rare choice seems constant.
            self._spread = np.maximum(self._spread, self._spread.mean())
        self.dim = raw.shape[1]

    def __call__(self, latent: Array) -> Array:
        return (self._raw(latent) - self._centre) / self._spread

    def _raw(self, latent: Array) -> Array:
        if not self._physical:
            return latent
        ev = self._prior.decode(latent)
        return np.hstack([self._space.unit(ev), self._space.descriptors(ev)])
