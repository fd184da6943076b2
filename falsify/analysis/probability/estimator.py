"""Spend a budget of simulations on measuring the probability of failure.

The searches and the first rounds only learn a proposal. The estimate comes from fresh draws of a proposal
that was fixed before they were made, so it is unbiased however well or badly the learning went.
"""

import numpy as np
from threadpoolctl import ThreadpoolController

from falsify.analysis.probability.adaptation import Adaptation
from falsify.analysis.probability.exploration import Exploration, wave_shape
from falsify.analysis.probability.mixture import Mixture
from falsify.analysis.probability.proposal import FINE, ROUGH, WIDENINGS, Defensive, is_standard, mass_inside
from falsify.analysis.probability.result import CrossCheck, Draws, Estimate, conclude
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.prior import Prior
from falsify.core.problem import Proposal, noise_seeds
from falsify.search.mcmc import Points, Simulating

LEAST_BUDGET = 1000
MOST_DIMENSIONS = 500
COMMON = 0.1
"""Plain Monte Carlo is used below the first, above the second, and if this share of the pilot fails."""
PLENTY = 15
"""With this many failures in the pilot, there is no need to search for more."""
LEARNING_BUDGET = 60_000
"""The stages before the count grow with the budget up to here; all that is beyond goes to the count."""
PILOT_PERCENT, WIDE_PERCENT, ROUND_PERCENT, LEAST_PILOT = 5, 5, 8, 100
FEWEST_CHAINS = 3  # Fewer can vouch for no number, whereas plain draws that do fail can.
WORTHWHILE = 0.8  # Of the prior's second moment. Where noise decides who fails, no proposal gets below it.
BATCH = 4096
CONFINED = "the constraints reject nearly every draw"


class _PriorIsBest(Exception):
    """No proposal can be learnt that beats the prior. The message says why."""


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise _PriorIsBest(reason)


