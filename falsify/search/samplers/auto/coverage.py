"""Covering the whole failure set of one cost, every region of it, in proportion to the prior.

Each batch refits a surrogate of the cost, and spends most of its simulations on the predicted failures that
best fill the gaps between those found. Where the surrogate predicts badly, a genetic search takes over that
share. The rest of the batch looks for regions not yet seen: by local searches, and by draws from the prior.
"""

from enum import IntEnum

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome
from falsify.core.sizes import affordable
from falsify.search.mcmc import Points
from falsify.search.samplers.auto.context import MOST_PLACED, Context
from falsify.search.samplers.auto.gap_filling import Cover
from falsify.search.samplers.auto.genetic import Allocation, GeneticSearch
from falsify.search.samplers.auto.local_search import LocalSearch
from falsify.search.samplers.auto.particles import Particles
from falsify.search.samplers.auto.pending import Pending
from falsify.search.surrogates import GaussianProcess
from falsify.search.warping import OutputWarping

MOST_LOCAL, MOST_SCREENED = 48, 32  # The rest of a larger batch are plain particles.
SCREENING = 64  # Draws from the prior for each screened one.
CLEAR_PASS = -0.1  # The warped cost below which a draw lies outside the regions that are known.
REACH = 0.5  # Particles go this share of the surrogate's error below its edge, or that would never move out.
FEWEST_AT_EDGE = 8  # Points that measure that error; otherwise the quarter that is nearest to the edge.
MOST_RARITY = 3.0  # Of a pass that it did not ask for, and still learns from.
LABEL = 0.4  # The target for learning where a cost counts, which is as large as warped costs near the edge.


class Source(IntEnum):
    UNASKED = 0
    PRIOR = 1
    LOCAL = 2
    GENETIC = 3
    GAP_FILLING = 4
    SCREENED = 5


EXPLORING = {Source.LOCAL: (0.37, 0.12), Source.SCREENED: (0.23, 0.08), Source.PRIOR: (0.15, 0.05)}
"""Shares of a batch: until a failure is found, and in the long run."""
HALF_WAY = 250  # The simulations after which the shares are half way between the two.


