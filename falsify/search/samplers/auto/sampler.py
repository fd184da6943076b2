"""`sampler=auto`: cover the whole failure set, every region of it, in proportion to the prior.

Each batch refits a surrogate of the cost, and spends most of its simulations on the predicted failures that
best fill the gaps between those found. Where the surrogate predicts badly, `breeding` takes over that share.
The rest of the batch looks for regions not yet seen: by `climbs`, and by draws from the prior.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from threadpoolctl import ThreadpoolController

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem, Proposal, noise_seeds
from falsify.core.sizes import affordable
from falsify.search.samplers.auto.breeding import Breeder, Share
from falsify.search.samplers.auto.climbs import Climbs
from falsify.search.samplers.auto.covering import Cover
from falsify.search.samplers.auto.features import Features, Shapes
from falsify.search.samplers.auto.particles import Cloud, Walk
from falsify.search.samplers.auto.surrogate import Prediction, Surrogate
from falsify.search.samplers.auto.warping import Heights
from falsify.search.settings import AutoConfig

START = 32
CORNERS = 16
"""Of the first batch."""
MOST_PLACED = 256
"""Scenarios of a batch that are chosen one by one. The rest of a larger batch are plain particles."""
REACH = 0.5
"""Particles reach this share of the surrogate's error below its edge, or the edge would never move out."""


class Source(IntEnum):
    CORNER = 0
    CLIMB = 1
    SCREENED = 2
    PREDICTED = 3
    PRIOR = 4
    BRED = 5


EXPLORING = {Source.CLIMB: (0.37, 0.12), Source.SCREENED: (0.23, 0.08), Source.PRIOR: (0.15, 0.05)}
"""Shares of a batch: until a failure is found, and in the long run."""


@dataclass(frozen=True)
class Effort:
    """How hard to think."""

    growth: float
    """Each batch, as a share of the simulations so far."""
    largest_batch: int
    memory: int
    """Points that the surrogate rests on."""
    learning_steps: int
    particles: int

    @classmethod
    def worth(cls, seconds: float, dim: int) -> Self:
        """The effort that a simulation of this duration is worth, and that `dim` inputs leave room for."""
        level = float(np.clip((seconds / 0.002) ** 0.25, 0.4, 1))
        return cls(
            growth=1 / (12 * level),
            largest_batch=affordable(int(np.clip(0.5 / seconds, MOST_PLACED, 8192)), dim, least=8),
            memory=affordable(round(240 + 400 * level), dim, least=2 * START),
            learning_steps=round(12 * level),
            particles=affordable(round(2048 * level), dim),
        )


