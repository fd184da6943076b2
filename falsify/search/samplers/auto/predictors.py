"""Two ways to predict how far a scenario is from breaking a requirement: from its trace, or directly."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from falsify.core.arrays import Array
from falsify.search.samplers.auto.context import Context
from falsify.search.samplers.auto.guide import Guide
from falsify.search.samplers.auto.regressors import Causal, Whole
from falsify.search.trace_model import TraceModel
from falsify.search.warping import normal_scores

MOST_PROCESSES = 64  # Each predicate has its own kernel, while that takes no more Gaussian processes.
MOST_SIGNALS = 32  # For `Causal` regressors, with which a fit's time grows as the cube of their number.
STEPS = 3  # Of learning, for each batch.


class Predictor(Protocol):
    def fit(self, latent: Array, distance: Array, sampled: Array) -> Array:
        """Returns each point's leave-one-out prediction."""

    def __call__(self, latent: Array, optimism: float) -> Array:
        """Numbers that rise with the distance, if the model errs towards failure by so many deviations."""


class Direct:
    """A model of the distance itself, by its normal scores."""

    def __init__(self, context: Context) -> None:
        self._regressors = Whole(context)
        self._model = TraceModel(
            self._regressors(context.draws[:1]).shape[2], self._regressors.linear, context.rng
        )

    def fit(self, latent: Array, distance: Array, sampled: Array) -> Array:
        scores = normal_scores(distance)[None, :, None]
        return self._model.fit(self._regressors(latent), scores, 2 * STEPS)[0, :, 0]

    def __call__(self, latent: Array, optimism: float) -> Array:
        mean, deviation = self._model.predict(self._regressors(latent))
        return (mean - optimism * deviation)[0, :, 0]


class ByTraces:
    """Models of the predicates over time, on which the formula is judged."""

    def __init__(self, context: Context, guide: Guide) -> None:
        self._guide, self.time = guide, guide.time
        causal = 0 < len(context.layout.signals) <= MOST_SIGNALS and guide.time[-1] > 0
        time = context.layout.input_time(guide.origin, guide.time)
        regressors = self._regressors = Causal(context, time) if causal else Whole(context)
        self._polarity = np.array([[member.polarity] for member in guide.predicates.members])
        count, dim = len(self._polarity), regressors(context.draws[:1]).shape[2]
        self._groups = np.array_split(
            np.arange(count), count if count * regressors.stretches <= MOST_PROCESSES else 1
        )
        self._models = [TraceModel(dim, regressors.linear, context.rng) for _ in self._groups]
        width = -(-len(self.time) // regressors.stretches)
        self._bins = np.arange(regressors.stretches * width).clip(max=len(self.time) - 1).reshape(-1, width)
        """Those of each stretch. The last is filled up with its last bin."""

    def fit(self, latent: Array, distance: Array, sampled: Array) -> Array:
        x, y = self._regressors(latent), self._guide.margins(sampled)[:, :, self._bins].transpose(2, 0, 1, 3)
        guesses = [
            model.fit(x, y[:, :, group].reshape(*x.shape[:2], -1), STEPS)
            for group, model in zip(self._groups, self._models, strict=True)
        ]
        return self._guide.distance(self._margins(guesses))

    def __call__(self, latent: Array, optimism: float) -> Array:
        x = self._regressors(latent)
        means, deviations = zip(*(model.predict(x) for model in self._models), strict=True)
        return self._guide.distance(
            self._margins(means) - optimism * self._polarity * self._margins(deviations)
        )

    def _margins(self, outputs: Sequence[Array]) -> Array:
        """The models' outputs as (n, predicates, time)."""
        joined = np.concatenate(outputs, axis=2)
        margins = joined.reshape(*joined.shape[:2], len(self._polarity), -1).transpose(1, 2, 0, 3)
        return margins.reshape(*margins.shape[:2], -1)[..., : len(self.time)]
