"""Markov chains that keep a standard normal prior, and stay above a level of cost."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome

T = TypeVar("T")
_ACCEPTANCE = 0.35
NARROW = 0.05
"""A chain whose step has shrunk below this is in a narrow region."""


def is_unknown(outcome: Array) -> Array:
    """Scenarios without a verdict, which may or may not be failures."""
    return (outcome == Outcome.ERRORED) | (outcome == Outcome.UNCONVERGED)


@dataclass(frozen=True)
class Points:
    """Simulated latent points, with only what the estimator needs of them."""

    latent: Array
    guide: Array
    outcome: Array

    @classmethod
    def of(cls, evaluations: Evaluations) -> Self:
        guide = np.where(np.isfinite(evaluations.guide), evaluations.guide, evaluations.cost)
        return cls(np.asarray(evaluations.latent, float), guide.astype(float), evaluations.outcome)

    @classmethod
    def join(cls, *parts: Self) -> Self:
        return cls(*map(np.concatenate, zip(*((p.latent, p.guide, p.outcome) for p in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.outcome)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.latent[rows], self.guide[rows], self.outcome[rows])

    @property
    def failed(self) -> Array:
        return self.outcome == Outcome.FAILED

    @property
    def unknown(self) -> Array:
        return is_unknown(self.outcome)

    @property
    def score(self) -> Array:
        """What chains climb. Every failure is at the top, so each level set holds them all."""
        return np.where(self.failed, np.inf, np.where(self.outcome == Outcome.PASSED, self.guide, -np.inf))


Simulating: TypeAlias = Generator[Array, Points, T]
"""A procedure that yields latent points, and is sent their results."""


class Moved(NamedTuple):
    states: Points
    step: Array
    """The step sizes, adapted."""
    simulated: Points
    tried: Array
    """The chains that the simulated points are from."""


@dataclass(frozen=True)
class Walk:
    contains: Callable[[Array], Array]
    rng: np.random.Generator
    least_step: float = 1e-5

    def move(self, states: Points, level: Array | float, step: Array) -> Simulating[Moved]:
        """One Metropolis step of each chain, confined to score >= level.

        Proposes x' = sqrt(1 - h^2) x + h xi (pCN; Cotter et al., 2013), which keeps N(0, I). A proposal
        outside the support costs no simulation.
        """
        x, h = states.latent, step[:, None]
        y = np.sqrt(1 - h**2) * x + h * self.rng.standard_normal(x.shape)
        tried = np.flatnonzero(self.contains(y))
        simulated = (yield y[tried]) if len(tried) else states[:0]
        above = np.flatnonzero(simulated.score >= np.broadcast_to(level, len(x))[tried])
        rows = np.arange(len(x))
        rows[tried[above]] = len(x) + above
        rate = np.where(step < 0.12, 0.9, 0.4)  # A region that is narrow at all may be narrower by far.
        step = np.clip(step * np.exp(rate * ((rows >= len(x)) - _ACCEPTANCE)), self.least_step, 0.95)
        return Moved(Points.join(states, simulated)[rows], step, simulated, tried)
