"""Adaptive importance sampling: improve a proposal from round to round, starting from what the searches found.

A proposal blends several fits, each of which serves failure sets that the others fit badly. Their shares bear on
precision alone, and were chosen on the development problems of `scripts/benchmark estimate`.
"""

import numpy as np
from scipy import special

from falsify.analysis.probability.components import around, loosened
from falsify.analysis.probability.exploration import NARROW, Chain
from falsify.analysis.probability.fitting import Sample, candidates, fit
from falsify.analysis.probability.half_spaces import fit_half_space, refined, unexplained
from falsify.analysis.probability.mixture import Gaussian, Mixture
from falsify.analysis.probability.proposal import WIDENINGS, Defensive
from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome
from falsify.core.prior import Prior
from falsify.search.mcmc import PCN, Points, evaluate
from falsify.search.surrogates import Network
from falsify.search.warping import normal_scores

Parts = list[tuple[float, Mixture]]

FITTED, LOOSENED, WIDENED, UNKNOWN = 0.82, 0.15, 0.03, 0.2  # The shares in `Adaptation.mixture`.
ALL_CHAINS, EACH_CHAIN, FIRST_HALF_SPACES, FIRST_SURROGATE = 0.5, 0.5, 0.7, 1.0  # In the first fit.
FIRST_WAVE = 2.0  # The share of the fit so far, beside the chains of a second wave.
REFIT, LAST_FIT, HALF_SPACES, SURROGATE = 1.0, 0.3, 0.3, 1.5  # In the fit after a round.
MOST_LOOSENED, MOST_INHERITED, MOST_FITTED, MOST_TRAINED = 100, 200, 3000, 10_000  # These bound the work.
HEAVIEST = 10  # The draws that get components of their own.

FROM_SAMPLE, FROM_CHAINS, FROM_EARLY = 600, 250, 150  # Chains on the surrogate, by where they start.
SURROGATE_MOVES, SURROGATE_STEP = 80, 0.3
BLUR = 1.2  # Of the surrogate's error: under noise the best proposal is wider than the failures.
LEAST_TRUST = 0.2  # The part of its share that the surrogate keeps, however badly it fits.


