"""Choosing the scenarios that best fill the gaps between the failures found."""

import heapq
from collections.abc import Callable

import numpy as np
from scipy.special import stdtr

from falsify.core.arrays import Array
from falsify.core.sizes import affordable
from falsify.search.samplers.auto.particles import Walk
from falsify.search.samplers.auto.surrogate import Prediction, squared_distances

NEIGHBOURS = 6
MOST_FAILURES = 4096
"""Failures remembered, so that the work for each simulation stays bounded."""


class Cover:
    """The failures found. `unit` and `predict` take latent points; distances are those of the unit box."""

    def __init__(
        self, walk: Walk, unit: Callable[[Array], Array], predict: Callable[[Array], Prediction]
    ) -> None:
        self._walk, self._rng, self._unit, self._predict = walk, walk.rng, unit, predict
        self.failures = np.empty((0, walk.prior.dim))
        self._units = unit(walk.centre[None])[:0]

    def add(self, latent: Array, units: Array) -> None:
        most = affordable(MOST_FAILURES, self._walk.prior.dim)
        rows = self._rng.permutation(len(self.failures) + len(latent))[:most]
        self.failures, self._units = (
            np.vstack([self.failures, latent])[rows],
            np.vstack([self._units, units])[rows],
        )

    def place(self, count: int, particles: Array, weights: Array) -> Array:
        """Up to `count` scenarios that, if they fail, bring the most particles near to a failure."""
        units = self._unit(particles)
        middle = units.mean(axis=0)
        targets = (units - middle).astype(np.float32)

        def squares_from(others: Array) -> Array:
            return squared_distances((others - middle).astype(np.float32), targets)

        tried = max(affordable(128, self._walk.prior.dim), 3 * count)
        means = centroids(particles, squares_from(units[:tried]))
        candidates = np.vstack([means[self._walk.prior.contains(means)], particles[: tried // 2]])
        squares = squares_from(self._unit(candidates))
        if len(self.failures):
            gaps = squares_from(self._units).min(axis=0)
            near = np.median(gaps) / 2
        else:
            gaps, near = np.full(len(units), squares.max()), np.median(squares)
        # The loss levels off with distance. If it did not, a few far particles would outweigh a crowd.
        squares, gaps = (part / (part + near + 1e-30) for part in (squares, gaps))
        mean, deviation, _ = self._predict(candidates)
        chance = stdtr(4, mean / deviation) ** 1.5
        return candidates[greedy(count, squares, gaps, weights.astype(np.float32), chance)]


def centroids(points: Array, squares: Array) -> Array:
    """For each row of squared distances to `points`, the mean of the nearest few: a step of Lloyd (1982).

    In many dimensions a centroid lies nearer to the points about it than they do to each other.
    """
    nearest = np.argpartition(squares, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS]
    reach = np.take_along_axis(squares, nearest, axis=1)
    # A neighbour much farther off than is usual belongs to another region.
    weights = (reach <= np.maximum(4 * np.median(reach), reach.min(axis=1, keepdims=True)))[..., None]
    return np.sum(points[nearest] * weights, axis=1) / weights.sum(axis=1)


def greedy(count: int, losses: Array, gaps: Array, weights: Array, chance: Array) -> Array:
    """Pick, best first, up to `count` candidates that most reduce the weighted sum of each target's least loss.

    `losses` is (candidates, targets), `gaps` is each target's least loss so far, and a candidate counts with
    probability `chance`. This is facility location by the lazy greedy rule (Minoux, 1978). Candidates that
    gain nothing are left out.
    """
    gains = np.maximum(gaps - losses, 0) @ weights * chance
    queue = sorted(zip((-gains).tolist(), range(len(gains)), strict=True))
    picks: list[int] = []
    while queue and len(picks) < count:
        _, best = heapq.heappop(queue)
        gain = float(np.maximum(gaps - losses[best], 0) @ weights * chance[best])
        if gain <= 0:
            continue
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, best))
        else:
            picks.append(best)
            gaps = np.minimum(gaps, losses[best])
    return np.array(picks, dtype=int)
