"""Scenarios in terms that an experiment can change one at a time, and that a sentence can name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from scipy.special import ndtr, ndtri

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.prior import Prior
from falsify.ev.variable import Variable

EDGE = 9.0
"""A latent coordinate this far out stands for the end of its range, from which it differs by about 1e-19."""


@dataclass(frozen=True)
class Factor:
    """A constant or a signal, in some columns of a point."""

    name: str
    columns: Array
    variable: Variable
    spans: Callable[[Array], Array] | None = None
    """For a signal: from a point to the first and the last time (columns, 2) at which each column is its value."""

    def value(self, stored: float) -> Any:
        """As the user wrote it."""
        return self.variable.values(np.array([stored])).tolist()[0]


@dataclass(frozen=True)
class Coordinates:
    """A scenario as a flat point. Columns of no factor say where it takes place, and are left as they are."""

    factors: Sequence[Factor]
    centre: Array
    encode: Callable[[Evaluations], Array]
    decode: Callable[[Array], Array]
    """From points to EVs."""

    @classmethod
    def of_uniform(cls, prior: Prior, factors: Sequence[Factor]) -> Self:
        """For a prior in which each latent coordinate gives one uniform column of a factor."""
        low, high = np.empty((2, sum(len(factor.columns) for factor in factors)))
        for factor in factors:
            low[factor.columns], high[factor.columns] = factor.variable.box()
        span = np.where(high > low, high - low, 1.0)
        return cls(
            factors,
            (low + high) / 2,
            lambda found: low + (high - low) * np.where(found.latent > -EDGE, ndtr(found.latent), 0),
            lambda points: prior.decode(ndtri(((points - low) / span).clip(0, 1)).clip(-EDGE, EDGE)),
        )


@runtime_checkable
class Factored(Protocol):
    """A prior over EVs without named inputs, which knows what they are made of."""

    def coordinates(self, dim: int) -> Coordinates:
        """For scenarios that were found with latent points of this size."""


def constant(name: str, column: int, low: float, high: float) -> Factor:
    return Factor(name, np.array([column]), Variable(low=float(low), high=float(high)))


def signal(name: str, columns: Array, low: float, high: float, starts: Array, ends: Array) -> Factor:
    spans = np.column_stack([starts, ends])
    return Factor(name, columns, Variable(low=low, high=high), lambda _: spans)