class Estimator:
    """A `Sampler` that knows its budget, and asks for exactly that many simulations."""

    uses_gradient = False

    def __init__(self, prior: Prior, budget: int, seed: int) -> None:
        self._prior, self._budget, self._left = prior, budget, budget
        self._rng, self._noise = np.random.default_rng(seed).spawn(2)
        self._draws = Draws(np.zeros(budget, bool), np.full(budget, np.nan), np.zeros(budget, bool))
        self._check: CrossCheck | None = None
        self._reason: str | None = None
        self._met, self._met_weight = Points.none(prior.dim), np.empty(0)
        """Before the count: what failed or had no verdict, and the weights that it was drawn with."""
        self._own_weight = np.full(budget, np.inf)
        """Prior over the density that each row was drawn from; infinite where a search chose it."""
        self._threads = ThreadpoolController()
        self._plan = self._stages()
        self._told: Points | None = None

    def ask(self) -> Proposal:
        # Matrices this small gain nothing from threads, whose number would change the rounding.
        with self._threads.limit(limits=1):
            latent = next(self._plan) if self._told is None else self._plan.send(self._told)
        self._left -= len(latent)
        return Proposal(latent, noise_seeds(self._noise, len(latent)))

    def tell(self, evaluations: Evaluations) -> None:
        guide = np.where(np.isfinite(evaluations.guide), evaluations.guide, evaluations.cost)
        self._told = Points(np.asarray(evaluations.latent, float), guide.astype(float), evaluations.outcome)
        if not (self._check or self._reason):
            end, kept = self._budget - self._left, self._told.failed | self._told.unknown
            self._met = Points.join(self._met, self._told[kept])
            self._met_weight = np.r_[self._met_weight, self._own_weight[end - len(kept) : end][kept]]

    def estimate(self, evaluations: Evaluations) -> Estimate:
        """From the results of all that was asked for, in order, or of any first part of it."""
        draws = Draws(*(column[: len(evaluations)] for column in self._draws))
        return conclude(evaluations.outcome, draws, self._check, self._reason)

    def _next_rows(self, count: int) -> slice:
        return slice(self._budget - self._left, self._budget - self._left + count)

    def _plain(self, count: int) -> Simulating[Points]:
        rows = self._next_rows(count)
        self._draws.plain[rows], self._own_weight[rows] = True, 1.0
        return (yield self._prior.sample(self._rng, count))

    def _round(self, proposal: Defensive, count: int) -> Simulating[tuple[Points, Array]]:
        """The points, and the logs of their weights. They count once the learning is over."""
        rows = self._next_rows(count)
        latent, self._draws.plain[rows] = proposal.sample(self._rng, count)
        log_weights = proposal.log_weights(latent)
        self._own_weight[rows] = np.exp(log_weights)
        if self._check:
            self._draws.weight[rows] = self._own_weight[rows]
            self._draws.near_hidden[rows] = self._search.near_hidden(latent)
        return (yield latent), log_weights

    def _stages(self) -> Simulating[None]:
        try:
            proposal = yield from self._learn(min(self._budget, LEARNING_BUDGET))
        except _PriorIsBest as reason:
            proposal, self._reason = None, str(reason)
        while count := min(self._left, BATCH):
            yield from self._round(proposal, count) if proposal else self._plain(count)

    def _learn(self, scale: int) -> Simulating[Defensive]:
        """A proposal, for at most 85% of `scale` simulations."""
        prior, rng = self._prior, self._rng
        _require(scale >= LEAST_BUDGET, f"the budget is below {LEAST_BUDGET:,}")
        _require(prior.dim <= MOST_DIMENSIONS, f"the prior has over {MOST_DIMENSIONS} dimensions")
        pilot = yield from self._plain(max(scale * PILOT_PERCENT // 100, LEAST_PILOT))
        _require(pilot.failed.mean() < COMMON, "failures are common")
        few_chains = wave_shape(prior.dim, scale)[0] < FEWEST_CHAINS
        _require(not (few_chains and pilot.failed.any()), "the budget is small")
        _require(pilot.unknown.mean() < 0.5, "most simulations gave no verdict")
        _require(is_standard(prior, pilot.latent), "this prior can only be drawn from")
        support = mass_inside(prior, Mixture.centred(prior.dim), rng, FINE)
        _require(support.error <= ROUGH, CONFINED)

        def confined(mixture: Mixture, tolerance: float = ROUGH) -> Defensive:
            proposal = Defensive(prior, support, mixture, rng, tolerance)
            _require(proposal.usable, CONFINED)
            return proposal

        plenty = pilot.failed.sum() >= PLENTY
        wide = pilot[:0]
        widened = Mixture.centred(prior.dim, WIDENINGS)
        if not plenty and (proposal := Defensive(prior, support, widened, rng, ROUGH)).usable:
            wide, _ = yield from self._round(proposal, scale * WIDE_PERCENT // 100)
        search = self._search = Exploration(prior, rng, pilot, wide, scale)
        chains = yield from search.from_pilot() if plenty else search.first_wave()
        _require(any(chain.failed for chain in chains), "the searches reached no failure")

        adaptation = Adaptation(prior, rng, Points.join(pilot, wide), chains)
        for first in (True, False):
            proposal = confined(adaptation.mixture())
            points, log_weights = yield from self._round(proposal, scale * ROUND_PERCENT // 100)
            adaptation.learn(proposal, points)
            weights = np.exp(log_weights[points.failed])
            if first and not plenty:
                proposal, rough = confined(adaptation.mixture()), weights.sum() / len(points)
                failures = self._met[self._met.failed]
                chains = yield from search.second_wave(adaptation.novel, proposal, rough, failures)
                adaptation.extend(chains)
        better = np.sum(weights**2) < WORTHWHILE * weights.sum()
        _require(better or not plenty, "no better proposal was found")

        proposal = confined(adaptation.mixture(), FINE)
        met, own = self._met, self._met_weight
        earlier = own[met.failed & np.isfinite(own)].sum() / np.isfinite(self._own_weight).sum()
        self._check = search.cross_check(adaptation.novel, proposal, float(earlier), met, own)
        return proposal
