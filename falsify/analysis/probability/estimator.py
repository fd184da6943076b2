"""Spend a budget of simulations on measuring the probability of failure.

There are two ways. The usual one makes plain draws, learns from them where failure is likely, and puts a few more
draws there; every simulation counts. A failure too rare for that, given a large budget, is searched for first. The
searches only learn a proposal, and the estimate comes from fresh draws of it, so poor learning adds no bias.
"""

from collections.abc import Generator
from typing import TypeAlias, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from falsify.analysis.probability.adaptation import Adaptation
from falsify.analysis.probability.events import Events
from falsify.analysis.probability.exploration import Exploration, wave_shape
from falsify.analysis.probability.mixture import Mixture
from falsify.analysis.probability.proposal import (
    FINE,
    ROUGH,
    WIDENINGS,
    Defensive,
    Mass,
    is_standard,
    mass_inside,
)
from falsify.analysis.probability.result import CrossCheck, Draws, Estimate, conclude, draws_wanted
from falsify.analysis.probability.risk import FOLDS, Risk
from falsify.analysis.probability.targeting import TARGETED_PERCENT, Design, plan
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.problem import Problem, Proposal, noise_seeds
from falsify.search.mcmc import Points, Simulating

LEAST_BUDGET = 100
MOST_DIMENSIONS = 500
"""Plain Monte Carlo is used below the first and above the second."""
TRAINING_PERCENT = 60
"""The plain draws that predictions are learnt from. Those after them keep the workers busy meanwhile."""
POOL_FACTORS, USUAL_POOL, POOL_NUMBERS = (10, 50), 100_000, 30_000_000
"""The pool of unsimulated draws: as a multiple of the budget, for a small budget, and the numbers to spend on it."""
LEAST_SUPPORT = 0.01  # With constraints that keep less of the prior, a pool takes too long to draw.

SMALL_BUDGET, FEWEST_CHAINS = 2000, 7
"""Searches need a larger budget than this, and this many chains a wave."""
LARGE_BUDGET, BUDGET_PER_FAILURE = 8000, 1500
"""They also need a pilot with at most one failure for so much of the learning budget beyond the first."""
PILOT_PERCENT, USUAL_PILOT, MOST_PILOT_PERCENT, BEHIND_PERCENT = 10, 1000, 25, 10
"""A small budget has a pilot of more than its share, to see one failure in some hundreds. More draws run behind it."""
LEARNING_BUDGET = 60_000
"""The stages before the count grow with the budget up to here."""
AFTER_PILOT_PERCENT = 89  # The share of the learning budget that must be left after the pilot.
WIDE_PERCENT, ROUND_PERCENT, FIRST_COUNT_PERCENT = 5, 8, 10
STEP_PER_PLAIN = 8  # A plain draw runs behind every so many of a search's step, while its slowest ends.
BATCH = 4096
COURSE_POINTS = 30
CONFINED = "the constraints reject nearly every draw"
BY_CHANCE = "a failure did not recur when approached, so chance alone may cause failures anywhere"

T = TypeVar("T")
Stage: TypeAlias = Generator[Array, None, T]
"""It yields latent points, and goes on once all results are in, unless it lowers `Estimator._needed` first."""


class _PriorIsBest(Exception):
    """No proposal can be learnt that beats the prior. The message says why."""


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise _PriorIsBest(reason)


def _points(evaluations: Evaluations) -> Points:
    guide = np.where(np.isfinite(evaluations.guide), evaluations.guide, evaluations.cost)
    return Points(np.asarray(evaluations.latent, float), guide.astype(float), evaluations.outcome)


