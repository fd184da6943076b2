"""Choosing the scenarios that best fill the gaps between the failures found."""

import heapq
from collections.abc import Callable

import numpy as np
from scipy.special import stdtr

from falsify.core.arrays import Array
from falsify.core.sizes import affordable
from falsify.search.distances import rough_squared_distances
from falsify.search.mcmc import PriorPCN

MOST_FAILURES = 4096  # Those remembered, so that the work for each simulation stays bounded.
FEWEST_CENTROIDS, CENTROIDS_PER_PICK = 128, 3  # The candidates, with half as many plain particles.
FEWEST_NEIGHBOURS, MOST_NEIGHBOURS = 3, 12  # The particles that make a centroid: more in more dimensions.
OTHER_REGION = 4  # A neighbour at this many times the usual squared distance belongs to another region.
DEGREES_OF_FREEDOM = 4  # The surrogate's errors have heavy tails.
CAUTION = 1.5  # The power of a candidate's chance to fail, which the surrogate overstates for the best ones.


class Cover:
    """The failures found. `unit` and `predict` take latent points; distances are those of the unit box."""

    def __init__(
        self,
        kernel: PriorPCN,
        unit: Callable[[Array], Array],
        predict: Callable[[Array], tuple[Array, Array]],
    ) -> None:
        self._prior, self._rng, self._unit, self._predict = kernel.prior, kernel.rng, unit, predict
        self.failures = np.empty((0, kernel.prior.dim))
        self._units = unit(kernel.centre[None])[:0]

    def add(self, latent: Array, units: Array) -> None:
        most = affordable(MOST_FAILURES, self._prior.dim)
        rows = self._rng.permutation(len(self.failures) + len(latent))[:most]
        self.failures = np.vstack([self.failures, latent])[rows]
        self._units = np.vstack([self._units, units])[rows]

    def place(self, count: int, particles: Array, weights: Array, pending: Array) -> Array:
        """Up to `count` scenarios that, if they fail, bring the most particles near to a failure.

        The `pending` ones, whose results are due, are taken for failures.
        """
        units = self._unit(particles)
        tried = max(affordable(FEWEST_CENTROIDS, self._prior.dim), CENTROIDS_PER_PICK * count)
        means = centroids(particles, rough_squared_distances(units[:tried], units))
        candidates = np.vstack([means[self._prior.contains(means)], particles[: tried // 2]])
        squares = rough_squared_distances(self._unit(candidates), units)
        if len(covered := np.vstack([self._units, self._unit(pending)]) if len(pending) else self._units):
            gaps = rough_squared_distances(covered, units).min(axis=0)
            near = np.median(gaps) / 2
        else:
            gaps, near = np.full(len(units), squares.max()), np.median(squares)
        # The loss levels off with distance. If it did not, a few far particles would outweigh a crowd.
        squares, gaps = (part / (part + near + 1e-30) for part in (squares, gaps))
        mean, deviation = self._predict(candidates)
        chance = stdtr(DEGREES_OF_FREEDOM, mean / deviation) ** CAUTION
        return candidates[greedy(count, squares, gaps, weights.astype(np.float32), chance)]


def centroids(points: Array, squares: Array) -> Array:
    """For each row of squared distances to `points`, the mean of the nearest few: a step of Lloyd (1982).

    In many dimensions a centroid lies nearer to the points about it than they do to each other.
    """
    count = min(max(round(2 * points.shape[1] ** 0.5), FEWEST_NEIGHBOURS), MOST_NEIGHBOURS)
    nearest = np.argpartition(squares, count - 1, axis=1)[:, :count]
    reach = np.take_along_axis(squares, nearest, axis=1)
    limit = np.maximum(OTHER_REGION * np.median(reach), reach.min(axis=1, keepdims=True))
    weights = (reach <= limit)[..., None]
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
