"""The chance that a scenario fails, predicted from the margins of plain draws.

The draws are dealt into folds, and each fold's model learns only from the others. So a model knows nothing of the
draws that it is judged on, and its errors can be measured without bias (cross-fitting).
"""

from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from falsify.analysis.probability.events import Events
from falsify.analysis.probability.max_min import MaxMin
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.prior import Prior
from falsify.search.warping import LARGEST, normal_scores

FOLDS = 5
MOST_MODELS = 6  # With more requirements, those that are furthest from failing share the last model.
MOST_CHOICES = 8  # An input with at most this many values gets a feature for each.
MOST_INDICATORS = 200
FEWEST_JUDGED = 30
FEWEST_EVENTS = 12  # With fewer failures, this many of the closest calls show how sharply a model predicts.
REACH = 1.0  # Failure is out of reach this many times as far beyond the closest call as that is beyond the median.
SLOPE_VARIANCE = 100.0  # Of the prior on that sharpness, which keeps it finite.
CHUNK = 8192


class Features:
    """Each latent coordinate, as a normal and as a uniform input would have it, and each value of a choice."""

    def __init__(self, prior: Prior, ev: Array) -> None:
        self._prior = prior
        values = (np.unique(column) for column in ev.reshape(len(ev), -1).T)
        pairs = [(k, x) for k, own in enumerate(values) if 1 < len(own) <= MOST_CHOICES for x in own]
        self._columns = [k for k, _ in pairs[:MOST_INDICATORS]]
        self._values = np.array([x for _, x in pairs[:MOST_INDICATORS]])

    def __call__(self, latent: Array) -> Array:
        normal = latent.astype(np.float32)
        parts = [normal, (special.ndtr(normal) - 0.5) * 12**0.5]
        if self._columns:
            ev = self._prior.decode(latent).reshape(len(latent), -1)
            parts.append(np.where(ev[:, self._columns] == self._values, 2.0, 0.0))
        return np.hstack(parts, dtype=np.float32)


class Target(NamedTuple):
    """A cost as a model learns it: by its normal scores, so that its unit, skew and outliers do not matter."""

    rows: Array
    """Those that have a cost."""
    scores: Array
    edge: float
    """The highest score of a pass. It is infinite if there is nothing to learn, or failure is far out of reach."""
    columns: list[int]
    """The events that it stands for."""

    @classmethod
    def of(cls, cost: Array, failed: Array, threshold: float, columns: list[int]) -> "Target":
        rows = np.flatnonzero(~np.isnan(cost))
        cost, failed = cost[rows].clip(-LARGEST, LARGEST), failed[rows]
        scores = normal_scores(cost)
        if len(rows) < FEWEST_JUDGED or np.ptp(scores) == 0 or failed.all():
            return cls(rows, scores, np.inf, columns)
        if not failed.any() and threshold - cost.max() > REACH * (cost.max() - np.median(cost)):
            return cls(rows, scores, np.inf, columns)
        return cls(rows, scores, float(scores[~failed].max()), columns)


def targets(evaluations: Evaluations, threshold: float) -> list[Target]:
    """Each requirement's own cost, which is smoother than the greatest of them. Likeliest to fail first."""
    failed, margins = Events.of(evaluations).failed, evaluations.robustness
    costs = [evaluations.cost, *(-margins[name] for name in evaluations.requirement_results())]
    table = np.where(evaluations.judged[:, None], np.column_stack(costs), np.nan)

    def target(columns: list[int]) -> Target:
        cost = np.fmax.reduce(table[:, columns], axis=1)
        return Target.of(cost, np.max(failed[:, columns], axis=1), threshold, columns)

    each = sorted((target([k]) for k in range(1, len(costs)) or [0]), key=lambda t: t.edge)
    if len(each) > MOST_MODELS:
        each[MOST_MODELS - 1 :] = [target([t.columns[0] for t in each[MOST_MODELS - 1 :]])]
    return [t for t in each if np.isfinite(t.edge)]


class Classifier:
    """For one target: each fold's model, and the logistic curve from its prediction to a chance of failing."""

    def __init__(self, x: Array, target: Target, rng: np.random.Generator) -> None:
        x, y, fold = x[target.rows], target.scores, target.rows % FOLDS
        level = min(target.edge, np.sort(y)[-FEWEST_EVENTS - 1])
        self._models, predicted = [], np.empty(len(y))
        for k in range(FOLDS):
            self._models.append(MaxMin(x[fold != k], y[fold != k], level, rng))
            predicted[fold == k] = self._models[k].predict(x[fold == k])
        self._curves = [_curve(predicted[fold != k], y[fold != k] > level) for k in range(FOLDS)]
        self._shift, self.columns = target.edge - level, target.columns

    def chance(self, x: Array, fold: int) -> Array:
        slope, intercept = self._curves[fold]
        return special.expit(slope * (self._models[fold].predict(x).astype(float) - self._shift) + intercept)


def _curve(predicted: Array, happened: Array) -> tuple[float, float]:
    """Slope and intercept. A model that shows no skill predicts no failure."""
    if happened.all() or not happened.any():
        return 0.0, -np.inf
    fitted = LogisticRegression(C=SLOPE_VARIANCE, max_iter=1000).fit(predicted[:, None], happened)
    slope, intercept = float(fitted.coef_[0, 0]), float(fitted.intercept_[0])
    return (slope, intercept) if slope > 0 else (0.0, -np.inf)


class Risk:
    """Learnt from plain draws. Row i of those, and of any later plain draws, is in fold i % FOLDS."""

    def __init__(self, prior: Prior, draws: Evaluations, threshold: float, rng: np.random.Generator) -> None:
        self._features, self._events = Features(prior, draws.ev), 1 + len(draws.requirement_results())
        x = self._features(draws.latent)
        self.classifiers = [Classifier(x, target, rng) for target in targets(draws, threshold)]

    def of_fold(self, latent: Array, fold: int) -> Array:
        """The chance of each of the `Events`, by one fold's models. It is 0 for one without a model of its own."""
        chances = np.zeros((len(latent), self._events))
        for first in range(0, len(latent), CHUNK):
            x, rows = self._features(latent[first : first + CHUNK]), chances[first : first + CHUNK]
            for classifier in self.classifiers:
                chance = classifier.chance(x, fold)
                rows[:, 0] += (1 - rows[:, 0]) * chance
                if len(classifier.columns) == 1:
                    rows[:, classifier.columns[0]] = chance
        return chances

    def of_plain(self, latent: Array) -> Array:
        """For the plain draws from the first on, each by its own fold's models."""
        chances = np.empty((len(latent), self._events))
        for fold in range(FOLDS):
            chances[fold::FOLDS] = self.of_fold(latent[fold::FOLDS], fold)
        return chances
