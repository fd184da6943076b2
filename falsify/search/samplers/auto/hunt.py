"""The search for a requirement's first failure, a simulation or a few at a time.

Each scenario comes from one of three methods: the best that a model predicts anywhere, a mutation of one of the
nearest misses, or a fresh draw. Of two models, the one that better predicts the points left out is used, and the better
it does, the more it is followed. The shares have no theory behind them: they were chosen on `scripts/benchmark contest`
and `loops tuning`, with other seeds than those report.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from falsify.core.arrays import Array
from falsify.search.distances import squared_distances
from falsify.search.samplers.auto.context import Context
from falsify.search.samplers.auto.guide import Guide, complete
from falsify.search.samplers.auto.mutations import ELITE
from falsify.search.samplers.auto.pending import Pending
from falsify.search.samplers.auto.predictors import ByTraces, Direct, Predictor
from falsify.search.warping import normal_scores

MEMORY = 80  # The points that the models rest on: mostly the nearest misses and the latest.
MEMORY_BLUR = 0.5  # Of the log of a point's rank, so that some others stay too.
PROGRESS = 0.01  # The share by which the least distance must shrink.
SAME_DISTANCE = 1e-3  # As a share. Of points on one plateau, only one is a parent.
SAME_POINT = 1e-5  # A squared distance in the unit box.
PATIENCE = 20  # Simulations without progress before a restart.
LONGER = 1.3  # Their growth with each restart.
FRESH_STARTS = 4  # The points that a restart begins with.

TRUSTED = 10  # With fewer points, a model's skill cannot be told, and it is followed.
NEAR_WEIGHT = 0.5  # Skill counts the near misses more, by this in the exponent for each normal score.
TRACE_BONUS = 0.2  # To its skill, as Fisher's z: the trace model also knows what no distance has shown yet.
MODEL_SHARE, LEAST_TRUST, ENOUGH_SKILL = 0.7, 0.2, 0.5
FRESH_SHARE, STALLED_FRESH_SHARE, FLAT_FRESH_SHARE = 0.1, 0.2, 0.6  # The last two add to the first.
UNGUIDED_SHARE = 0.3  # Of fresh points while a cost has never varied. The rest are draws from the prior.

OPTIMISMS = (0, 0.25, 0.5, 1)  # In deviations.
STALLED_OPTIMISM = 0.3  # Their growth for each vain simulation.
MOST_OPTIMISED = 2  # In a batch.
SCREENED, UNSCREENED = 24, 2  # Mutations for each that is simulated, if the model is trusted and if not.
MOST_SCREENED = 512  # In a batch.
BENEFIT = 0.3  # The chance that a model of no skill is trusted to screen.
RANK_POWER = 1.5  # A parent's rank has a Pareto distribution.


@dataclass(frozen=True)
class Misses:
    """Simulations that did not break the requirement, oldest first. Without a verdict, the margin is NaN."""

    latent: Array
    margin: Array
    sampled: Array
    """Their predicates, of which there may be none."""

    def __len__(self) -> int:
        return len(self.margin)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.latent[rows], self.margin[rows], self.sampled[rows])

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))


class Hunt:
    def __init__(self, context: Context, guide: Guide | None) -> None:
        self._context, self._guide = context, guide
        self._rng, self._mutations = context.rng, context.mutations
        self._known: Misses | None = None
        self._tried = context.unit(context.draws[:1])[:0]
        """The latest points, whatever became of them."""
        self._direct: Direct | None = None
        self._by_traces: ByTraces | None = None
        self._best: Array | None = None
        self._stalled = self._restarts = 0
        self._pending: Pending[Array | None] = Pending()
        """With the best point at the time. Only those that were to beat today's count as vain."""

    def tell(self, misses: Misses) -> None:
        self._known = self._known + misses if self._known else misses
        self._remember(misses.latent)
        self._stalled += sum(best is self._best for best in self._pending.take(misses.latent).values())
        if len(self._known) > MEMORY:
            rank, age = self._distance(self._known).argsort().argsort(), np.arange(len(self._known))[::-1]
            use = np.minimum(rank, 2 * age) * self._rng.lognormal(0, MEMORY_BLUR, len(age))
            self._known = self._known[np.sort(np.argsort(use)[:MEMORY])]

    def ask(self, count: int) -> Array:
        """Up to `count` latent points."""
        if self._stalled > PATIENCE * LONGER**self._restarts:
            # Like TuRBO, it forgets all, or its model would lead it back.
            self._known, self._best, self._stalled = None, None, 0
            self._restarts += 1
        known = self._known
        distance = self._distance(known) if known else np.empty(0)
        judged = np.isfinite(distance)
        if not known or judged.sum() < (FRESH_STARTS if self._restarts else 2):
            # After an error the prior draws instead, as extremes may be what breaks the simulator.
            latent = self._mutations.fresh(count if judged.all() else 0)
        elif not self._guide and np.ptp(distance[judged]) == 0:
            latent = self._mutations.fresh(self._rng.binomial(count, UNGUIDED_SHARE))
        else:
            # A scenario without a verdict is no finding, so it counts as the dullest pass.
            rows = np.where(judged, np.arange(len(known)), np.nanargmax(distance))
            latent = self._propose(count, Misses(known.latent, distance[rows], known.sampled[rows]))
        self._remember(latent)
        return latent

    def _distance(self, misses: Misses) -> Array:
        distance = misses.margin.copy()
        if self._guide:
            rows = np.isfinite(distance) & complete(misses.sampled)
            distance[~rows] = np.nan
            if rows.any():
                distance[rows] = self._guide(misses.sampled[rows])
        return distance

    def _propose(self, count: int, known: Misses) -> Array:
        """The margins of `known` are distances."""
        rng, ranked = self._rng, self._rank(known)
        predictor, skill = self._fit(known)
        trust = np.clip(skill / ENOUGH_SKILL, LEAST_TRUST, 1) / (1 + self._stalled / PATIENCE)
        model, fresh = MODEL_SHARE * trust, FRESH_SHARE + FLAT_FRESH_SHARE * (len(ranked) == 1)
        fresh += STALLED_FRESH_SHARE * self._stalled / (self._stalled + PATIENCE / 2)
        if len(known) < TRUSTED and len(ranked) > 1 and not self._restarts:
            model, fresh = 1, 0
        optimised, drawn, _ = rng.multinomial(count, [min(model, 1 - fresh), fresh, 0])
        boldness = 1 + STALLED_OPTIMISM * self._stalled
        optimisms = rng.choice(OPTIMISMS, min(optimised, MOST_OPTIMISED)) * boldness
        parts = [
            self._mutations.minimise(
                partial(predictor, optimism=optimism), ranked[:ELITE], self._until, self._novel
            )
            for optimism in optimisms
        ]
        parts += [
            self._mutations.fresh(drawn),
            self._mutate(count - drawn - len(parts), predictor, skill, ranked),
        ]
        latent = np.unique(np.vstack(parts), axis=0)
        self._stalled += count - len(latent)
        self._pending.add(latent, [self._best] * len(latent))
        return latent

    def _rank(self, known: Misses) -> Array:
        """The latent points, nearest to failure first, and one for each plateau. It also notes any progress."""
        order = np.lexsort([self._rng.random(len(known)), known.margin])
        distance = known.margin[order]
        before = known.margin[(known.latent == self._best).all(axis=1)].min(initial=np.inf)
        if distance[0] < (1 - PROGRESS) * before:
            self._best, self._stalled = known.latent[order[0]], 0
        return known.latent[order[np.r_[True, np.diff(distance) > SAME_DISTANCE * distance[1:]]]]

    def _fit(self, known: Misses) -> tuple[Predictor, float]:
        """The model to use, and its skill: the rank correlation of its predictions for points left out."""
        self._direct = self._direct or Direct(self._context)
        predictors: list[Predictor] = [self._direct]
        if self._guide:
            if not self._by_traces or self._by_traces.time is not self._guide.time:
                self._by_traces = ByTraces(self._context, self._guide)
            predictors.append(self._by_traces)
        if len(known) < TRUSTED:
            predictors[-1].fit(known.latent, known.margin, known.sampled)
            return predictors[-1], 1.0
        truth, skills = normal_scores(known.margin), np.empty(len(predictors))
        for place, predictor in enumerate(predictors):
            guess = normal_scores(predictor.fit(known.latent, known.margin, known.sampled))
            moments = np.cov(guess, truth, aweights=np.exp(-NEAR_WEIGHT * truth))
            skills[place] = moments[0, 1] / (np.sqrt(moments[0, 0] * moments[1, 1]) + 1e-12)
        # Thompson sampling, with about the standard error of Fisher's z.
        chance = self._rng.standard_normal(len(skills)) * np.sqrt(2 / len(known))
        best = np.argmax(np.arctanh(0.999 * skills) + chance + TRACE_BONUS * np.arange(len(skills)))
        return predictors[best], float(skills[best])

    def _mutate(self, count: int, predictor: Predictor, skill: float, ranked: Array) -> Array:
        """Up to `count` points, each the best of a brood. The longer it stalls, the lower the parents rank."""
        rng, broods = self._rng, []
        for rank in rng.pareto(RANK_POWER, count) * (1 + self._stalled / PATIENCE):
            size = max(min(SCREENED, MOST_SCREENED // count) * (rng.random() < skill + BENEFIT), UNSCREENED)
            parents = np.tile(ranked[int(min(rank, len(ranked) - 1))], (size, 1))
            brood = self._novel(
                self._mutations.mutate(parents, rng.choice(ranked[: 2 * ELITE], size), self._until)
            )
            broods += [brood] if len(brood) else []
        if not broods:
            return ranked[:0]
        scores = np.split(
            predictor(np.vstack(broods), max(OPTIMISMS)), np.cumsum([len(b) for b in broods[:-1]]).astype(int)
        )
        return np.array([brood[score.argmin()] for brood, score in zip(broods, scores, strict=True)])

    @property
    def _horizon(self) -> float:
        """The time of the signals after which the requirement reads nothing."""
        if not self._guide or not self._guide.time[-1]:
            return np.inf
        return float(self._context.layout.input_time(self._guide.origin, self._guide.time)[-1])

    @property
    def _until(self) -> float:
        inputs = self._context.layout.inputs
        return min(self._horizon / inputs.duration, 1) if inputs and inputs.duration else 1

    def _remember(self, latent: Array) -> None:
        if len(latent):
            self._tried = np.vstack([self._tried, self._context.unit(latent)])[-4 * MEMORY :]

    def _novel(self, latent: Array) -> Array:
        """Those that differ from the points tried, in inputs that can matter."""
        if not len(latent):
            return latent
        columns = self._context.layout.before(self._horizon) if self._context.layout.inputs else slice(None)
        squares = squared_distances(self._context.unit(latent)[:, columns], self._tried[:, columns])
        return latent[squares.min(axis=1) > SAME_POINT]
