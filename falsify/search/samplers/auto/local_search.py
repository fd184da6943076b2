"""Local searches from passing scenarios that hint at a failure region not yet found."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from falsify.core.arrays import Array
from falsify.search.distances import nearest_better
from falsify.search.mcmc import Points, PriorPCN
from falsify.search.samplers.auto.pending import Pending, keys
from falsify.search.surrogates import GaussianProcess
from falsify.search.warping import MEDIAN

OFFSPRING = 3  # Simulations that one search gets in a batch.
FIRST_STEP, LAST_STEP, FARTHEST = 0.35, 0.04, 4  # In the prior's standard deviations.
GROW, SHRINK = 1.4, 0.8  # The step holds its size where two offspring in five succeed.
TRIALS, ELITE = 32, 4  # Candidates screened for an offspring in a round, and those that centre the next.
SCATTERS = (1, 0.6)  # Of those rounds, in steps.
OPTIMISM = 0.5  # The standard deviations that are added to a candidate's predicted cost.
PRIOR_WEIGHT = 0.1  # Once a failure is known: the warped cost given up to be e times as probable.
LOWEST_START = 1.1 * MEDIAN  # Not much below the prior's median cost.
RIVALS = 3  # The better points that valleys must part a peak from.
PROBES = (0.2, 0.5)  # Where to look for a valley, as shares of the way to a better point.
GRACE_BATCHES = 2  # Before a search can be ended for being on a known hill.


@dataclass(eq=False)
class Parent:
    latent: Array
    cost: float
    step: float = FIRST_STEP
    batches: int = 0


class LocalSearch:
    """Several evolution strategies, whose steps grow on success and shrink otherwise (Rechenberg, 1973).

    The surrogate only screens the steps; true costs judge them. A search ends at a failure, at a top that
    passes, such as a decoy's, or on the slope of a hill that is already known.
    """

    def __init__(
        self, kernel: PriorPCN, features: Callable[[Array], Array], model: GaussianProcess, threshold: float
    ) -> None:
        self._kernel, self._features, self._model, self._threshold = kernel, features, model, threshold
        self._parents: list[Parent] = []
        self._pending: Pending[tuple[Parent, float]] = Pending()
        self._visited: set[bytes] = set()

    def ask(self, count: int, known: Points) -> Array:
        """Up to `count` latent points. The model was fitted to `known`."""
        x = self._features(known.latent)
        mean = self._model.mean(x)
        # One whose offspring are in flight has nothing new to go on, so others take its turn.
        busy = list(dict.fromkeys(parent for parent, _ in self._pending.notes()))
        parents = [
            p for p in self._parents if p not in busy and p.step > LAST_STEP and p.cost <= self._threshold
        ]
        if parents:
            theirs = self._features(np.array([p.latent for p in parents]))
            is_peak, _ = self._peaks(theirs, self._model.mean(theirs), x, mean)
            parents = [
                p for p, peak in zip(parents, is_peak, strict=True) if peak or p.batches < GRACE_BATCHES
            ]
        wanted = -(-count // OFFSPRING)
        if wanted > len(parents):
            starts = known[self._starts(known, x, mean)[: wanted - len(parents)]]
            self._visited.update(keys(starts.latent))
            parents += map(Parent, starts.latent, starts.cost)
        self._parents = [p for p in self._parents if p in busy] + parents
        for parent in parents[:wanted]:
            parent.batches += 1
        chosen = (parents[:wanted] * OFFSPRING)[:count]
        if not chosen:
            return known.latent[:0]
        return self._offspring(chosen, PRIOR_WEIGHT if known.failed.any() else 0)

    def tell(self, latent: Array, cost: Array) -> None:
        """Any results, of which it heeds its own. `cost` is NaN where there was no verdict."""
        for row, (parent, cost_to_beat) in self._pending.take(latent).items():
            if cost[row] > cost_to_beat:
                parent.step = min(parent.step * GROW / SHRINK, 1)
            if cost[row] > parent.cost:
                parent.latent, parent.cost = latent[row], cost[row]

    def _peaks(self, x: Array, height: Array, known: Array, mean: Array) -> tuple[Array, Array]:
        """Whether each row of `x` is a peak of the model among the `known` rows, and its nearest better one.

        `height` and `mean` are the model's predictions for the two.
        """
        model, height = self._model, height[:, None]
        better = mean > height + 1e-4  # More than single precision's rounding.
        rivals, squares = nearest_better(model.embed(x), model.embed(known), better, RIVALS)
        # The hill-valley test of Ursem (1999): whether the model dips on the way to each rival.
        between = np.stack([(1 - share) * x[:, None] + share * known[rivals] for share in PROBES])
        lowest = model.mean(between.reshape(-1, x.shape[1])).reshape(between.shape[:-1]).min(axis=0)
        return np.all(np.isinf(squares) | (lowest < height), axis=1), rivals[:, 0]

    def _starts(self, known: Points, x: Array, mean: Array) -> Array:
        """Rows, best first: the highest peaks, mixed with the points that most exceed their prediction."""
        residual = self._model.residual
        unvisited = np.array([key not in self._visited for key in keys(known.latent)])
        rows = np.flatnonzero(unvisited & np.isfinite(known.score) & (mean >= LOWEST_START))
        is_peak, better = self._peaks(x[rows], mean[rows], x, mean)
        surprises = rows[~known.failed[better] & (residual[rows] > 0)]
        turn = np.full(len(x), np.inf)
        for group, merit in ((rows[is_peak], mean), (surprises, residual)):
            group = group[np.argsort(-merit[group])]
            turn[group] = np.minimum(turn[group], self._kernel.rng.standard_exponential(len(group)).cumsum())
        return np.argsort(turn)[: np.isfinite(turn).sum()]

    def _offspring(self, parents: list[Parent], prior_weight: float) -> Array:
        """One of each parent: the best of its trials by an upper confidence bound, unless all left the support."""
        kernel, count = self._kernel, len(parents)
        start = np.array([parent.latent for parent in parents])[:, None]
        size = np.array([parent.step for parent in parents])[:, None, None] * kernel.spread
        heading, reach = np.zeros_like(start), FARTHEST * kernel.spread
        for scatter in SCATTERS:
            steps = heading + scatter * kernel.rng.standard_normal((count, TRIALS, kernel.prior.dim))
            trials = np.clip(start + size * steps, kernel.centre - reach, kernel.centre + reach)
            flat = trials.reshape(count * TRIALS, -1)
            mean, deviation = self._model.predict(self._features(flat))
            bound = mean + OPTIMISM * deviation - prior_weight * kernel.prior.energy(flat)[0]
            bound = np.where(kernel.contains(flat), bound, -np.inf).reshape(count, TRIALS)
            elite = np.argsort(-bound, axis=1)[:, :ELITE, None]
            heading = np.take_along_axis(steps, elite, axis=1).mean(axis=1, keepdims=True)
        inside = np.isfinite(bound.max(axis=1))
        for parent in parents:
            parent.step *= SHRINK  # Each counts as a miss until its result says otherwise, for none may come.
        offspring = trials[inside, bound.argmax(axis=1)[inside]]
        self._pending.add(offspring, [(parents[row], parents[row].cost) for row in np.flatnonzero(inside)])
        self._visited.update(keys(offspring))
        return offspring
