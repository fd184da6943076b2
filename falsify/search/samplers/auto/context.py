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
from falsify.search.samplers.auto.particles import PriorPool

PRIOR_DRAWS = 1024  # Never simulated: they show the prior's shape.
POOL = 4  # Draws from the prior for each particle.
SLOW_SECONDS = 0.002  # A simulation of this duration is worth the full effort.
HUNT_SECONDS = 0.02  # The least that the simulations of a hunt's batch should take.
LEAST_EFFORT = 0.4
MOST_PLACED = 256  # The rest of a larger batch are plain particles.
BATCH_SECONDS, LARGEST_BATCH = 0.5, 8192  # Batches outgrow `MOST_PLACED` only if they are this quick.


class Effort:
    """How much thought a simulation of this duration is worth, and `dim` inputs leave room for."""

    def __init__(self, seconds: float, dim: int) -> None:
        level = float(np.clip((seconds / SLOW_SECONDS) ** 0.25, LEAST_EFFORT, 1))
        batch = int(np.clip(BATCH_SECONDS / seconds, MOST_PLACED, LARGEST_BATCH))
        self.hunts = seconds >= SLOW_SECONDS and dim <= MANY_INPUTS
        self.least_hunted = math.ceil(HUNT_SECONDS / seconds)
        self.growth = 1 / (12 * level)
        """Each batch that covers failures, as a share of the simulations so far."""
        self.largest_batch = affordable(batch, dim, least=8)
        self.memory = affordable(round(240 + 400 * level), dim, least=64)
        """The points that the surrogate of a cost rests on."""
        self.learning_steps = round(12 * level)
        self.particles = affordable(round(2048 * level), dim)


class Context:
    def __init__(self, problem: Problem, rng: np.random.Generator, seconds: float) -> None:
        self.problem, self.rng, self.effort = problem, rng, Effort(seconds, problem.prior.dim)
        self.draws = problem.prior.sample(rng, affordable(PRIOR_DRAWS, problem.prior.dim))
        self.features = Features(problem, self.draws)
        self.kernel = PriorPCN(problem.prior, self.draws, rng)
        self.pool = PriorPool(self.kernel, self.draws, POOL * self.effort.particles)
        self.layout = Layout(problem)
        self.mutations = Mutations(problem.prior, self.layout, rng)

    def unit(self, latent: Array) -> Array:
        """With a column for each coordinate, if the layout has inputs."""
        if self.layout.shift:
            return np.asarray(ndtr(latent))
        return self.problem.system.space.unit(self.problem.prior.decode(latent))
