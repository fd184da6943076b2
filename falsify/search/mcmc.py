"""Markov chains that follow a prior above a level of cost, and subset simulation with them.

Each procedure is a generator that yields latent points and is sent their results. So the same code serves the
estimator, whose results come from the search loop, and `evaluate`, which takes them from a surrogate.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome
from falsify.core.prior import Prior
from falsify.core.sizes import MANY_INPUTS

ACCEPTANCE = 0.35  # The share of steps that adaptation aims at; a random walk does best from 0.23 to 0.44.
FIRST_STEP = 0.6  # The usual start of subset simulation (Papaioannou et al., 2015).
LEAST_STEP, MOST_STEP = 1e-5, 0.95  # A step of 1 is a fresh draw from the prior.
MOST_SHARED_STEP = 2.0  # Above 1, so that coordinates with a short stride can still move freely.
STEP_JITTER = 0.5  # The deviation of a shared step's logarithm, so that it suits regions of several widths.
SHARED_RATE = 1.5  # A step that many chains share can adapt quickly, as their acceptance has little noise.
NARROW_STEP = 0.12  # A region that needs steps this short may be narrower by far, so adaptation speeds up.
WIDE_RATE, NARROW_RATE = 0.4, 0.9
TYPICAL_SHARE = 0.95  # Of a prior's draws, those of the highest density.

T = TypeVar("T")


def is_unknown(outcome: Array) -> Array:
    """Scenarios without a verdict, which may or may not be failures."""
    return (outcome == Outcome.ERRORED) | (outcome == Outcome.UNCONVERGED)


@dataclass(frozen=True)
class Points:
    """Latent points with their outcomes, and with their costs or whatever stands in for those."""

    latent: Array
    cost: Array
    outcome: Array

    @classmethod
    def none(cls, dim: int) -> Self:
        return cls(np.empty((0, dim)), np.empty(0), np.empty(0, np.int8))

    @classmethod
    def predicted(cls, latent: Array, cost: Array, threshold: float) -> Self:
        return cls(latent, cost, np.where(cost > threshold, Outcome.FAILED, Outcome.PASSED))

    @classmethod
    def join(cls, *parts: Self) -> Self:
        return cls(*map(np.concatenate, zip(*((p.latent, p.cost, p.outcome) for p in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.outcome)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.latent[rows], self.cost[rows], self.outcome[rows])

    @property
    def failed(self) -> Array:
        return self.outcome == Outcome.FAILED

    @property
    def unknown(self) -> Array:
        return is_unknown(self.outcome)

    @property
    def score(self) -> Array:
        """What chains climb. Every failure is at the top, so each level set holds them all."""
        return np.where(self.failed, np.inf, np.where(self.outcome == Outcome.PASSED, self.cost, -np.inf))


Simulating: TypeAlias = Generator[Array, Points, T]


def evaluate(procedure: Simulating[T], function: Callable[[Array], Points]) -> T:
    """Run a procedure to its end, with results from `function`."""
    try:
        latent = next(procedure)
        while True:
            latent = procedure.send(function(latent))
    except StopIteration as end:
        return end.value


class Moved(NamedTuple):
    states: Points
    accepted: Array
    simulated: Points
    chains: Array
    """Those that the simulated points are from."""


class PCN:
    """The preconditioned Crank-Nicolson kernel (Cotter et al., 2013), for N(0, I) confined to a support.

    It proposes x' = sqrt(1 - h^2) x + h xi, which keeps N(0, I) in any dimension, for a step h from 0 to 1.
    """

    def __init__(self, contains: Callable[[Array], Array], rng: np.random.Generator) -> None:
        self.contains, self.rng, self.least_step = contains, rng, LEAST_STEP

    def propose(self, latent: Array, step: Array | float) -> tuple[Array, Array]:
        """Proposals, and which of them the prior accepts. `step` broadcasts against `latent`."""
        proposed = self._step(latent, step)
        return proposed, self.contains(proposed)

    def move(self, states: Points, level: Array, step: Array) -> Simulating[Moved]:
        """One Metropolis step of each chain, confined to score >= level. What the prior rejects costs nothing."""
        proposed, allowed = self.propose(states.latent, step)
        chains = np.flatnonzero(allowed)
        simulated = (yield proposed[chains]) if len(chains) else states[:0]
        above = np.flatnonzero(simulated.score >= level[chains])
        rows = np.arange(len(states))
        rows[chains[above]] = len(states) + above
        return Moved(Points.join(states, simulated)[rows], rows >= len(states), simulated, chains)

    def climb(self, states: Points, step: Array) -> Simulating[tuple[Moved, Array]]:
        """One move that never goes down, and each chain's own next step. A failure moves among failures."""
        moved = yield from self.move(states, states.score, step[:, None])
        rate = np.where(step < NARROW_STEP, NARROW_RATE, WIDE_RATE)
        return moved, self._adapted(step, moved.accepted, rate).clip(max=MOST_STEP)

    def sample_above(
        self, states: Points, level: float, step: float, moves: int, stride: Array | float = 1.0
    ) -> Simulating[tuple[list[Points], float]]:
        """The states after each move, and the next step, which all chains share. One below `level` only climbs.

        `stride` scales each coordinate's steps.
        """
        visited = []
        for _ in range(moves):
            steps = step * stride * self.rng.lognormal(0, STEP_JITTER, (len(states), 1))
            states, accepted, *_ = yield from self.move(states, np.minimum(level, states.score), steps)
            step = self.shared_step(step, accepted)
            visited.append(states)
        return visited, step

    def shared_step(self, step: float, accepted: Array) -> float:
        return min(float(self._adapted(step, accepted.mean(), SHARED_RATE)), MOST_SHARED_STEP)

    def _adapted(self, step: Array | float, accepted: Array, rate: Array | float) -> Array:
        return np.maximum(step * np.exp(rate * (accepted - ACCEPTANCE)), self.least_step)

    def _step(self, white: Array, step: Array | float) -> Array:
        step = np.minimum(step, 1)
        return np.sqrt(1 - step**2) * white + step * self.rng.standard_normal(white.shape, np.float32)


