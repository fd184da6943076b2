"""Scenarios that earlier results point to: their failures, and those that a model of them expects to fail.

The results may be of an older system, so they stay here. The rest of the search learns only from today's, and a
misleading history costs no more than the simulations that it is given.
"""

from functools import partial

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome
from falsify.core.sizes import MANY_INPUTS, affordable
from falsify.search.distances import farthest_points, squared_distances
from falsify.search.mcmc import Points
from falsify.search.samplers.auto.context import Context
from falsify.search.samplers.auto.local_search import OFFSPRING, LocalSearch
from falsify.search.surrogates import GaussianProcess
from falsify.search.warping import OutputWarping

MOST_RETRIED = 24  # Of the earlier failures.
MEMORY = 600  # The earlier results that the model rests on. Half are those nearest to failure.
FIRST_STEPS, STEPS = 60, 3  # Of learning: from the history, and for each later batch.
PATIENCE = 120  # The scenarios that the model may propose, if the history came near to failing.
HEAD_START = 4  # The first ones are the model's best, and do not wait for their turn.
OPTIMISMS = (0.5, 1, 2)  # In deviations.
PARENTS = 32  # The nearest misses, from which the model's best is looked for.
APART = 0.01  # The least squared distance between its proposals, in its own metric.


class WarmStart:
    """For one requirement, or the whole cost. `cost` is above zero where an earlier scenario failed."""

    def __init__(self, context: Context, latent: Array, cost: Array) -> None:
        self._context, worst = context, np.argsort(-cost, kind="stable")
        failures = latent[worst[: np.sum(cost > 0)]]
        self._retries = (
            failures[farthest_points(context.unit(failures), MOST_RETRIED)] if len(failures) else failures
        )
        half = affordable(MEMORY, latent.shape[1], least=64) // 2
        rows = np.r_[worst[:half], context.rng.permutation(worst[half:])[:half]]
        self._latent, self._cost, self._earlier = latent[rows], cost[rows], len(rows)
        self._warping = OutputWarping(0.0)
        self._warping.tell(cost, np.ones(len(cost), dtype=bool))
        informative = latent.shape[1] <= MANY_INPUTS and np.ptp(self._warping(cost)) > 0
        gained, left = cost.max() - np.median(cost), min(cost.max(), 0)
        self._patience = PATIENCE * (gained / (np.hypot(gained, left) or 1)) ** 2 if informative else 0
        self._model = GaussianProcess(context.features.dim + 1, context.rng)
        self._local = LocalSearch(context.kernel, self._features, self._model, 0.0)
        self._tried, self._optimised = latent[:0], 0
        self.asked = 0

    @property
    def active(self) -> bool:
        return len(self._retries) > 0 or self.asked < self._patience

    def tell(self, latent: Array, cost: Array) -> None:
        """Today's results, with NaN where there was no verdict. The model's work ends at the first failure."""
        if np.any(cost > 0):
            self._patience = 0
        if self.asked < self._patience:
            self._local.tell(latent, cost)
            room = slice(max(self._earlier + 2 * PATIENCE - len(self._cost), 0))
            self._latent, self._cost = np.vstack([self._latent, latent[room]]), np.r_[self._cost, cost[room]]

    def ask(self, least: int) -> Array:
        """Up to `least` latent points or, once local searches take part, a few more."""
        searching = self._optimised >= HEAD_START
        if len(self._retries):
            proposed, self._retries = np.split(self._retries, [least])
            self.asked += len(proposed)
        else:
            known = self._fit()
            parts = [self._optimise(known) for _ in range(1 if searching else min(least, HEAD_START))]
            count = max(least - len(parts), OFFSPRING * searching)
            proposed = np.vstack([*parts, self._local.ask(count, known) if count else known.latent[:0]])
            self.asked += len(parts) + count
        self._tried = np.vstack([self._tried, proposed])
        return proposed

    def _fit(self) -> Points:
        x = self._features(self._latent, np.arange(len(self._latent)) >= self._earlier)
        y = self._warping(self._cost)
        self._model.learn(x, y, STEPS if self._optimised else FIRST_STEPS)
        self._model.fit(x, y)
        outcome = np.select(
            [self._cost > 0, self._cost <= 0], [Outcome.FAILED, Outcome.PASSED], Outcome.ERRORED
        )
        return Points(self._latent, self._cost, outcome)

    def _optimise(self, known: Points) -> Array:
        score = partial(self._score, OPTIMISMS[self._optimised % len(OPTIMISMS)])
        parents = known.latent[np.argsort(-known.cost, kind="stable")[:PARENTS]]
        best = self._context.mutations.minimise(score, parents, 1.0, self._novel)
        self._tried, self._optimised = np.vstack([self._tried, best]), self._optimised + 1
        return best

    def _score(self, optimism: float, latent: Array) -> Array:
        mean, deviation = self._model.predict(self._features(latent))
        return -mean - optimism * deviation

    def _novel(self, latent: Array) -> Array:
        if not len(latent) or not len(self._tried):
            return latent
        new, tried = (self._model.embed(self._features(points)) for points in (latent, self._tried))
        return latent[squared_distances(new, tried).min(axis=1) > APART]

    def _features(self, latent: Array, today: Array | bool = True) -> Array:
        """The last says whether it is today's, so that the model can learn how the system has changed."""
        return np.column_stack([self._context.features(latent), np.broadcast_to(today, len(latent))])
