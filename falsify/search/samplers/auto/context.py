"""What all parts of `sampler=auto` share."""

import math

import numpy as np
from scipy.special import ndtr

from falsify.core.arrays import Array
from falsify.core.problem import Problem
from falsify.core.sizes import MANY_INPUTS, affordable
from falsify.search.mcmc import PriorPCN
from falsify.search.samplers.auto.features import Features
from falsify.search.samplers.auto.layout import Layout
from falsify.search.samplers.auto.mutations import Mutations
from falsify.search.samplers.auto.particles import POOL, PriorPool

PRIOR_DRAWS = 1024  # Never simulated: they show the prior's shape.
RESERVE = 128  # The draws for simulating that are made at once, as a few by rejection take nearly as long.
SLOW_SECONDS = 0.002  # A simulation of this duration is worth the full effort.
HUNT_SECONDS = 0.02  # The least that the simulations of a hunt's batch should take.
LEAST_EFFORT = 0.4
FEWEST_PARTICLES, PARTICLES_PER_FAILURE = 256, 4
FEWEST_STEPS, STEPS_PER_INPUT, EARLY_STEPS = 2, 0.5, 300
MOST_PLACED = 256  # The rest of a larger batch are plain particles.
BATCH_SECONDS, LARGEST_BATCH = 0.5, 8192  # Batches outgrow `MOST_PLACED` only if they are this quick.


class Effort:
    """How much thought a simulation of this duration is worth, and `dim` inputs leave room for."""

    def __init__(self, seconds: float, dim: int) -> None:
        level = float(np.clip(seconds / SLOW_SECONDS, LEAST_EFFORT, 1))
        batch = int(np.clip(BATCH_SECONDS / seconds, MOST_PLACED, LARGEST_BATCH))
        self.hunts = seconds >= SLOW_SECONDS and dim <= MANY_INPUTS
        self.least_hunted = math.ceil(HUNT_SECONDS / seconds)
        self.growth = 1 / (12 * level)
        """Each batch that covers failures, as a share of the simulations so far."""
        self.largest_batch = affordable(batch, dim, least=8)
        self.memory = affordable(round(240 + 400 * level), dim, least=64)
        """The points that the surrogate of a cost rests on."""
        # Among many inputs all particles lie equally far apart, so more of them show no gaps.
        self.most_particles = round(2048 * level) if dim <= MANY_INPUTS else affordable(512, dim)
        self._level = level

    def particles(self, failures: int) -> int:
        """Enough to show the gaps between so many failures."""
        return min(FEWEST_PARTICLES + PARTICLES_PER_FAILURE * failures, self.most_particles)

    def learning_steps(self, points: int, dim: int) -> int:
        """For a batch. A metric needs many while its points are few, and if it has many inputs."""
        steps = min(max(EARLY_STEPS / points, STEPS_PER_INPUT * dim), 12)
        return max(round(steps * self._level), FEWEST_STEPS)


class Context:
    def __init__(self, problem: Problem, rng: np.random.Generator, seconds: float) -> None:
        self.problem, self.rng, self.effort = problem, rng, Effort(seconds, problem.prior.dim)
        self.draws = problem.prior.sample(rng, affordable(PRIOR_DRAWS, problem.prior.dim))
        self.features = Features(problem, self.draws)
        self.kernel = PriorPCN(problem.prior, self.draws, rng)
        self.pool = PriorPool(self.kernel, self.draws, POOL * self.effort.most_particles)
        self.layout = Layout(problem)
        self.mutations = Mutations(problem.prior, self.layout, rng)
        self._reserve = self.draws[:0]

    def draw(self, count: int) -> Array:
        """New independent draws from the prior."""
        if (missing := count - len(self._reserve)) > 0:
            prior = self.problem.prior
            more = prior.sample(self.rng, max(missing, affordable(RESERVE, prior.dim, least=1)))
            self._reserve = np.vstack([self._reserve, more])
        drawn, self._reserve = self._reserve[:count], self._reserve[count:].copy()
        return drawn

    def unit(self, latent: Array) -> Array:
        """With a column for each coordinate, if the layout has inputs."""
        if self.layout.shift:
            return np.asarray(ndtr(latent))
        return self.problem.system.space.unit(self.problem.prior.decode(latent))
