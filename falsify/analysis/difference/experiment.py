"""How a comparison spends its scenarios: draws with known weights, a search, and trials that locate the changes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from falsify.analysis.difference.location import by_draws, by_trials, extents
from falsify.analysis.difference.pair import DIRECTIONS, Pair, sides
from falsify.analysis.difference.proposal import FailureModel, Proposal
from falsify.analysis.paired import Changes, Weights
from falsify.analysis.replay import simulate
from falsify.analysis.significance import p_value
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.prior import Prior
from falsify.core.problem import Problem, noise_seeds
from falsify.core.scenarios import Scenarios
from falsify.core.sizes import MANY_INPUTS, affordable
from falsify.ev.composite import inputs_of
from falsify.ev.inputs import Inputs
from falsify.priors.declared import Declared
from falsify.search.loop import FIRST_ERRORS, Limits, Stop, search
from falsify.search.settings import AutoConfig

DRAW, SEARCH, TRIAL = "draw", "search", "trial"
SEARCH_SHARE, TRIAL_SHARE = 0.04, 0.04
"""Of the budget. Neither can enter the test, so each costs it power."""
FIRST_SHARE, LEAST_FIRST = 0.15, 64
"""Plain draws, from which the models first learn."""
ROUNDS = 8
"""Each looks closely at one requirement. Shared among several, its draws would help none of them much."""
SETTLED_BETTER, SETTLED_WORSE = 0.05, 0.001
"""The p-values so far at which a requirement leaves the rounds to the others."""
USUAL_TRIALS = 7
"""To locate one change: a control, and the six inputs that look likeliest."""
USUAL_DRAWS = 1000


class Experiment:
    def __init__(
        self, pair: Pair, prior: Prior, budget: int, seed: int, progress: Callable[[int], None]
    ) -> None:
        self.pair, self.problem, self.budget, self._progress = pair, Problem(pair, prior), budget, progress
        self._rng = np.random.default_rng([seed, 16])  # A run with this seed may have shaped the new version.
        self._parts: list[Evaluations] = []
        self._models: dict[str, list[FailureModel]] = {}
        self._heaviest = 1.0
        self.locations: dict[tuple[str, str], dict[str, Any]] = {}
        """By requirement and direction."""

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    @property
    def both(self) -> Evaluations:
        """With the details `set` and `weight`."""
        if len(self._parts) > 1:
            self._parts = [Evaluations.concatenate(self._parts)]
        return self._parts[0]

    @property
    def weights(self) -> Weights:
        return Weights(self.both.details["weight"], self._heaviest)

    def changes(self) -> dict[str, Changes]:
        old, new = sides(self.both)
        return {name: Changes.between(old, new, name) for name in self.pair.names}

    def run(self, plain: bool = False) -> None:
        """How many draws there are is fixed beforehand, so no result decides when the test stops.

        With `plain`, all scenarios are plain draws. The search also gets what the trials leave.
        """
        searched, tried = (0 if plain else int(share * self.budget) for share in (SEARCH_SHARE, TRIAL_SHARE))
        draws, prior = self.budget - searched - tried, self.problem.prior
        first = draws if plain else min(max(int(FIRST_SHARE * draws), LEAST_FIRST), draws)
        opening = min(max(FIRST_ERRORS, self.pair.width), first)
        self._simulate(prior.sample(self._rng, opening), np.ones(opening))
        if self.both.count(Outcome.ERRORED) == opening:
            return
        self._simulate(prior.sample(self._rng, first - opening), np.ones(first - opening))
        self._search(searched)
        if draws > first:
            self._draw_thinned(draws - first)
        self._locate(tried)
        self._search(self.budget - len(self))

    def _draw_thinned(self, count: int) -> None:
        proposal, threads = Proposal(self.problem, self._rng), ThreadpoolController()
        # A round waits for its last simulation, so each gives all workers equally many.
        workers = self.pair.concurrency
        ends = np.minimum(workers * np.ceil(np.linspace(0, count / workers, ROUNDS + 1)).astype(int), count)
        for size in filter(None, np.diff(ends).tolist()):
            with threads.limit(limits=1, user_api="blas"):  # Sums then round alike on any number of cores.
                latent, weights, heaviest = proposal.draw(size, self._learn(proposal))
            self._heaviest = max(self._heaviest, heaviest)
            self._simulate(latent, weights)

    def _simulate(self, latent: Array, weights: Array) -> None:
        if not len(latent):
            return
        scenarios = Scenarios(self.problem.prior.decode(latent), noise_seeds(self._rng, len(latent)))
        rows = slice(0)
        for found in simulate(self.pair, scenarios, lambda done: None):
            rows = slice(rows.stop, rows.stop + len(found))
            self._keep(replace(found, latent=latent[rows]), DRAW, weights[rows])

    def _keep(self, found: Evaluations, kind: str, weight: Array | float = 0.0) -> None:
        labels = {"set": np.full(len(found), kind), "weight": np.full(len(found), weight)}
        self._parts.append(replace(found, details={**found.details, **labels}))
        self._progress(len(self))

    def _differing(self) -> list[str]:
        """The requirements whose margins the change has touched, with the likeliest to be worse first."""
        (old, new), weights = sides(self.both), self.weights
        harm = {name: weights.applied(each.harm) for name, each in self.changes().items()}
        names = [x for x in harm if not np.array_equal(*self.pair.margins(old, new, x), equal_nan=True)]
        return sorted(names, key=lambda name: -harm[name].sum())

    def _suspect(self) -> str | None:
        """The requirement that looks worst, of those that are still in doubt."""
        weights, changes = self.weights, self.changes()
        for name in self._differing():
            values = (changes[name].gain, changes[name].harm)
            better, worse = (p_value(weights.applied(each), -weights.heaviest) for each in values)
            if better > SETTLED_BETTER and worse > SETTLED_WORSE:
                return name
        return None

    def _learn(self, proposal: Proposal) -> list[FailureModel]:
        """A model of the suspect in each version, or none."""
        known, name = self.both[self.both.judged], self._suspect()
        usual = known.details["weight"] >= 1
        if name is None or usual.sum() < LEAST_FIRST / 2 or proposal.dim > MANY_INPUTS:
            return []
        margins = self.pair.margins(*sides(known), name)
        # Where all passes look alike, a model learns only from the few failures, and does worse than plain draws.
        if all(len(np.unique(margin[margin >= 0])) <= 1 for margin in margins):
            return []
        if name not in self._models:
            self._models[name] = [FailureModel(proposal.dim, self._rng) for _ in self.pair.versions]
        for model, margin in zip(self._models[name], margins, strict=True):
            model.learn(proposal.standardised(known.ev), margin, usual)
        return self._models[name]

    def _search(self, budget: int) -> None:
        """It starts from all that is known. If no margin has changed yet, any of them may."""
        if not budget:
            return
        self.pair.aim_at(self._differing() or self.pair.names)
        sampler = AutoConfig(chains=min(self.pair.width, budget)).build(self.problem, self._rng)
        sampler.tell(self.both[self.both.details["set"] != TRIAL])
        done = len(self)
        found, stop = search(
            self.problem, sampler, Limits(budget), lambda more, _: self._progress(done + more)
        )
        if found is not None:
            self._keep(found, SEARCH)
        if stop == Stop.INTERRUPTED:
            raise KeyboardInterrupt

    def _locate(self, budget: int) -> None:
        """The trials may not reach every change, so those that make a requirement worse come first."""
        both, changes, weights = self.both, self.changes(), self.weights
        prior, space, end = self.problem.prior, self.pair.space, len(self) + budget
        usual = prior.decode(prior.sample(self._rng, affordable(USUAL_DRAWS, space.low.size)))
        # Thinned once more, the draws follow the prior again.
        plain = self._rng.random(len(both)) * weights.heaviest < weights.each
        groups = {
            (name, way): getattr(changes[name], way) & both.judged for way in DIRECTIONS for name in changes
        }
        net = {name: float(weights.each @ each.harm) for name, each in changes.items()}
        order = [key for key in groups if groups[key].any()]
        order.sort(key=lambda key: -net[key[0]] if key[1] == "broken" else net[key[0]] / len(both))
        for place, (name, direction) in enumerate(order):
            changed, left, names = groups[name, direction], end - len(self), None
            trials = min(max(left // (len(order) - place), USUAL_TRIALS), left)
            if (inputs := inputs_of(space)) and trials > 1:
                names = by_trials(both[changed], f"{direction} {name}", inputs, usual, trials, self._try)
            # Where inputs are drawn together, one that nothing reads follows the others.
            apart = not isinstance(space, Inputs) or (isinstance(prior, Declared) and not space.constraints)
            if names is None:
                names = by_draws(both.ev[changed & plain], space, usual) if apart else []
            drawn = changed & (weights.each > 0)
            self.locations[name, direction] = extents(names, space, both.ev[drawn], weights.each[drawn])

    def _try(self, scenarios: Scenarios) -> Evaluations:
        found = scenarios.with_results(self.pair.simulate(scenarios.ev, scenarios.noise_seed), 0.0)
        self._keep(replace(found, latent=np.full((len(found), self.problem.prior.dim), np.nan)), TRIAL)
        return found