class Coverage:
    def __init__(self, context: Context, threshold: float) -> None:
        self._prior, self._rng, self._effort = context.problem.prior, context.rng, context.effort
        self._features, self._unit, kernel = context.features, context.unit, context.kernel
        self._threshold = threshold
        self._rarity = kernel.rarity
        self._warping = OutputWarping(threshold)
        self._model = GaussianProcess(self._features.dim, self._rng)
        self._feasibility: GaussianProcess | None = None
        self._pool, self._particles = context.pool, Particles(kernel, context.pool)
        self._cover = Cover(kernel, self._unit, self._predict)
        self._local = LocalSearch(kernel, self._features, self._model, threshold)
        self._genetic, self._allocation = GeneticSearch(kernel, self._unit, context.draws), Allocation()
        self._pending: Pending[Source] = Pending()
        self._known = Points.none(self._prior.dim)
        """What the surrogate rests on, the most useful first."""
        self._told = 0

    def ask(self, count: int) -> Array:
        """Up to `count` latent points; what is left of the batch goes to the prior."""
        parts = self._plan(count)
        for source, latent in parts.items():
            self._pending.add(latent, [source] * len(latent))
        return np.vstack([self._known.latent[:0], *parts.values()])

    def tell(self, points: Points, from_prior: Array) -> None:
        sources = self._pending.take(points.latent)
        source = np.array([sources.get(row, Source.UNASKED) for row in range(len(points))])
        # A hunt's passes crowd about far corners, and would teach the surrogate a metric that suits only those.
        kept = (
            (source != Source.UNASKED)
            | points.failed
            | from_prior
            | (self._rarity(points.latent) < MOST_RARITY)
        )
        if not kept.any():
            return
        points, source, from_prior = points[kept], source[kept], from_prior[kept]
        failed, units = points.failed, self._unit(points.latent)
        cost = np.where(points.outcome <= Outcome.FAILED, points.cost, np.nan)
        self._told += len(points)
        self._warping.tell(cost, from_prior)
        self._local.tell(points.latent, cost)
        self._genetic.tell(points)
        new = np.arange(min(len(points), self._effort.memory // 2))
        if failed.any() and not failed[new].any():
            new[-1] = failed.argmax()  # A large batch is thinned, but not of its only failures.
        gain, source = self._genetic.add_parents(points[new], units[new]), source[new]
        if len(self._cover.failures):
            self._allocation.tell(gain, failed[new], source == Source.GAP_FILLING, source == Source.GENETIC)
        self._cover.add(points.latent[failed], units[failed])
        self._known = Points.join(self._known[: self._effort.memory - len(new)], points[new])

    def _plan(self, count: int) -> dict[Source, Array]:
        known, rng = self._known, self._rng
        judged = known.outcome <= Outcome.FAILED
        infeasible = ~judged & np.isfinite(known.cost) & (known.cost > self._threshold)
        x, y = self._features(known.latent), self._warping(np.where(judged | infeasible, known.cost, np.nan))
        if np.ptp(y) == 0:
            return {}
        self._model.learn(x, y, self._effort.learning_steps(*x.shape))
        self._model.fit(x, y)
        worth = self._model.worth + self._fit_feasibility(x, infeasible)
        early = 1 / (1 + (self._told / HALF_WAY) ** 2) if len(self._cover.failures) else 1
        ends = np.cumsum([late + early * (first - late) for first, late in EXPLORING.values()])
        local, screened, plain = np.diff(np.floor(count * ends + rng.random()), prepend=0).astype(int)
        parts = {
            Source.LOCAL: self._local.ask(min(local, MOST_LOCAL), known),
            Source.SCREENED: self._screen(min(screened, MOST_SCREENED)),
        }
        left = count - plain - sum(map(len, parts.values()))
        children = int(left * self._allocation.genetic + rng.random())
        parts[Source.GENETIC] = self._genetic.ask(children, self._score)
        if left := left - len(parts[Source.GENETIC]):
            parts[Source.GAP_FILLING] = self._fill_gaps(left, y)
        # Points are forgotten from the end. Chance parts two that stand in for each other.
        self._known = known[np.argsort(-worth * rng.lognormal(0, 1, len(y)))]
        return parts

    def _fit_feasibility(self, x: Array, infeasible: Array) -> Array | float:
        """Learn where a high cost is unavoidable or unconverged: below zero. Returns each row's worth to that.

        Failures often form a thin shell between such scenarios and passes. One surrogate would have to learn
        the shell as a ridge; two learn a slope each, as with the unknown constraints of Gelbart et al. (2014).
        """
        if not infeasible.any():
            self._feasibility = None
            return 0.0
        model = self._feasibility = self._feasibility or GaussianProcess(x.shape[1], self._rng)
        y = np.where(infeasible, -LABEL, LABEL)
        model.learn(x, y, self._effort.learning_steps(*x.shape) // 2)
        model.fit(x, y)
        return model.worth

    def _score(self, latent: Array) -> Array:
        """Above zero where a failure is predicted."""
        if not len(latent):
            return np.empty(0)
        x = self._features(latent)
        return np.minimum(self._model.mean(x), self._feasibility.mean(x) if self._feasibility else np.inf)

    def _predict(self, latent: Array) -> tuple[Array, Array]:
        mean, deviation = self._model.predict(self._features(latent))
        return self._score(latent) if self._feasibility else mean, deviation

    def _screen(self, count: int) -> Array:
        """Each the likeliest to fail of many draws from the prior, among those that are predicted to pass."""
        if not (count := min(count, len(self._pool) // SCREENING)):
            return self._known.latent[:0]
        draws = self._pool.take(SCREENING * count)
        mean, deviation = self._model.predict(self._features(draws), local_error=True)
        chance = np.where(mean < CLEAR_PASS, mean / deviation, -np.inf).reshape(count, SCREENING)
        return draws[chance.argmax(axis=1) + SCREENING * np.arange(count)]

    def _fill_gaps(self, count: int, y: Array) -> Array:
        model, failures = self._model, self._cover.failures
        at_edge = np.argsort(np.abs(y))[: max(FEWEST_AT_EDGE, len(y) // 4)]
        level = -REACH * np.median(np.abs(model.residual[at_edge])) if len(failures) else 0.0
        targets = self._effort.particles(len(failures) + count)
        particles, weights = self._particles.draw(
            max(targets, count + affordable(2 * min(count, MOST_PLACED), self._prior.dim)),
            lambda latent: Points.predicted(latent, self._score(latent), level),
            seeds=failures,
            stride=1 / model.relevance if self._features.dim == self._prior.dim else 1.0,
        )
        some = slice(targets)
        pending = self._pending.points(self._prior.dim)[np.array(self._pending.notes()) == Source.GAP_FILLING]
        placed = self._cover.place(
            min(count, MOST_PLACED), particles[some], weights[some], pending[-MOST_PLACED:]
        )
        plain = particles[::-1][: max(count - MOST_PLACED, 0)]
        return np.unique(np.vstack([placed, plain]), axis=0)