class Auto:
    uses_gradient = False

    def __init__(self, problem: Problem, rng: np.random.Generator, effort: Effort, batch: int) -> None:
        self.prior, self.system, self.rng = problem.prior, problem.system, rng
        self.effort, self.batch = effort, batch
        draws = self.prior.sample(rng, affordable(1024, self.prior.dim))
        self._features = Features(problem, draws)
        self._heights = Heights(self.system.threshold)
        self._surrogate = Surrogate(self._features.dim, rng)
        self._blame: Surrogate | None = None
        self._walk = Walk(self.prior, draws, rng)
        self._cloud = Cloud(self._walk, draws, 4 * effort.particles)
        self._cover = Cover(self._walk, self._unit, self._predict)
        self._climbs = Climbs(self._walk, self._features, self.system.threshold)
        self._threads = ThreadpoolController()
        with self._threads.limit(limits=1, user_api="blas"):
            self._breeder, self._share = Breeder(self._walk, self._unit, draws), Share()
        self._draws = draws
        self._by_shape: tuple[Shapes, Surrogate] | None = None
        self._told = 0
        # What the surrogate rests on. The cost is NaN where there was no verdict.
        self._latent, self._cost, self._untried = draws[:0], np.empty(0), np.empty(0, dtype=bool)
        self._excused = np.empty(0)  # Costs above the threshold that were no failure, and NaN for the rest.
        # Where all inputs are discrete, different latent points repeat a scenario, which teaches nothing.
        discrete = np.array_equal(self._unit(draws[:8]), self._unit(draws[:8] + 1e-6 * self._walk.spread))
        self._seen: set[bytes] | None = set() if discrete and not self.system.stochastic else None

    def ask(self) -> Proposal:
        count = max(self.batch, min(int(self._told * self.effort.growth), self.effort.largest_batch))
        # Small matrices are quicker on one thread, and their sums then round alike on any number of cores.
        with self._threads.limit(limits=1, user_api="blas"):
            if self._told:
                parts = self._plan(count)
            else:
                count, parts = max(count, START), {Source.CORNER: self._corners()}
        spare = count - sum(map(len, parts.values())) if self._seen is None else count + 16 * min(count, 256)
        if spare:
            parts[Source.PRIOR] = self.prior.sample(self.rng, spare)
        latent = np.vstack(list(parts.values()))
        rows = self.rng.permutation(self._new_first(latent)[:count])  # The budget may cut it anywhere.
        self._source = np.repeat(list(parts), [len(part) for part in parts.values()])[rows]
        self._rows = np.concatenate([np.arange(len(part)) for part in parts.values()])[rows]  # In its part.
        return Proposal(latent[rows], noise_seeds(self.rng, count))

    def tell(self, evaluations: Evaluations) -> None:
        latent, failed, source = evaluations.latent, evaluations.failed, self._source
        cost = np.where(evaluations.judged, evaluations.cost, np.nan).astype(float)
        self._told += len(cost)
        self._heights.tell(cost, source == Source.PRIOR)
        climbed = source == Source.CLIMB
        self._climbs.tell(self._rows[climbed], latent[climbed], cost[climbed])
        units = self.system.space.unit(evaluations.ev)
        self._cover.add(latent[failed], units[failed])
        if self._seen is not None:
            self._seen.update(row.tobytes() for row in units)
        new = np.arange(min(len(cost), self.effort.memory // 2))
        if failed.any() and not failed[new].any():
            new[-1] = failed.argmax()  # A large batch is thinned, but not of its only failures.
        with self._threads.limit(limits=1, user_api="blas"):
            if (bred := source == Source.BRED).any():
                self._breeder.tell(self._rows[bred], failed[bred])
            gain = self._breeder.add(latent[new], units[new], cost[new], failed[new])
        if len(self._cover.failures) > failed.sum():
            self._share.tell(gain, failed[new], source[new] == Source.PREDICTED, bred[new])
        old = slice(self.effort.memory - len(new))
        self._latent = np.vstack([self._latent[old], latent[new]])
        self._cost = np.r_[self._cost[old], cost[new]]
        excused = np.isfinite(evaluations.cost) & (evaluations.cost > self.system.threshold) & ~failed
        self._excused = np.r_[self._excused[old], np.where(excused, evaluations.cost, np.nan)[new]]
        self._untried = np.r_[self._untried[old], ~climbed[new]]

    def _corners(self) -> Array:
        """Corners of the box, if the prior has one: requirements often break first at extreme inputs."""
        signs = np.unique(self.rng.choice([-1.0, 1.0], (CORNERS, self.prior.dim)), axis=0)
        corners, beyond = (self._walk.centre + far * self._walk.spread * signs for far in (3.5, 7))
        bounded = np.abs(self._unit(corners) - self._unit(beyond)).max(axis=1) < 0.05
        return corners[bounded & self.prior.contains(corners)]

    def _new_first(self, latent: Array) -> Array:
        """The rows in order, but with repeated scenarios last."""
        if self._seen is None:
            return np.arange(len(latent))
        units = self._unit(latent)
        new = np.zeros(len(latent), dtype=bool)
        new[np.unique(units, axis=0, return_index=True)[1]] = True
        new &= [row.tobytes() not in self._seen for row in units]
        return np.argsort(~new, kind="stable")

    def _plan(self, count: int) -> dict[Source, Array]:
        """Up to `count` latent points; what is left of the batch goes to the prior."""
        x, y = self._features(self._latent), self._heights(np.fmax(self._cost, self._excused))
        if np.ptp(y) == 0:
            return {}
        self._surrogate.learn(x, y, self.effort.learning_steps)
        self._surrogate.fit(x, y)
        worth = self._surrogate.worth + self._fit_blame(x) + self._fit_shapes(y)
        self._cloud.stir()
        early = 1 / (1 + (self._told / 250) ** 2) if len(self._cover.failures) else 1
        ends = np.cumsum([late + early * (first - late) for first, late in EXPLORING.values()])
        climbs, screened, plain = np.diff(np.floor(count * ends + self.rng.random()), prepend=0).astype(int)
        parts = {
            Source.CLIMB: self._climbs.ask(
                min(climbs, 48), self._surrogate, self._latent, self._cost, self._untried
            ),
            Source.SCREENED: self._screen(min(screened, 32)),
        }
        bred = int((count - plain - sum(map(len, parts.values()))) * self._share.bred + self.rng.random())
        parts[Source.BRED] = self._breeder.ask(bred, self._score_child)
        if left := count - plain - sum(map(len, parts.values())):
            parts[Source.PREDICTED] = self._exploit(left, y)
        # Most useful first, for `tell` forgets from the end. Chance parts two that stand in for each other.
        order = np.argsort(-worth * self.rng.lognormal(0, 1, len(y)))
        self._latent, self._cost, self._untried = self._latent[order], self._cost[order], self._untried[order]
        self._excused = self._excused[order]
        return parts

    def _fit_blame(self, x: Array) -> Array | float:
        """Learn where a high cost is unavoidable or unconverged: below zero. Returns each row's worth to that.

        Failures often form a thin shell between such scenarios and passes. One surrogate would have to learn
        the shell as a ridge; two learn a slope each.
        """
        excused = np.isfinite(self._excused)
        if not excused.any():
            self._blame = None
            return 0.0
        self._blame, y = self._blame or Surrogate(x.shape[1], self.rng), np.where(excused, -0.4, 0.4)
        self._blame.learn(x, y, self.effort.learning_steps // 2)
        self._blame.fit(x, y)
        return self._blame.worth

    def _fit_shapes(self, y: Array) -> Array | float:
        """Once most picks miss, learn the cost from the shapes of paths too. Returns each row's worth to that.

        Making a path takes too long for this model to guide the particles, so it only screens the children.
        """
        if not self._by_shape:
            if self._share.missed <= 0.5 or self.system.space.low.size <= self.prior.dim:
                return 0.0
            shapes = Shapes(self._unit(self._draws))
            self._by_shape = shapes, Surrogate(shapes.dim, self.rng)
        shapes, surrogate = self._by_shape
        x = shapes(self._unit(self._latent))
        surrogate.learn(x, y, self.effort.learning_steps)
        surrogate.fit(x, y)
        return surrogate.worth

    def _score_child(self, latent: Array, units: Array) -> Array:
        if not self._by_shape:
            return self._score(latent)
        shapes, surrogate = self._by_shape
        return surrogate.mean(shapes(units))

    def _score(self, latent: Array) -> Array:
        """Above zero where a failure is predicted."""
        x = self._features(latent)
        return np.minimum(self._surrogate.mean(x), self._blame.mean(x) if self._blame else np.inf)

    def _predict(self, latent: Array) -> Prediction:
        prediction = self._surrogate.predict(self._features(latent))
        return prediction._replace(mean=self._score(latent)) if self._blame else prediction

    def _screen(self, count: int) -> Array:
        """Each the likeliest to fail of 64 draws from the prior, among those that are predicted to pass."""
        count = min(count, len(self._cloud.pool) // 64)
        draws = self.rng.permutation(self._cloud.pool)[: 64 * count]
        if not count:
            return draws
        prediction = self._surrogate.predict(self._features(draws))
        hope = np.where(prediction.mean < -0.1, prediction.mean / prediction.widened, -np.inf)
        return draws[hope.reshape(count, 64).argmax(axis=1) + 64 * np.arange(count)]

    def _exploit(self, count: int, y: Array) -> Array:
        surrogate, failures = self._surrogate, self._cover.failures
        stride = 1 / surrogate.relevance if self._features.dim == self.prior.dim else np.ones(1)
        error = np.median(np.abs(surrogate.residual[np.argsort(np.abs(y))[: max(8, len(y) // 4)]]))
        particles, weights = self._cloud.draw(
            max(self.effort.particles, count + affordable(2 * MOST_PLACED, self.prior.dim)),
            self._score,
            -REACH * error if len(failures) else 0.0,
            failures,
            stride,
        )
        some = slice(self.effort.particles)
        placed = self._cover.place(min(count, MOST_PLACED), particles[some], weights[some])
        plain = particles[::-1][: max(count - MOST_PLACED, 0)]
        return np.unique(np.vstack([placed, plain]), axis=0)

    def _unit(self, latent: Array) -> Array:
        return self.system.space.unit(self.prior.decode(latent))


def build(config: AutoConfig, problem: Problem, rng: np.random.Generator) -> Auto:
    effort = Effort.worth(config.seconds or problem.system.seconds, problem.prior.dim)
    return Auto(problem, rng, effort, config.chains)