class Adaptation:
    def __init__(self, prior: Prior, rng: np.random.Generator, searched: Points, chains: list[Chain]) -> None:
        """`searched` is what was simulated before the chains, of which one at least must have failed."""
        self._prior, self._rng, self._simulated = prior, rng, searched
        self._network, self._pooled = Network(prior.dim, rng), Points.none(prior.dim)
        self._rounds: list[tuple[Defensive, int]] = []
        self._early_failures = searched.latent[searched.failed]
        self._chains: list[Chain] = []
        self._centres = np.empty((0, prior.dim))
        own = self._take_in(chains)
        found = self._found()
        fitted = fit(found, rng)
        by_surrogate = self._by_surrogate(found, FIRST_SURROGATE, fitted)
        self._failing = Mixture.blend([(ALL_CHAINS, fitted), *own, *by_surrogate])
        self._unknown: Mixture | None = None
        if self._simulated.unknown.any():
            x = self._simulated.latent[self._simulated.unknown]
            self._unknown = self._refitted(Sample.independent(x), [])

    def mixture(self) -> Mixture:
        """The fit, a copy with longer tails, and shares for regions unseen and those without a verdict."""
        few = self._failing.thinned(self._rng, MOST_LOOSENED)
        loose = Mixture([loosened(component) for component in few.components], few.weights)
        widened = Mixture.centred(self._prior.dim, WIDENINGS)
        parts = [(FITTED, self._failing), (LOOSENED, loose), (WIDENED, widened)]
        return Mixture.blend(parts + ([(UNKNOWN, self._unknown)] if self._unknown else []))

    def novel(self, x: Array) -> Array:
        """Which of these failures lie in a direction that no known half-space explains."""
        return unexplained(x, self._centres)

    def extend(self, chains: list[Chain]) -> None:
        """Make room for what more chains have found."""
        self._failing = Mixture.blend([(FIRST_WAVE, self._failing), *self._take_in(chains)])

    def learn(self, proposal: Defensive, points: Points) -> None:
        self._rounds.append((proposal, len(points)))
        pooled = self._pooled = Points.join(self._pooled, points[points.failed | points.unknown])
        self._simulated = Points.join(self._simulated, points)
        self._centres = refined(self._centres, self._simulated)
        if pooled.failed.any():
            sample = self._weighed(pooled.latent[pooled.failed])
            others = [(LAST_FIT, self._failing.thinned(self._rng, MOST_INHERITED))]
            others += self._by_half_spaces(HALF_SPACES)
            others += self._by_surrogate(sample.tempered(), SURROGATE, self._failing)
            self._failing = self._refitted(sample, others)
        if pooled.unknown.any():
            self._unknown = self._refitted(self._weighed(pooled.latent[pooled.unknown]), [])

    def _weighed(self, x: Array) -> Sample:
        """Against the proposals of all rounds, so that a poor one leaves no huge weights (Veach and Guibas, 1995)."""
        cover = special.logsumexp([np.log(count) - q.log_weights(x) for q, count in self._rounds], axis=0)
        return Sample.independent(x, np.exp(np.maximum(cover.min() - cover, -100)))  # None may round to zero.

    def _take_in(self, chains: list[Chain]) -> Parts:
        """Each chain that failed gets components of its own, since it may be the only one in its region."""
        self._simulated = Points.join(self._simulated, *(chain.simulated for chain in chains))
        failed = [chain for chain in chains if chain.failed]
        self._chains += failed
        # The first eighth of a chain is still far from its face.
        centres = [fit_half_space(chain.simulated[len(chain.simulated) // 8 :]) for chain in failed]
        guesses = np.vstack([self._centres, *(centre for centre in centres if centre is not None)])
        self._centres = refined(guesses, self._simulated)
        own = []
        for chain in failed:
            x = chain.settled
            own += candidates(Sample(x, np.ones(len(x)), np.zeros(len(x), int))) + around(x[-1], chain.step)
        return [(EACH_CHAIN, Mixture.of(own)), *self._by_half_spaces(FIRST_HALF_SPACES)] if own else []

    def _found(self) -> Sample:
        lengths = np.array([len(chain.settled) for chain in self._chains])
        group = np.repeat(np.arange(len(lengths)), lengths)
        return Sample(np.concatenate([chain.settled for chain in self._chains]), 1 / lengths[group], group)

    def _by_half_spaces(self, share: float) -> Parts:
        """Each by about the fourth root of its probability, so that minor ones are still learnt."""
        if not len(self._centres):
            return []
        log_density = -np.sum(self._centres**2, axis=1) / 2
        components = [Gaussian.round(centre) for centre in self._centres]
        return [(share, Mixture.of(components, np.exp((log_density - log_density.max()) / 4)))]

    def _fitted(self, sample: Sample) -> Mixture:
        others = [Gaussian.round(centre) for centre in self._centres]
        others += [Gaussian.round(c.settled.mean(axis=0), c.step) for c in self._chains if c.step < NARROW]
        return fit(sample, self._rng, others)

    def _refitted(self, sample: Sample, others: Parts) -> Mixture:
        some = sample.rows(self._rng.permutation(len(sample.x))[:MOST_FITTED])
        parts = [(REFIT, self._fitted(some.tempered())), *others]
        # A very heavy point marks a region that the proposal all but misses, and is too lonely to be fitted.
        width, shares = float(np.median([chain.step for chain in self._chains])), sample.shares
        for row in np.argsort(-shares)[:HEAVIEST]:
            parts.append((shares[row] / 2, Mixture.of(around(sample.x[row], width))))
        return Mixture.blend(parts)

    def _by_surrogate(self, sample: Sample, share: float, rival: Mixture) -> Parts:
        """A fit to the surrogate's failures. Some chains start from each find, so none is forgotten."""
        rng, found = self._rng, self._found()
        real = rng.choice(sample.x, FROM_SAMPLE, p=sample.shares)
        ends = rng.choice(found.x, FROM_CHAINS, p=found.shares)
        early = rng.permutation(self._early_failures)[:FROM_EARLY]
        x = self._predicted_failures(np.vstack([real, ends, early]))
        if not len(x):
            return []
        fitted = self._fitted(Sample.independent(x))
        # It cannot resolve small regions, and loses its share if the real failures fit the rival far better.
        lead = np.median(fitted.log_density(real) - rival.log_density(real))
        return [(share * max(np.exp(min(lead + 1, 0)), LEAST_TRUST), fitted)]

    def _predicted_failures(self, starts: Array) -> Array:
        """Train the network, and run chains on it: nearly independent draws from the regions that they begin in."""
        rng, network = self._rng, self._network
        points = self._simulated[rng.permutation(np.flatnonzero(~self._simulated.unknown))[:MOST_TRAINED]]
        y = normal_scores(np.where(points.outcome == Outcome.UNAVOIDABLE, -np.inf, points.cost))
        network.learn(points.latent, y)
        mean = network.mean(points.latent)
        level = np.quantile(mean, 1 - points.failed.mean())
        error = BLUR * np.median(np.abs(mean - y)) / special.ndtri(0.75)

        def predict(latent: Array) -> Points:
            """One more coordinate is noise as large as the error, which blurs the boundary as far as is due."""
            return Points.predicted(latent, network.mean(latent[:, :-1]) + error * latent[:, -1], level)

        kernel = PCN(lambda latent: self._prior.contains(latent[:, :-1]), rng)
        states = predict(np.column_stack([starts, rng.standard_normal(len(starts))]))
        step = np.full(len(starts), SURROGATE_STEP)
        for _ in range(SURROGATE_MOVES):
            moved, step = evaluate(kernel.climb(states, step), predict)
            states = moved.states
        return states.latent[states.failed, :-1]
