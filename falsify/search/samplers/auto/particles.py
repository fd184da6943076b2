"""Particles that follow the prior where a surrogate predicts failure."""

from collections.abc import Callable

import numpy as np

from falsify.core.arrays import Array
from falsify.search.mcmc import FIRST_STEP, Points, PriorPCN, evaluate, subset_simulation

FRESH, OLD, SEEDED = 0.25, 0.6, 0.125  # Shares that start from the prior, the last batch and known failures.
POOL = 4  # Draws from the prior for each particle.
SEED_WEIGHT = 0.1  # Seeds say nothing of a region's probability, so they weigh little and are not kept.
MOVES, MIXING = 5, 8  # At each level, and then of all particles together.
LEVELS = 8  # Each keeps a fifth of the last, which reaches about one prior sample in ten million.


class PriorPool:
    """Points that follow the prior. They walk, since a constrained prior can be slow to draw from."""

    def __init__(self, kernel: PriorPCN, draws: Array, count: int) -> None:
        self._kernel, self._step, self._next = kernel, 1.0, 0
        self._points = np.resize(draws, (count, kernel.prior.dim))

    def __len__(self) -> int:
        return len(self._points)

    def take(self, count: int) -> Array:
        """Up to `count` of them, in turn, each after one more step."""
        rows = (self._next + np.arange(min(count, len(self)))) % len(self)
        proposed, accepted = self._kernel.propose(self._points[rows], self._step)
        self._points[rows[accepted]] = proposed[accepted]
        self._step, self._next = self._kernel.shared_step(self._step, accepted), rows[-1] + 1
        return self._points[rows]


class Particles:
    """They last from batch to batch, so that they mix. The fresh ones find and weigh new regions."""

    def __init__(self, kernel: PriorPCN, pool: PriorPool) -> None:
        self._kernel, self._rng, self._pool = kernel, kernel.rng, pool
        self._old, self._step = np.empty((0, kernel.prior.dim)), FIRST_STEP

    def draw(
        self, count: int, predict: Callable[[Array], Points], seeds: Array, stride: Array | float
    ) -> tuple[Array, Array]:
        """`count` shuffled predicted failures, or points above the highest level in reach, and their weights.

        Some start from `seeds`, so that no known region is lost. `stride` scales each coordinate's steps.
        """
        kernel, rng = self._kernel, self._rng
        fresh, level = self._fresh(self._pool.take(POOL * count), int(FRESH * count), predict, stride)
        states = Points.join(fresh, predict(rng.permutation(self._old)[: int(OLD * count)]))
        if len(seeds):
            seeds = rng.choice(seeds, int(SEEDED * count), p=kernel.plausibility(seeds))
        above = np.resize(rng.permutation(np.flatnonzero(states.score >= level)), count - len(seeds))
        order = rng.permutation(count)
        states, seeded = Points.join(predict(seeds), states[above])[order], order < len(seeds)
        visited, self._step = evaluate(
            kernel.sample_above(states, level, self._step, MIXING, stride), predict
        )
        self._old = visited[-1].latent[~seeded]
        return visited[-1].latent, np.where(seeded, SEED_WEIGHT, 1)

    def _fresh(
        self, draws: Array, count: int, predict: Callable[[Array], Points], stride: Array | float
    ) -> tuple[Points, float]:
        """`count` particles that rose from `draws` of the prior, and the level that they reached."""
        chains = min(count, len(draws)) // 2
        rising = subset_simulation(self._kernel, predict(draws), chains, MOVES, LEVELS, stride)
        _, population = evaluate(rising, predict)
        level = np.sort(population.score)[-chains]
        above = self._rng.permutation(np.flatnonzero(population.score >= level))
        return population[np.resize(above, count)], level