class Estimator:
    """A `Sampler` that knows its budget, and asks for exactly that many simulations."""

    uses_gradient = False

    def __init__(self, problem: Problem, budget: int, seed: int) -> None:
        self._prior, self._threshold, self._budget = problem.prior, problem.system.threshold, budget
        self._rng, self._noise = np.random.default_rng(seed).spawn(2)
        self._draws = Draws(np.zeros(budget, bool), np.full(budget, np.nan), np.zeros(budget, bool))
        self._own_weight = np.full(budget, np.inf)
        """Prior over the density that each row was drawn from; infinite where a search chose it."""
        self._basis: Design | CrossCheck | None = None
        self._reason: str | None = None
        self._asked = self._told = self._needed = 0
        """Counts of simulations. The last is of those whose results the next proposal depends on."""
        self._results: dict[int, Evaluations] = {}
        """The batches that were told, by their first rows."""
        self._threads = ThreadpoolController()
        self._plan = self._stages()

    @property
    def ready(self) -> bool:
        """Whether the next proposal can be made without the results that are still to be told."""
        return self._told >= self._needed

    def ask(self) -> Proposal:
        self._needed = self._budget
        # Matrices this small gain nothing from threads, whose number would change the rounding.
        with self._threads.limit(limits=1):
            latent = next(self._plan)
        self._asked += len(latent)
        self._needed = min(self._needed, self._asked)
        return Proposal(latent, noise_seeds(self._noise, len(latent)))

    def tell(self, evaluations: Evaluations) -> None:
        self._results[self._told] = evaluations
        self._told += len(evaluations)

    def estimate(self, evaluations: Evaluations) -> Estimate:
        """From the results of all that was asked for, in order, or of any first part of it."""
        draws, basis = self._draws.first(len(evaluations)), self._basis
        if isinstance(basis, CrossCheck):
            # Plain draws have no weight after the count, but may still meet what the proposal does not reach.
            met = _points(evaluations[draws.plain & (evaluations.outcome != Outcome.PASSED)])
            heaviness = np.minimum(np.exp(self._proposal.log_weights(met.latent)), 1)
            basis = basis._replace(
                heaviest_failure=heaviness[met.failed].max(initial=basis.heaviest_failure),
                heaviest_unknown=heaviness[met.unknown].max(initial=basis.heaviest_unknown),
            )
        return conclude(evaluations, draws, basis, self._reason)

    def course(self, evaluations: Evaluations) -> dict[int, Estimate]:
        """What the estimate would have been after each of several numbers of simulations."""
        counts = np.linspace(0, len(evaluations), COURSE_POINTS + 1).astype(int).tolist()
        return {count: self.estimate(evaluations[:count]) for count in counts if count}

    @property
    def _left(self) -> int:
        return self._budget - self._asked

    def _first(self, count: int) -> Evaluations:
        """Later results may have been told too, but nothing may depend on whether they were."""
        return Evaluations.concatenate(list(self._results.values()))[:count]

    def _plain(self, end: int, needed: int = 0) -> Stage[list[Array]]:
        """Plain draws up to row `end`. What follows them depends on only the first `needed` results."""
        batches = []
        while count := min(end - self._asked, BATCH):
            rows = slice(self._asked, self._asked + count)
            self._draws.plain[rows], self._own_weight[rows] = True, 1.0
            self._needed = needed if rows.stop == end else 0
            batches.append(self._prior.sample(self._rng, count))
            yield batches[-1]
        return batches

    def _round(self, proposal: Defensive, count: int) -> Stage[tuple[Points, Array]]:
        """The points, and the logs of their weights. They count once the learning is over."""
        rows = slice(self._asked, self._asked + count)
        latent, self._draws.plain[rows] = proposal.sample(self._rng, count)
        log_weights = proposal.log_weights(latent)
        self._own_weight[rows] = np.exp(log_weights)
        if self._basis:
            self._draws.weight[rows] = self._own_weight[rows]
            self._draws.near_hidden[rows] = self._search.near_hidden(latent)
        yield latent
        return _points(self._results[rows.start]), log_weights

    def _searching(self, search: Simulating[T]) -> Stage[T]:
        """Run a search, with plain draws between its steps for the workers that would wait."""
        try:
            latent = next(search)
            while True:
                first, end = self._asked, self._asked + len(latent)
                if behind := len(latent) // STEP_PER_PLAIN:
                    self._needed = 0
                yield latent
                yield from self._plain(end + behind, needed=end)
                latent = search.send(_points(self._results[first]))
        except StopIteration as stop:
            return stop.value

    def _stages(self) -> Stage[None]:
        try:
            yield from self._choose()
        except _PriorIsBest as reason:
            self._reason = str(reason)
        yield from self._plain(self._budget)

    def _choose(self) -> Stage[None]:
        prior, budget = self._prior, self._budget
        _require(budget >= LEAST_BUDGET, f"the budget is below {LEAST_BUDGET}")
        _require(prior.dim <= MOST_DIMENSIONS, f"the prior has over {MOST_DIMENSIONS} dimensions")
        scale = min(budget, LEARNING_BUDGET)
        size = max(scale * PILOT_PERCENT // 100, min(USUAL_PILOT, budget * MOST_PILOT_PERCENT // 100))
        plain = yield from self._plain(size)
        _require(is_standard(prior, plain[0]), "this prior can only be drawn from")
        support = mass_inside(prior, Mixture.centred(prior.dim), self._rng, FINE)
        _require(support.error <= ROUGH, CONFINED)
        behind = size * BEHIND_PERCENT // 100
        scale = min(scale, (budget - size - behind) * 100 // AFTER_PILOT_PERCENT)
        if budget > SMALL_BUDGET and wave_shape(prior.dim, scale)[0] >= FEWEST_CHAINS:
            plain += yield from self._plain(size + behind, needed=size)
            pilot = _points(self._first(size))
            if pilot.failed.sum() <= max(scale - LARGE_BUDGET, 0) // BUDGET_PER_FAILURE:
                return (yield from self._measure_rare(pilot, support, scale))
        yield from self._target(plain, support)

    def _target(self, plain: list[Array], support: Mass) -> Stage[None]:
        """`plain` are the latent points so far."""
        prior, budget = self._prior, self._budget
        _require(support.share >= LEAST_SUPPORT, CONFINED)
        training = budget * TRAINING_PERCENT // 100
        plain += yield from self._plain(training)
        plain += yield from self._plain(budget - budget * TARGETED_PERCENT // 100 // FOLDS * FOLDS, training)
        known = self._first(training)
        risk = Risk(prior, known, self._threshold, self._rng)
        _require(bool(risk.classifiers), "the costs give no sign of where it fails")
        fewest, most = (factor * budget for factor in POOL_FACTORS)
        pool = int(np.clip(POOL_NUMBERS * support.share / prior.dim, fewest, max(most, USUAL_POOL)))
        planned = plan(prior, risk, np.vstack(plain), Events.of(known), budget, pool, self._rng)
        if planned is None:
            raise _PriorIsBest("predicting where it fails would not narrow the interval")
        latent, self._basis = planned
        yield latent

    def _measure_rare(self, pilot: Points, support: Mass, scale: int) -> Stage[None]:
        """What this leaves of the budget goes to plain draws."""
        proposal, check = yield from self._learn(pilot, support, scale)
        self._proposal, self._basis = proposal, check
        yield from self._round(proposal, min(scale * FIRST_COUNT_PERCENT // 100, self._left))
        known = self._first(self._asked)
        end = self._asked + draws_wanted(known, self._draws.first(self._asked), check, self._left)
        while count := min(end - self._asked, BATCH):
            yield from self._round(proposal, count)

    def _learn(self, pilot: Points, support: Mass, scale: int) -> Stage[tuple[Defensive, CrossCheck]]:
        """A proposal, for at most about 75% of `scale` simulations."""
        prior, rng = self._prior, self._rng
        _require(pilot.unknown.mean() < 0.5, "most simulations gave no verdict")

        def confined(mixture: Mixture, tolerance: float = ROUGH) -> Defensive:
            proposal = Defensive(prior, support, mixture, rng, tolerance)
            _require(proposal.usable, CONFINED)
            return proposal

        wide, widened = pilot[:0], Mixture.centred(prior.dim, WIDENINGS)
        if (proposal := Defensive(prior, support, widened, rng, ROUGH)).usable:
            wide, _ = yield from self._round(proposal, scale * WIDE_PERCENT // 100)
        search = self._search = Exploration(prior, rng, pilot, wide, scale)
        if reason := (yield from self._searching(search.trial(self._threshold))):
            raise _PriorIsBest(reason)
        chains = yield from self._searching(search.first_wave())
        _require(not search.by_chance, BY_CHANCE)

        adaptation = Adaptation(prior, rng, Points.join(pilot, wide), chains)
        for first in (True, False):
            proposal = confined(adaptation.mixture())
            points, log_weights = yield from self._round(proposal, scale * ROUND_PERCENT // 100)
            adaptation.learn(proposal, points)
            if first:
                rough = np.exp(log_weights[points.failed]).sum() / len(points)
                proposal, met = confined(adaptation.mixture()), _points(self._first(self._asked))
                wave = search.second_wave(adaptation.novel, proposal, rough, met[met.failed])
                chains = yield from self._searching(wave)
                _require(not search.by_chance, BY_CHANCE)
                adaptation.extend(chains)

        proposal = confined(adaptation.mixture(), FINE)
        met, own = _points(self._first(self._asked)), self._own_weight[: self._asked]
        earlier = own[met.failed & np.isfinite(own)].sum() / np.isfinite(own).sum()
        kept = met.failed | met.unknown
        return proposal, search.cross_check(adaptation.novel, proposal, float(earlier), met[kept], own[kept])
