"""Spend a budget of simulations on measuring the probability of failure.

The searches and the first rounds only learn a proposal. The estimate comes from fresh draws of a proposal
that was fixed before they were made, so it is unbiased however well or badly the learning went.
"""

import numpy as np
from threadpoolctl import ThreadpoolController

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.prior import Prior
from falsify.core.problem import Proposal, noise_seeds
from falsify.estimation.adaptation import Adaptation
from falsify.estimation.chains import Points, Simulating
from falsify.estimation.exploration import Exploration, widened
from falsify.estimation.proposal import FINE, ROUGH, Defensive, is_standard, mass_inside, standard
from falsify.estimation.verdict import CrossCheck, Draws, Estimate, conclude

LEAST_BUDGET = 1000
MOST_DIMENSIONS = 500
COMMON = 0.1
"""Plain Monte Carlo is used below the first, above the second, and if this share of the pilot fails."""
_PLENTY = 15
"""With this many failures in the pilot, there is no need to search for more."""
_LEARNING_BUDGET = 60_000
"""The stages before the count grow with the budget up to here; all that is beyond goes to the count."""
_BATCH = 4096


class Estimator:
    """A `Sampler` that knows its budget, and asks for exactly that many simulations."""

    uses_gradient = False

    def __init__(self, prior: Prior, budget: int, seed: int) -> None:
        self._prior, self._budget, self._left = prior, budget, budget
        self._rng, self._noise = np.random.default_rng(seed).spawn(2)
        self._draws = Draws(np.zeros(budget, bool), np.full(budget, np.nan))
        self._check: CrossCheck | None = None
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
        self._told = Points.of(evaluations)

    def estimate(self, evaluations: Evaluations) -> Estimate:
        """From the results of all that was asked for, in order, or of any first part of it."""
        draws = Draws(*(column[: len(evaluations)] for column in self._draws))
        return conclude(evaluations.outcome, draws, self._check)

    def _next_rows(self, count: int) -> slice:
        return slice(self._budget - self._left, self._budget - self._left + count)

    def _plain(self, count: int) -> Simulating[Points]:
        self._draws.plain[self._next_rows(count)] = True
        return (yield self._prior.sample(self._rng, count))

    def _round(
        self, proposal: Defensive, count: int, counted: bool = False
    ) -> Simulating[tuple[Points, Array]]:
        """The points, and the logs of their weights."""
        latent, self._draws.plain[self._next_rows(count)] = proposal.sample(self._rng, count)
        log_weights = proposal.log_weights(latent)
        if counted:
            self._draws.weight[self._next_rows(count)] = np.exp(log_weights)
        return (yield latent), log_weights

    def _stages(self) -> Simulating[None]:
        proposal = None
        if self._budget >= LEAST_BUDGET and self._prior.dim <= MOST_DIMENSIONS:
            proposal = yield from self._learn(min(self._budget, _LEARNING_BUDGET))
        while count := min(self._left, _BATCH):
            yield from self._round(proposal, count, counted=True) if proposal else self._plain(count)

    def _learn(self, scale: int) -> Simulating[Defensive | None]:
        """A proposal, for at most 70% of `scale` simulations. None where the prior itself is the best."""
        prior, rng = self._prior, self._rng
        pilot = yield from self._plain(max(scale // 20, 100))
        if (
            pilot.failed.mean() >= COMMON
            or pilot.unknown.mean() >= 0.5
            or not is_standard(prior, pilot.latent)
        ):
            return None
        support = mass_inside(prior, standard(prior.dim), rng, FINE)
        if support.error > ROUGH:
            return None

        plenty = pilot.failed.sum() >= _PLENTY
        wide = pilot[:0]
        if not plenty and (proposal := Defensive(prior, support, widened(prior.dim), rng, ROUGH)).usable:
            wide, _ = yield from self._round(proposal, scale // 20)
        search = Exploration(prior, rng, pilot, wide, scale)
        chains = yield from search.from_pilot() if plenty else search.first_wave()
        if not any(chain.failed for chain in chains):
            return None

        adaptation = Adaptation(prior, rng, Points.join(pilot, wide), chains)
        for first in (True, False):
            if not (proposal := Defensive(prior, support, adaptation.mixture(), rng, ROUGH)).usable:
                return None
            points, log_weights = yield from self._round(proposal, scale * 8 // 100)
            adaptation.learn(proposal, points, log_weights)
            weights = np.exp(log_weights[points.failed])
            if first and (proposal := Defensive(prior, support, adaptation.mixture(), rng, ROUGH)).usable:
                rough = weights.sum() / len(points)
                adaptation.extend((yield from search.second_wave(adaptation.novel, proposal, rough)))
        # Where noise decides who fails, no proposal has a smaller second moment than the prior.
        if plenty and np.sum(weights**2) >= 0.8 * weights.sum():
            return None

        if not (proposal := Defensive(prior, support, adaptation.mixture(), rng, FINE)).usable:
            return None
        self._check = search.cross_check(adaptation.novel, proposal)
        return proposal
