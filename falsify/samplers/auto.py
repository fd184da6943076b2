"""`sampler=auto`: cover the whole failure set, every region of it, in proportion to the prior.

Each batch refits a surrogate of the cost, and spends most of its simulations on the predicted failures that
lie farthest from those found, in the sense of `covering`. The rest look for regions not yet seen: they follow
`leads`, or come straight from the prior.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.special import stdtr
from threadpoolctl import ThreadpoolController

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem, Proposal, noise_seeds
from falsify.core.section import Choice
from falsify.samplers.cloud import Cloud, Walk
from falsify.samplers.covering import centroids, cover, squared_distances
from falsify.samplers.features import Features
from falsify.samplers.leads import find_leads, follow_leads
from falsify.samplers.surrogate import Surrogate

POWER = 1.5
WARY = 1.0
CAP = 16
ADAPT = 1
TOP = 0.7
START = 32
MOST_PLACED = 256
"""Scenarios of a batch that are placed one by one. The rest of a larger batch are plain particles."""
MOST_FAILURES = 8192
"""Failures remembered, so that the work for each simulation stays bounded."""


class Config(Choice):
    chains: int = Field(ge=1, le=100_000)
    seconds: PositiveFloat | None


@dataclass(frozen=True)
class Effort:
    """How hard to think. The work for each simulation goes with about the cube of the level."""

    growth: float
    """Each batch, as a share of the simulations so far."""
    largest_batch: int
    memory: int
    """Points that the surrogate rests on."""
    learning_steps: int
    particles: int
    moves: int

    @classmethod
    def worth(cls, seconds: float) -> Self:
        """The effort that a simulation of this duration is worth."""
        level = float(np.clip((seconds / 0.002) ** 0.25, 0.35, 1))
        return cls(
            growth=1 / (8 * level),
            largest_batch=int(np.clip(0.5 / seconds, MOST_PLACED, 8192)),
            memory=round(640 * level),
            learning_steps=round(12 * level),
            particles=round(2048 * level),
            moves=round(6 * level),
        )


class Auto:
    uses_gradient = False

    def __init__(self, problem: Problem, rng: np.random.Generator, effort: Effort, batch: int) -> None:
        self.prior, self.system, self.rng = problem.prior, problem.system, rng
        self.effort, self.batch = effort, batch
        draws = self.prior.sample(rng, 1024)
        self._features = Features(problem, draws)
        self._walk = Walk(self.prior, draws, rng)
        self._cloud = Cloud(self._walk, effort.moves)
        self._surrogate = Surrogate(self._features.dim, rng)
        self._threads = ThreadpoolController()
        self._told, self._hit_rate = 0, 0.0
        self._latent, self._cost = draws[:0], np.empty(0)  # what the surrogate rests on; NaN if not judged
        self._failures, self._failure_units = draws[:0], self._unit(draws[:1])[:0]
        self._typical_costs = np.empty(0)
        self._highest_pass, self._lowest_failure = -np.inf, np.inf
        # Where all inputs are discrete, different latent points repeat a scenario, which teaches nothing.
        discrete = np.array_equal(
            self._unit(draws[:8]), self._unit(draws[:8] + 1e-4 * self._walk.spread / 100)
        )
        self._seen: set[bytes] | None = set() if discrete and not self.system.stochastic else None

    def ask(self) -> Proposal:
        count = max(self.batch, min(int(self._told * self.effort.growth), self.effort.largest_batch))
        # Small matrices are quicker on one thread, and their sums then round alike on any number of cores.
        with self._threads.limit(limits=1, user_api="blas"):
            if not self._told:
                latent = self._start(max(count, START))
            else:
                latent = self._plan(count) if len(self._typical_costs) else self._latent[:0]
                latent = self._complete(latent, count)
        return Proposal(latent, noise_seeds(self.rng, len(latent)))

    def tell(self, evaluations: Evaluations) -> None:
        self._told += len(evaluations)
        cost, failed = np.where(evaluations.judged, evaluations.cost, np.nan), evaluations.failed
        self._hit_rate = failed.mean()
        if len(self._typical_costs) < 2 * START:
            self._typical_costs = np.r_[self._typical_costs, cost[evaluations.judged]]
        self._highest_pass = cost[evaluations.judged & ~failed].max(initial=self._highest_pass)
        self._lowest_failure = cost[failed].min(initial=self._lowest_failure)
        units = self.system.space.unit(evaluations.ev)
        if self._seen is not None:
            self._seen.update(row.tobytes() for row in units)
        self._failures = np.vstack([self._failures, evaluations.latent[failed]])
        self._failure_units = np.vstack([self._failure_units, units[failed]])
        if len(self._failures) > MOST_FAILURES:
            rows = self.rng.permutation(len(self._failures))[:MOST_FAILURES]
            self._failures, self._failure_units = self._failures[rows], self._failure_units[rows]
        rows = self.rng.permutation(len(cost))[: self.effort.memory // 2]
        room = self.effort.memory - len(rows)
        self._latent = np.vstack([self._latent[:room], evaluations.latent[rows]])
        self._cost = np.r_[self._cost[:room], cost[rows]]

    def _start(self, count: int) -> Array:
        return self._complete(self._corners(count // 2), count)

    def _corners(self, count: int) -> Array:
        """Corners of the box, if the prior has one: requirements often break first at extreme inputs."""
        signs = np.unique(self.rng.choice([-1.0, 1.0], (count, self.prior.dim)), axis=0)
        corners, beyond = (self._walk.centre + far * self._walk.spread * signs for far in (3.5, 7))
        bounded = np.abs(self._unit(corners) - self._unit(beyond)).max(axis=1) < 0.05
        return self.rng.permutation(corners[bounded & self.prior.contains(corners)])

    def _complete(self, latent: Array, count: int) -> Array:
        """Fill the batch from the prior, and shuffle it, since the budget may cut it anywhere."""
        spare = count - len(latent) if self._seen is None else 16 * count
        if spare:
            latent = np.vstack([latent, self.prior.sample(self.rng, spare)])
        if self._seen is not None:
            units = self._unit(latent)
            new = np.zeros(len(latent), dtype=bool)
            new[np.unique(units, axis=0, return_index=True)[1]] = True
            new &= [row.tobytes() not in self._seen for row in units]
            latent = latent[np.argsort(~new, kind="stable")]
        return self.rng.permutation(latent[:count])

    def _plan(self, count: int) -> Array:
        """Up to `count` latent points; what is left of the batch goes to the prior."""
        x, y = self._features(self._latent), self._heights()
        self._surrogate.learn(x, y, self.effort.learning_steps)
        self._surrogate.fit(x, y)
        early = max(1 / (1 + (self._told / 500) ** 2), ADAPT * (1 - 10 * self._hit_rate))
        unguided, curious = (int(count * (0.05 + more * early) + self.rng.random()) for more in (0.2, 0.3))
        leads = self._explore(x, y)[:curious]
        failures = self._exploit(max(count - unguided - len(leads), 1), y)
        # Most useful first, for `tell` forgets from the end. Chance parts two that stand in for each other.
        order = np.argsort(-self._surrogate.worth * self.rng.lognormal(0, 1, len(y)))
        self._latent, self._cost = self._latent[order], self._cost[order]
        return np.vstack([leads, failures])

    def _heights(self) -> Array:
        """Costs as the surrogate sees them: failing above zero, and with far values drawn in."""
        edge = self.system.threshold
        if np.isfinite(self._highest_pass) and np.isfinite(self._lowest_failure):
            edge = self._highest_pass / 2 + self._lowest_failure / 2  # A stepped cost jumps between the two.
        offsets = np.abs(self._typical_costs - edge)
        scale = np.median(offsets[offsets > 0]) if offsets.any() else 1.0
        with np.errstate(over="ignore"):
            heights = np.arcsinh(np.clip((self._cost - edge) / scale, -1e3, TOP))
        # An errored, unavoidable or unconverged scenario is no finding: it counts as an ordinary pass.
        return np.nan_to_num(heights, nan=np.arcsinh(-1))

    def _explore(self, x: Array, y: Array) -> Array:
        wary = self._surrogate.wary(WARY) if WARY else self._surrogate
        wary.fit(x, y)
        rows, room = find_leads(wary, x, self._cost > self.system.threshold, np.arcsinh(-1))
        return follow_leads(wary, self._features, self._walk, self._latent[rows], room)

    def _exploit(self, count: int, y: Array) -> Array:
        # Reach a little below the predicted edge, by the surrogate's error there, or it would never move out.
        error = np.median(np.abs(self._surrogate.residual[np.argsort(np.abs(y))[: max(8, len(y) // 4)]]))
        particles = self._cloud.draw(
            max(self.effort.particles, count),
            lambda latent: self._surrogate.mean(self._features(latent)),
            -0.75 * error if len(self._failures) else 0.0,
            self._failures,
            1 / self._surrogate.relevance if self._features.dim == self.prior.dim else np.ones(1),
        )
        particles = self.rng.permutation(particles)
        placed = self._place(particles[: self.effort.particles], min(count, MOST_PLACED))
        return np.vstack([placed, particles[::-1][: max(count - MOST_PLACED, 0)]])

    def _place(self, particles: Array, count: int) -> Array:
        """The scenarios that bring the particles nearest to a known failure, if they do fail."""
        units = self._unit(particles)
        middle = units.mean(axis=0)

        def squares_from(others: Array) -> Array:
            return squared_distances(
                (others - middle).astype(np.float32), (units - middle).astype(np.float32)
            )

        tried = max(128, 3 * count)
        candidates = np.vstack([centroids(particles, squares_from(units[:tried])), particles[: tried // 2]])
        candidates = candidates[self.prior.contains(candidates)]
        squares = squares_from(self._unit(candidates))
        if len(self._failures):
            gaps = squares_from(self._failure_units).min(axis=0)
            # A far particle is more often the surrogate's mistake than a new region: limit its pull.
            gaps = np.minimum(gaps, CAP * np.median(gaps[gaps > 1e-4 * gaps.max()]) if gaps.any() else 0)
        else:
            gaps = np.full(len(units), squares.max())
        mean, deviation, _ = self._surrogate.predict(self._features(candidates))
        return candidates[cover(squares, gaps, stdtr(4, mean / deviation) ** POWER, count)]

    def _unit(self, latent: Array) -> Array:
        return self.system.space.unit(self.prior.decode(latent))


def build(config: Config, problem: Problem, rng: np.random.Generator) -> Auto:
    return Auto(problem, rng, Effort.worth(config.seconds or problem.system.seconds), config.chains)
