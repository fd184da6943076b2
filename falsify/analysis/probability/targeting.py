"""Spend the last part of a budget where failure is predicted, with the predictions as control variates.

    P(fails) = E[c] + E[fails - c],  for any predicted chance c.

The first term needs no simulation, and comes from a large pool of draws. The second comes from all the simulated
draws, each weighted by how densely its surroundings were sampled. No part of the prior is sampled much less densely
than by Monte Carlo, so the interval also covers failures that the predictions know nothing of.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize

from falsify.analysis.probability.events import Events
from falsify.analysis.probability.interval import bounded_sum
from falsify.analysis.probability.risk import FOLDS, Risk
from falsify.core.arrays import Array
from falsify.core.prior import Prior

FLOORS = (0.96, 0.93, 0.85, 0.8, 0.75)
"""The least density of draws that a design may have anywhere, as a share of Monte Carlo's."""
SAFE_FLOOR = 0.93
"""Down to here, a useless model widens the interval by under a tenth. A lower floor needs evidence."""
GAIN, CLEAR_GAIN = 0.97, 0.85
"""Forecast widths beside Monte Carlo's: one that is worth a design, and one that allows a lower floor."""
SKILL = 0.95
"""The squared error of useful predictions, beside that of always predicting the rate."""
TARGETED_PERCENT = 30
"""The last part of the budget, which a design places. What the floor asks of it is spread evenly."""
DOUBT = 0.1
"""The chance of passing that is allowed where a model is sure of failure, so that draws go there too."""


@dataclass(frozen=True)
class Design:
    """Plain draws followed by targeted ones. Densities count draws, so Monte Carlo's is the budget everywhere."""

    plain: int
    chances: Array
    """For each draw, the predicted chance of each of the `Events`."""
    added: Array
    """For each draw, the density of the targeted draws at its place."""
    least_added: float
    mean: Array
    variance: Array
    """Of each event's predicted chance over the pool: the mean, and the variance of that mean."""
    surprise: Array
    """For each event, the most that one draw can take from the estimate, by passing against its prediction."""

    def weights(self, count: int) -> Array:
        """Of the first `count` draws, if those are all that were simulated."""
        return 1 / (self.plain + self._progress(count) * self.added[:count])

    def interval(self, happened: Array, event: int) -> tuple[float, float, float]:
        """The estimate, and the ends of its 95% interval, from the first draws."""
        count, weights = len(happened), self.weights(len(happened))
        heaviest = 1 / (self.plain + self._progress(count) * self.least_added)
        terms = weights * (happened - self.chances[:count, event])
        estimate = float(self.mean[event] + terms.sum())
        unaided = bounded_sum(weights * happened, 0, heaviest)
        if estimate <= 0 or not happened.any():
            # The predictions would only add noise.
            return min(float(weights @ happened), 1), *unaided
        least = -min(self.surprise[event] / self._progress(count), heaviest)
        low, high = bounded_sum(terms, least, heaviest, self.mean[event], self.variance[event])
        low = low or min(unaided[0], estimate)  # What was seen to happen is not impossible.
        return min(estimate, 1), low, high

    def _progress(self, count: int) -> float:
        return (count - self.plain) / (len(self.added) - self.plain)


class Allocation(NamedTuple):
    """Neyman's allocation above a floor: a density in proportion to the deviation of a draw's error."""

    least: float
    most: float
    scale: float

    @classmethod
    def of(cls, pool: Array, least: float, total: float, most: float) -> "Allocation":
        """The one whose mean density over a pool of predicted chances is `total`."""
        deviation = _deviation(pool)

        def excess(log_scale: float) -> float:
            return float(np.mean(np.clip(np.exp(log_scale) * deviation, least, most))) - total

        ends = np.log(total / deviation.max() / 2), np.log(2 * total / deviation.min())
        return cls(least, most, float(np.exp(optimize.brentq(excess, *ends, xtol=1e-10))))

    def density(self, chances: Array) -> Array:
        return np.clip(self.scale * _deviation(chances), self.least, self.most)


def _deviation(chances: Array) -> Array:
    return np.sqrt(chances[:, 0] * (1 + DOUBT - chances[:, 0]) + 1e-12)


