"""Local searches from passing scenarios that hint at a failure region not yet found."""

from dataclasses import dataclass

import numpy as np

from falsify.core.arrays import Array
from falsify.search.samplers.auto.features import Features
from falsify.search.samplers.auto.particles import Walk
from falsify.search.samplers.auto.surrogate import Surrogate, squared_distances
from falsify.search.samplers.auto.warping import USUAL

STEPS_EACH = 3
"""Simulations that a climber gets in one batch."""
TRIALS = 32
"""Candidates screened for each of them, in each of two rounds."""
FIRST_STEP, LAST_STEP = 0.35, 0.04
"""In the prior's standard deviations."""
THRIFT = 0.1
"""Once a failure is known, the height that a climber gives up to stay e times as probable under the prior."""


@dataclass
class Climber:
    latent: Array
    cost: float
    step: float = FIRST_STEP
    batches: int = 0


class Climbs:
    """Each is an evolution strategy whose step grows on success and shrinks otherwise (Rechenberg, 1973).

    The surrogate only screens the steps; true costs judge them. A climb ends at a failure, at a top that
    passes, such as a decoy's, or on the slope of a hill that is already known.
    """

    def __init__(self, walk: Walk, features: Features, threshold: float) -> None:
        self._walk, self._rng, self._features, self._threshold = walk, walk.rng, features, threshold
        self._climbers: list[Climber] = []
        self._asked: list[Climber] = []

    def ask(self, count: int, surrogate: Surrogate, latent: Array, cost: Array, untried: Array) -> Array:
        """Up to `count` latent points. `surrogate` was fitted to `latent`, which had these costs.

        New climbs start from rows that are `untried`, and clear that mark.
        """
        x = self._features(latent)
        if self._climbers:
            alone, _ = peaks(surrogate, x, self._features(np.array([c.latent for c in self._climbers])))
            self._climbers = [c for c, a in zip(self._climbers, alone, strict=True) if a or c.batches < 2]
        wanted = -(-count // STEPS_EACH)
        if (missing := wanted - len(self._climbers)) > 0:
            rows = self._leads(surrogate, x, cost, untried)[:missing]
            untried[rows] = False
            self._climbers += [Climber(latent[row], cost[row]) for row in rows]
        for climber in self._climbers[:wanted]:
            climber.batches += 1
        self._asked = (self._climbers[:wanted] * STEPS_EACH)[:count]
        thrift = THRIFT * np.any(cost > self._threshold)
        return self._steps(surrogate, thrift) if self._asked else latent[:0]

    def tell(self, rows: Array, latent: Array, cost: Array) -> None:
        """The results of these rows of the last `ask`. A row that is left out counts as a miss."""
        results = dict(zip(rows.tolist(), zip(latent, cost, strict=True), strict=True))
        before = [climber.cost for climber in self._asked]
        for row, climber in enumerate(self._asked):
            point, new = results.get(row, (climber.latent, -np.inf))
            climber.step = min(climber.step * (1.4 if new > before[row] else 0.8), 1)
            if new > climber.cost:
                climber.latent, climber.cost = point, new
        self._climbers = [c for c in self._climbers if c.step > LAST_STEP and c.cost <= self._threshold]
        self._asked = []

    def _leads(self, surrogate: Surrogate, x: Array, cost: Array, untried: Array) -> Array:
        """Rows, best first: the highest peaks, mixed with the points that most exceed their prediction."""
        height = surrogate.mean(x)
        rows = np.flatnonzero(untried & (cost <= self._threshold) & (height >= 1.1 * USUAL))
        alone, better = peaks(surrogate, x, x[rows])
        tops = rows[alone]
        surprises = rows[~(cost[better] > self._threshold) & (surrogate.residual[rows] > 0)]
        turn = np.full(len(x), np.inf)
        for group, merit in ((tops, height), (surprises, surrogate.residual)):
            group = group[np.argsort(-merit[group])]
            turn[group] = np.minimum(turn[group], self._rng.standard_exponential(len(group)).cumsum())
        return np.argsort(turn)[: np.isfinite(turn).sum()]

    def _steps(self, surrogate: Surrogate, thrift: float) -> Array:
        walk, count = self._walk, len(self._asked)
        start = np.array([climber.latent for climber in self._asked])[:, None]
        size = np.array([climber.step for climber in self._asked])[:, None, None] * walk.spread
        heading = np.zeros_like(start)
        for scatter in (1, 0.6):
            steps = heading + scatter * self._rng.standard_normal((count, TRIALS, walk.prior.dim))
            trials = np.clip(
                start + size * steps, walk.centre - 4 * walk.spread, walk.centre + 4 * walk.spread
            )
            flat = trials.reshape(count * TRIALS, -1)
            mean, deviation, _ = surrogate.predict(self._features(flat))
            hope = mean + deviation / 2 - thrift * walk.prior.energy(flat)[0]
            hope = np.where(walk.prior.contains(flat), hope, -np.inf).reshape(count, TRIALS)
            best = np.argsort(-hope, axis=1)[:, :4, None]
            heading = np.take_along_axis(steps, best, axis=1).mean(axis=1, keepdims=True)
        inside = np.isfinite(hope.max(axis=1))
        for row in np.flatnonzero(~inside):
            self._asked[row].step /= 2  # Every trial left the prior's support.
        self._asked = [self._asked[row] for row in np.flatnonzero(inside)]
        return trials[inside, hope.argmax(axis=1)[inside]]


def peaks(surrogate: Surrogate, known: Array, x: Array) -> tuple[Array, Array]:
    """Whether a valley parts each row of `x` from the higher `known` points nearest to it, and the nearest.

    This is the hill-valley test of Ursem (1999), made on the surrogate.
    """
    height = surrogate.mean(x)[:, None]
    squares = squared_distances(surrogate.embed(x), surrogate.embed(known))
    squares[surrogate.mean(known) <= height + 1e-4] = np.inf
    higher = np.argsort(squares, axis=1)[:, :3]
    parted = np.isinf(np.take_along_axis(squares, higher, axis=1))
    for share in (0.2, 0.5):
        between = (1 - share) * x[:, None] + share * known[higher]
        parted |= surrogate.mean(between.reshape(-1, x.shape[1])).reshape(higher.shape) < height
    return parted.all(axis=1), higher[:, 0]
