"""Particles that follow the prior where a cheap score, such as a surrogate of the cost, is above a level."""

from collections.abc import Callable

import numpy as np

from falsify.core.arrays import Array
from falsify.core.prior import Prior
from falsify.core.sizes import MANY_INPUTS

Score = Callable[[Array], Array]

MOVES = 5
MOST_LEVELS = 8
"""Each level keeps a sixth of the last, so one descent reaches about one prior sample in ten million."""


class Walk:
    """Metropolis steps that leave any prior unchanged."""

    def __init__(self, prior: Prior, draws: Array, rng: np.random.Generator) -> None:
        self.prior, self.rng = prior, rng
        self.centre, self.spread = draws.mean(axis=0), draws.std(axis=0) + 1e-12
        if prior.dim > MANY_INPUTS:  # The errors of so many estimates would add up, and reject every step.
            self.centre, self.spread = np.zeros(prior.dim), np.ones(prior.dim)
        self._rare = np.quantile(prior.energy(draws)[0], 0.95)

    def rarity(self, latent: Array) -> Array:
        """Zero for typical points of the prior, and rising beyond, as at corners."""
        return np.maximum(self.prior.energy(latent)[0] - self._rare, 0) / 2

    def plausibility(self, latent: Array) -> Array:
        """Weights that sum to 1: equal for typical points of the prior, and falling off with `rarity`."""
        rarity = self.rarity(latent)
        weights = np.exp(rarity.min() - rarity)
        return weights / weights.sum()

    def step(self, latent: Array, size: Array) -> tuple[Array, Array]:
        """Proposals, and which the prior accepts. `size` is from 0 to 1, and broadcasts against `latent`.

        w' = sqrt(1 - h^2) w + h xi in whitened coordinates (pCN; Cotter et al., 2013), corrected for the
        prior's departure from a Gaussian. A Gaussian prior accepts nearly all, in any dimension.
        """
        size = np.minimum(size, 1)
        before = (latent - self.centre) / self.spread
        after = np.sqrt(1 - size**2) * before + size * self.rng.standard_normal(latent.shape, np.float32)
        moved = self.centre + self.spread * after
        odds = self.prior.energy(latent)[0] - self.prior.energy(moved)[0]
        odds += 0.5 * np.einsum("ij,ij->i", after - before, after + before)
        return moved, (-self.rng.standard_exponential(len(latent)) < odds) & self.prior.contains(moved)


class Cloud:
    """Lasts from batch to batch, so that it mixes; a fresh quarter each time finds and weighs new regions."""

    def __init__(self, walk: Walk, draws: Array, pool: int) -> None:
        self.walk, self.rng = walk, walk.rng
        self.pool = np.resize(draws, (pool, walk.prior.dim))
        """Follows the prior. It walks and is not drawn anew, since a constrained prior can be slow to draw from."""
        self._particles = draws[:0]
        self._pool_size, self._size = 1.0, 0.5

    def stir(self) -> None:
        moved, accepted = self.walk.step(self.pool, np.array(self._pool_size))
        self.pool[accepted] = moved[accepted]
        self._pool_size = _adapted(self._pool_size, accepted)

    def draw(
        self, count: int, score: Score, level: float, seeds: Array, stride: Array
    ) -> tuple[Array, Array]:
        """Up to `count` shuffled particles above `level`, or the highest level in reach, and their weights.

        Some start from `seeds`, so that no known region is lost. Those say nothing of a region's probability,
        so they weigh little and are not kept. `stride` scales each coordinate's steps.
        """
        latent, values, level = self._descend(count // 4, score, level, stride)
        if not len(seeds):
            return latent, np.ones(len(latent))
        old = self.rng.permutation(self._particles)[: count * 3 // 5]
        others = np.vstack([old, self.rng.choice(seeds, count // 8, p=self.walk.plausibility(seeds))])
        latent, values = np.vstack([latent, others]), np.r_[values, score(others)]
        sown = np.arange(len(latent)) >= len(latent) - count // 8
        kept = np.resize(self.rng.permutation(np.flatnonzero(~sown & (values >= level))), count - count // 8)
        rows = self.rng.permutation(np.r_[kept, np.flatnonzero(sown)])
        latent, _, self._size = self._move(latent[rows], values[rows], score, level, self._size, stride)
        self._particles = latent[~sown[rows]]
        return latent, np.where(sown[rows], 0.1, 1)

    def _descend(self, count: int, score: Score, level: float, stride: Array) -> tuple[Array, Array, float]:
        """Subset simulation (Au and Beck, 2001): from the prior, through rising levels."""
        latent, values, size = self.pool, score(self.pool), 0.6
        for _ in range(MOST_LEVELS):
            reached = min(level, np.sort(values)[-min(count, len(values)) // 6])
            rows = np.resize(self.rng.permutation(np.flatnonzero(values >= reached)), count)
            latent, values, size = self._move(latent[rows], values[rows], score, reached, size, stride)
            if reached == level:
                break
        return latent, values, reached

    def _move(
        self, latent: Array, values: Array, score: Score, level: float, size: float, stride: Array
    ) -> tuple[Array, Array, float]:
        for _ in range(MOVES):
            sizes = size * stride * self.rng.lognormal(0, 0.5, (len(latent), 1))
            moved, accepted = self.walk.step(latent, sizes)
            scores = np.full(len(latent), -np.inf)
            if accepted.any():
                scores[accepted] = score(moved[accepted])
            accepted &= scores >= np.minimum(level, values)  # A seed below the level may only climb.
            latent, values = np.where(accepted[:, None], moved, latent), np.where(accepted, scores, values)
            size = _adapted(size, accepted)
        return latent, values, size


def _adapted(size: float, accepted: Array) -> float:
    """The next step size, aiming at 35% of steps accepted."""
    return float(np.clip(size * np.exp(1.5 * (accepted.mean() - 0.35)), 1e-6, 2))
