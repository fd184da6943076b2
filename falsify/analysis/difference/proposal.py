"""Draws from the prior, thinned out where the two versions are expected to agree.

Each draw is kept with a known chance, so its weight is known whatever the models believe and whatever the prior is.
Poor models cost power, and never validity.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from falsify.core.arrays import Array
from falsify.core.problem import Problem
from falsify.core.sizes import affordable
from falsify.search.surrogates import GaussianProcess

MOST_BOOST = 8
"""How much likelier a promising draw is kept than a dull one."""
HEAVIEST = 1.4
"""The weight of a dull draw. Only those can show that nothing was mended elsewhere, so they must stay many."""
REFERENCE_DRAWS = 2000
"""Never simulated: they show how much of the prior the models find promising."""
LEAST_RATE = 0.002
"""Each model gets an equal share of the boost, unless it expects fewer failures than this."""
MOST_LEARNT, LEARNING_STEPS = 300, 10
SAFEST, WORST = -3.0, 1.0
"""A model sees minus the margin, in typical margins, within these limits. Outliers say little of the edge."""
DOUBT = 0.5
"""The share of a model's error bar that counts. With all of it, the boost is spread too thin to help."""


class FailureModel:
    """The chance that one version breaks one requirement, from its margins so far."""

    def __init__(self, dim: int, rng: np.random.Generator) -> None:
        self._process, self._rng = GaussianProcess(dim, rng), rng

    def learn(self, x: Array, margin: Array, usual: Array) -> None:
        """`usual` marks the rows that were not sought out."""
        margin = np.nan_to_num(margin, nan=np.inf)
        with np.errstate(all="ignore"):
            y = np.nan_to_num(-margin / (np.median(np.abs(margin[usual])) or 1)).clip(SAFEST, WORST)
        self._scale = _relevance(x[usual], y[usual])
        # Of many, those nearest to failure, and as many others.
        near, others = np.split(np.argsort(-y, kind="stable"), [MOST_LEARNT // 2])
        rows = np.r_[near, self._rng.permutation(others)][:MOST_LEARNT]
        self._process.learn(x[rows] * self._scale, y[rows], LEARNING_STEPS)
        self._process.fit(x[rows] * self._scale, y[rows])

    def __call__(self, x: Array) -> Array:
        mean, deviation = self._process.predict(x * self._scale)
        return ndtr(mean / (DOUBT * deviation))


def _relevance(x: Array, y: Array) -> Array:
    """How each column and its square go with y. From so few points, the model would not find the few that matter."""
    centred = (column - column.mean(axis=0) for column in (x, x**2))
    squares = sum(((y - y.mean()) @ (column / (column.std(axis=0) + 1e-9))) ** 2 for column in centred)
    return np.sqrt(squares / np.mean(squares)) if np.any(squares) else np.ones(x.shape[1])


class Proposal:
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._problem, self._rng = problem, rng
        self._block = affordable(REFERENCE_DRAWS, problem.prior.dim)
        features = self._features(problem.prior.decode(problem.prior.sample(rng, self._block)))
        self._centre, self._spread = features.mean(axis=0), np.where(np.ptp(features, 0), features.std(0), 1)
        self._reference, self.dim = (features - self._centre) / self._spread, features.shape[1]

    def standardised(self, ev: Array) -> Array:
        return (self._features(ev) - self._centre) / self._spread

    def draw(self, count: int, models: Sequence[FailureModel]) -> tuple[Array, Array, float]:
        """Latent points, their weights, and the most that a weight could have been."""
        prior = self._problem.prior
        if not models:
            return prior.sample(self._rng, count), np.ones(count), 1.0
        scales = [max(model(self._reference).mean(), LEAST_RATE) for model in models]

        def promise(x: Array) -> Array:
            """The root of the chance of a change is the boost that gives the least variance."""
            return np.sqrt(sum(model(x) / scale for model, scale in zip(models, scales, strict=True)))

        usual = promise(self._reference)
        factors = np.geomspace(1e-3, 1e3, 200)
        factor = max((f for f in factors if _boost(f * usual).mean() <= HEAVIEST), default=0.0)
        offered, parts, boosts = [_boost(factor * usual)], list[Array](), np.empty(0)
        while len(boosts) < count:
            latent = prior.sample(self._rng, min(self._block, MOST_BOOST * count))
            boost = _boost(factor * promise(self.standardised(prior.decode(latent))))
            kept = self._rng.random(len(latent)) * MOST_BOOST < boost
            parts, boosts = [*parts, latent[kept]], np.r_[boosts, boost[kept]]
            offered.append(boost)
        # Of all draws, kept or not. From the reference alone, its error would not shrink with the budget.
        mean = float(np.concatenate(offered).mean())
        return np.concatenate(parts)[:count], mean / boosts[:count], mean

    def _features(self, ev: Array) -> Array:
        space = self._problem.system.space
        return np.hstack([space.unit(ev), space.descriptors(ev)])


def _boost(promise: Array) -> Array:
    """Whole numbers, since the test takes time for each distinct weight."""
    return np.clip(np.round(np.nan_to_num(promise)), 1, MOST_BOOST)