class PriorPCN(PCN):
    """For any prior: it steps about a Gaussian fitted to `draws`, with a Metropolis correction for the rest."""

    def __init__(self, prior: Prior, draws: Array, rng: np.random.Generator) -> None:
        super().__init__(prior.contains, rng)
        self.prior = prior
        self.centre, self.spread = draws.mean(axis=0), draws.std(axis=0) + 1e-12
        if prior.dim > MANY_INPUTS:  # The errors of so many estimates would add up, and reject every step.
            self.centre, self.spread = np.zeros(prior.dim), np.ones(prior.dim)
        self._typical_energy = np.quantile(prior.energy(draws)[0], TYPICAL_SHARE)

    def propose(self, latent: Array, step: Array | float) -> tuple[Array, Array]:
        before = (latent - self.centre) / self.spread
        after = self._step(before, step)
        proposed = self.centre + self.spread * after
        log_ratio = self.prior.energy(latent)[0] - self.prior.energy(proposed)[0]
        log_ratio += 0.5 * np.einsum("ij,ij->i", after - before, after + before)
        return proposed, (-self.rng.standard_exponential(len(latent)) < log_ratio) & self.contains(proposed)

    def rarity(self, latent: Array) -> Array:
        """Zero for typical points of the prior, and rising beyond, as at corners."""
        return np.maximum(self.prior.energy(latent)[0] - self._typical_energy, 0) / 2

    def plausibility(self, latent: Array) -> Array:
        """Weights that sum to 1: equal for typical points of the prior, and falling off with `rarity`."""
        rarity = self.rarity(latent)
        weights = np.exp(rarity.min() - rarity)
        return weights / weights.sum()


def subset_simulation(
    kernel: PCN, population: Points, chains: int, moves: int, levels: int, stride: Array | float = 1.0
) -> Simulating[tuple[float, Points]]:
    """P(F) = P(F | L_k) ... P(L_2 | L_1) P(L_1) over rising levels of cost (Au and Beck, 2001).

    From a `population` of the prior, gives P(F) and a sample of the prior above the last level. The best points
    replace the rest, so it follows a trend through noise and ripples, but may lose regions.
    """
    probability, step = 1.0, FIRST_STEP
    for _ in range(levels):
        score = population.score
        level = np.sort(score)[-chains]
        if np.mean(score >= level) > 0.5:  # A plateau: only what rises above it is progress.
            level = np.nextafter(level, np.inf)
        above = np.flatnonzero(score >= level)
        if level == np.inf or not len(above):
            break
        probability *= len(above) / len(population)
        starts = population[np.resize(kernel.rng.permutation(above), chains)]
        visited, step = yield from kernel.sample_above(starts, level, step, moves, stride)
        population = Points.join(*visited)
    return probability * float(population.failed.mean()), population
