"""Moving a chain on from the failures that a search already has."""

import numpy as np

from falsify.analysis.distinct import SEPARATION
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem
from falsify.core.sizes import affordable
from falsify.search.distances import squared_distances
from falsify.search.mcmc import PriorPCN

REMEMBERED = 2000  # The latest failures, which bounds the time of a step.
PLACES = 6  # Tried for a scenario that the prior can relocate.
STEPS = np.geomspace(0.05, 0.7, 12)  # Of pCN. Longer ones fail little more often than fresh draws.
PRIOR_DRAWS = 256
BLOCK = 32  # Points whose candidates are compared at once.


class KnownFailures:
    """Failures so far, and where to go next from a point that would only repeat one. It simulates nothing."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.prior, self.space, self.rng = problem.prior, problem.system.space, rng
        draws = self.prior.sample(rng, affordable(PRIOR_DRAWS, self.prior.dim))
        self._kernel = PriorPCN(self.prior, draws, rng)
        self.relocates = self.prior.relocate(rng, draws[:1]) is not None
        self.latent, self._unit = draws[:0], self.space.unit(self.prior.decode(draws))[:0]

    def __len__(self) -> int:
        return len(self.latent)

    def add(self, evaluations: Evaluations) -> None:
        if not evaluations.failed.any():
            return
        failures, most = evaluations[evaluations.failed], affordable(REMEMBERED, self.space.low.size)
        self.latent = np.vstack([self.latent, failures.latent])[-most:]
        self._unit = np.vstack([self._unit, self.space.unit(failures.ev)])[-most:]

    def cover(self, latent: Array) -> Array:
        """Which points would not count as distinct, if they failed."""
        if not len(self._unit) or not len(latent):
            return np.zeros(len(latent), dtype=bool)
        unit = self.space.unit(self.prior.decode(latent))
        blocks = np.array_split(unit, 1 + len(unit) // REMEMBERED)
        nearest = np.concatenate([squared_distances(block, self._unit).min(axis=1) for block in blocks])
        return nearest < SEPARATION**2 * unit.shape[1]

    def leave(self, latent: Array) -> tuple[Array, Array]:
        """For each point a like one that is not covered, and whether there is one.

        It is the same scenario in another place if the prior knows of places, and else the shortest step that will do.
        """
        onward, found = latent.copy(), np.zeros(len(latent), dtype=bool)
        block = affordable(BLOCK, self.space.low.size, least=1)
        for first in range(0, len(latent), block):
            rows = slice(first, first + block)
            onward[rows], found[rows] = self._leave(latent[rows])
        return onward, found

    def _leave(self, latent: Array) -> tuple[Array, Array]:
        count, dim = latent.shape
        candidates, free = self._kernel.propose(
            np.tile(latent, (len(STEPS), 1)), STEPS.repeat(count)[:, None]
        )
        if (places := self.prior.relocate(self.rng, np.tile(latent, (PLACES, 1)))) is not None:
            candidates, free = np.vstack([places, candidates]), np.append(self.prior.contains(places), free)
        free[free] = ~self.cover(candidates[free])
        free = free.reshape(-1, count)
        first_free = candidates.reshape(-1, count, dim)[free.argmax(axis=0), np.arange(count)]
        return first_free, np.asarray(free.any(axis=0))