def _width(variance: Array, least_density: float) -> Array:
    """About that of a 95% interval. Without any variance it is 3.7 draws' worth, as when nothing fails."""
    return 3.92 * np.sqrt(variance + 0.47 / least_density**2) + 1 / least_density


def _choose_floor(events: Events, chances: Array, pool: Array, budget: int) -> float | None:
    """The floor that promises the narrowest interval, or None if Monte Carlo does about as well.

    Each is forecast twice: from the errors on the draws so far, and from the chances that the pool predicts.
    """
    happened, size = events.failed | events.unknown, FOLDS * len(pool)
    if not happened.any():
        # Failures this rare hardly move the upper end, but a few draws can tell how rare they are.
        return FLOORS[0] if pool.any() else None
    rates = np.array([happened.mean(axis=0), pool.mean(axis=0)])
    monte_carlo = _width(rates * (1 - rates) / budget, budget)
    widths = {}
    for floor in FLOORS:
        allocation = Allocation.of(pool, floor * budget, budget, size)
        seen = np.mean((happened - chances) ** 2 / allocation.density(chances)[:, None], axis=0)
        predicted = np.mean(pool * (1 - pool) / allocation.density(pool)[:, None], axis=0)
        ratios = _width(np.array([seen, predicted]) + pool.var(axis=0) / size, floor * budget) / monte_carlo
        if floor >= SAFE_FLOOR or ratios[0].max() < CLEAR_GAIN:
            widths[floor] = ratios[:, 0].mean()
    best = min(widths, key=widths.__getitem__)
    return best if widths[best] < GAIN else None


def plan(
    prior: Prior,
    risk: Risk,
    plain: Array,
    events: Events,
    budget: int,
    pool_size: int,
    rng: np.random.Generator,
) -> tuple[Array, Design] | None:
    """The latent points that complete the budget, and their design. None if Monte Carlo does about as well.

    `plain` are the latent points drawn so far, and `events` the results of the first of them. What is left of the
    budget must divide equally among the folds.
    """
    chances, added = risk.of_plain(plain), np.empty(len(plain))
    chosen, moments, surprises, floor = [], [], [], None
    for fold in range(FOLDS):
        latent = prior.sample(rng, pool_size // FOLDS)
        pool, size = risk.of_fold(latent, fold), FOLDS * len(latent)
        floor = floor or _choose_floor(events, chances[: len(events.failed)], pool, budget)
        if floor is None:
            return None
        allocation = Allocation.of(pool, floor * budget, budget, len(plain) + size)
        added[fold::FOLDS] = allocation.density(chances[fold::FOLDS]) - len(plain)
        density = allocation.density(pool)
        rows = _systematic(density - len(plain), (budget - len(plain)) // FOLDS, rng)
        chosen.append((latent[rows], pool[rows], density[rows] - len(plain)))
        moments.append((pool.mean(axis=0), pool.var(axis=0) / size))
        surprises.append(np.max(pool / density[:, None], axis=0))
    order = rng.permutation(budget - len(plain))  # So that a run that is cut short is still a fair sample.
    latent, pool, density = (np.concatenate(column)[order] for column in zip(*chosen, strict=True))
    mean, variance = np.mean(moments, axis=0)
    # Chances that predict an event no better than its rate are good only for ranking, and the rate replaces them.
    rate = events.failed.mean(axis=0)
    skilled = np.mean((events.failed - chances[: len(events.failed)]) ** 2, axis=0) < SKILL * rate * (
        1 - rate
    )
    return latent, Design(
        plain=len(plain),
        chances=np.where(skilled, np.vstack([chances, pool]), rate),
        added=np.r_[added, density],
        least_added=allocation.least - len(plain),
        mean=np.where(skilled, mean, rate),
        variance=np.where(skilled, variance, 0),
        surprise=np.where(skilled, np.max(surprises, axis=0), rate / allocation.least),
    )


def _systematic(density: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` rows, each taken with a probability in proportion to its density (Madow, 1949)."""
    edges = np.cumsum(density)
    return np.searchsorted(edges, (np.arange(count) + rng.random()) * edges[-1] / count)
