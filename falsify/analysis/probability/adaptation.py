"""Improve a proposal from round to round, starting from what the searches found."""

import numpy as np
from scipy import special

from falsify.analysis.probability.chains import NARROW, Points
from falsify.analysis.probability.components import around, loosened
from falsify.analysis.probability.exploration import Chain, widened
from falsify.analysis.probability.facets import facet, reach, refined
from falsify.analysis.probability.fitting import Sample, candidates, fit
from falsify.analysis.probability.interval import effective_size
from falsify.analysis.probability.mixture import Gaussian, Mixture
from falsify.analysis.probability.proposal import Defensive
from falsify.analysis.probability.surrogate import Surrogate
from falsify.core.arrays import Array
from falsify.core.prior import Prior

Parts = list[tuple[float, Mixture]]
_HEAVIEST = 10
_MOST_FITTED = 3000
_FREE_CHAINS = 1000
_UNKNOWN_SHARE = 0.2


class Pool:
    """The points of all rounds that failed or had no verdict, each weighed against all the rounds' proposals.

    By that balance heuristic (Veach and Guibas, 1995) a poor early round does not leave huge weights behind.
    """

    def __init__(self, empty: Points) -> None:
        self.points, self._log_cover = empty, np.empty(0)
        self._rounds: list[tuple[Defensive, float]] = []

    def add(self, proposal: Defensive, points: Points, log_weights: Array) -> None:
        kept, log_count = points.failed | points.unknown, np.log(len(points))
        old, new = self._log_cover, [log_count - log_weights[kept]]
        if len(old):
            old = np.logaddexp(old, log_count - proposal.log_weights(self.points.latent))
        if kept.any():
            new += [count - earlier.log_weights(points.latent[kept]) for earlier, count in self._rounds]
        self._log_cover = np.concatenate([old, special.logsumexp(new, axis=0)])
        self.points = Points.join(self.points, points[kept])
        self._rounds.append((proposal, log_count))

    def sample(self, rows: Array) -> Sample:
        cover = self._log_cover[rows]
        return Sample.independent(self.points.latent[rows], np.exp(np.maximum(cover.min() - cover, -100)))


def _tempered(sample: Sample) -> Sample:
    """With the weights raised to the highest power that leaves enough points to fit."""
    enough = min(0.3 * len(sample.x), 20 * sample.x.shape[1] + 100)
    powers = (sample.weights**power for power in np.linspace(1, 0, 21))
    return sample._replace(weights=next(w for w in powers if effective_size(w) >= enough))


