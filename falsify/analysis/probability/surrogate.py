"""A small neural network that stands in for the simulator, to sample the failure set at no cost.

Its samples only shape a proposal. No verdict and no weight comes from it, so a poor fit costs precision only.
"""

import warnings

import numpy as np
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from falsify.analysis.probability.chains import Points, Walk
from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome
from falsify.core.prior import Prior

_MOST_POINTS = 10_000
_SCHEDULE = ((0.01, 15), (0.001, 3))
"""Learning rates, and the epochs at each."""
_STEPS = 80


class Surrogate:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._network = MLPRegressor(
            hidden_layer_sizes=(64,),
            alpha=0.05,
            warm_start=True,
            n_iter_no_change=np.inf,
            random_state=int(rng.integers(2**31)),
        )
        self._level = self._scatter = 0.0

    def train(self, points: Points) -> None:
        """On the normal scores of the costs, which are blind to their scale, jumps and outliers."""
        points = points[self._rng.permutation(np.flatnonzero(~points.unknown))[:_MOST_POINTS]]
        ranks = stats.rankdata(np.where(points.outcome == Outcome.UNAVOIDABLE, -np.inf, points.guide))
        x, y = points.latent.astype(np.float32), special.ndtri((ranks - 0.5) / len(ranks)).astype(np.float32)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            # scikit-learn swallows Ctrl-C, and warns instead.
            warnings.filterwarnings("error", "Training interrupted")
            try:
                for rate, epochs in _SCHEDULE:
                    self._network.set_params(learning_rate_init=rate, max_iter=epochs).fit(x, y)
            except UserWarning as warning:
                raise KeyboardInterrupt from warning
        predicted = self._network.predict(x)
        self._level = np.quantile(predicted, 1 - points.failed.mean())
        # A robust deviation, and a fifth more: under noise the best proposal is wider than the failures.
        self._scatter = 1.2 * 1.48 * np.median(np.abs(predicted - y))

    def _simulate(self, latent: Array) -> Points:
        """The last coordinate is noise as large as the misfit, which blurs the boundary as far as is due."""
        guide = self._network.predict(latent[:, :-1].astype(np.float32)) + self._scatter * latent[:, -1]
        return Points(latent, guide, np.where(guide > self._level, Outcome.FAILED, Outcome.PASSED))

    def failures(self, prior: Prior, starts: Array) -> Array:
        """Where chains from these points end: nearly independent draws from the regions they began in."""
        walk = Walk(lambda latent: prior.contains(latent[:, :-1]), self._rng)
        states = self._simulate(np.column_stack([starts, self._rng.standard_normal(len(starts))]))
        step = np.full(len(starts), 0.3)
        for _ in range(_STEPS):
            moving = walk.move(states, states.score, step)
            try:
                moving.send(self._simulate(next(moving)))
            except StopIteration as moved:
                states, step, *_ = moved.value
        return states.latent[states.failed, :-1]