class Adaptation:
    def __init__(self, prior: Prior, rng: np.random.Generator, searched: Points, chains: list[Chain]) -> None:
        """`searched` is what was simulated before the chains, of which one at least must have failed."""
        self._prior, self._rng, self._simulated = prior, rng, searched
        self._pool, self._surrogate = Pool(searched[:0]), Surrogate(rng)
        self._strays = searched.latent[searched.failed]
        self._chains: list[Chain] = []
        self._facets = np.empty((0, prior.dim))
        own = self._take_in(chains)
        found = self._found()
        parts = [(0.5, fit(found, rng)), *own]
        self._failing = Mixture.blend(parts + self._imagined(found, 1.0, parts[0][1]))
        self._unknown: Mixture | None = None
        if self._simulated.unknown.any():
            x = self._simulated.latent[self._simulated.unknown]
            self._unknown = self._refitted(Sample.independent(x, np.ones(len(x))), [])

    def mixture(self) -> Mixture:
        """The fit, a copy with longer tails, and shares for regions unseen and those without a verdict."""
        few = self._failing.thinned(self._rng, 100)
        loose = Mixture([loosened(component) for component in few.components], few.weights)
        parts = [(0.82, self._failing), (0.15, loose), (0.03, widened(self._prior.dim))]
        return Mixture.blend(parts + ([(_UNKNOWN_SHARE, self._unknown)] if self._unknown else []))

    def novel(self, x: Array) -> Array:
        """Which of these failures lie in a direction that no known facet explains."""
        return reach(x, self._facets).max(axis=1, initial=0) < 0.85

    def extend(self, chains: list[Chain]) -> None:
        """Make room for what more chains have found."""
        self._failing = Mixture.blend([(2.0, self._failing), *self._take_in(chains)])

    def learn(self, proposal: Defensive, points: Points, log_weights: Array) -> None:
        self._pool.add(proposal, points, log_weights)
        self._simulated = Points.join(self._simulated, points)
        self._facets = refined(self._facets, self._simulated)
        pooled = self._pool.points
        if pooled.failed.any():
            sample = self._pool.sample(pooled.failed)
            others = [(0.3, self._failing.thinned(self._rng, 200)), *self._flat(0.3)]
            others += self._imagined(_tempered(sample), 1.5, self._failing)
            self._failing = self._refitted(sample, others)
        if pooled.unknown.any():
            self._unknown = self._refitted(self._pool.sample(pooled.unknown), [])

    def _take_in(self, chains: list[Chain]) -> Parts:
        """Each chain that failed gets components of its own, since it may be the only one in its region."""
        self._simulated = Points.join(self._simulated, *(chain.simulated for chain in chains))
        failed = [chain for chain in chains if chain.failed]
        self._chains += failed
        centres = [facet(chain.simulated[len(chain.simulated) // 8 :]) for chain in failed]
        guesses = np.vstack([self._facets, *(centre for centre in centres if centre is not None)])
        self._facets = refined(guesses, self._simulated)
        own = []
        for x, step, _ in failed:
            own += candidates(Sample(x, np.ones(len(x)), np.zeros(len(x), int))) + around(x[-1], step)
        return [(0.5, Mixture.of(own)), *self._flat(0.7)] if own else []

    def _found(self) -> Sample:
        lengths = np.array([len(chain.settled) for chain in self._chains])
        group = np.repeat(np.arange(len(lengths)), lengths)
        return Sample(np.concatenate([chain.settled for chain in self._chains]), 1 / lengths[group], group)

    def _flat(self, share: float) -> Parts:
        """The facets, by about the fourth root of their probabilities, so minor ones are still learnt."""
        if not len(self._facets):
            return []
        distance = np.sum(self._facets**2, axis=1)
        components = [Gaussian.round(centre) for centre in self._facets]
        return [(share, Mixture.of(components, np.exp((distance.min() - distance) / 8.0)))]

    def _fitted(self, sample: Sample) -> Mixture:
        others = [Gaussian.round(centre) for centre in self._facets]
        others += [Gaussian.round(x.mean(axis=0), step) for x, step, _ in self._chains if step < NARROW]
        return fit(sample, self._rng, others)

    def _refitted(self, sample: Sample, others: Parts) -> Mixture:
        some = sample.rows(self._rng.permutation(len(sample.x))[:_MOST_FITTED])
        parts = [(1.0, self._fitted(_tempered(some))), *others]
        # A very heavy point marks a region that the proposal all but misses, and is too lonely to be fitted.
        width = float(np.median([chain.step for chain in self._chains]))
        shares = sample.weights / sample.weights.sum()
        for row in np.argsort(-shares)[:_HEAVIEST]:
            parts.append((shares[row] / 2, Mixture.of(around(sample.x[row], width))))
        return Mixture.blend(parts)

    def _imagined(self, sample: Sample, share: float, rival: Mixture) -> Parts:
        """A fit to the surrogate's failures. Some chains start from each find, so none is forgotten."""
        self._surrogate.train(self._simulated)
        starts = [
            self._rng.choice(source.x, int(part * _FREE_CHAINS), p=source.weights / source.weights.sum())
            for source, part in ((sample, 0.6), (self._found(), 0.25))
        ]
        starts.append(self._rng.permutation(self._strays)[: int(0.15 * _FREE_CHAINS)])
        x = self._surrogate.failures(self._prior, np.concatenate(starts))
        if not len(x):
            return []
        imagined = self._fitted(Sample.independent(x, np.ones(len(x))))
        # It cannot resolve small regions, and loses its share if the real failures fit the rival far better.
        lead = np.median(imagined.log_density(starts[0]) - rival.log_density(starts[0]))
        return [(share * max(np.exp(min(lead + 1, 0)), 0.2), imagined)]
