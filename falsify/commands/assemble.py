"""From settings to a problem and a sampler."""

import numpy as np

from falsify.core.errors import InputError
from falsify.core.problem import Problem, Sampler
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.store.run_folder import RunFolder

MOST_BYTES = 8e9
"""The size of the table of evaluations, which is held in memory."""


def build_problem(settings: Settings, system: System) -> Problem:
    """Trains the prior, if it is a learned one that the cache does not hold."""
    size = 16 * settings.budget * (system.space.low.size + 4)
    if size > MOST_BYTES:
        most = int(settings.budget * MOST_BYTES / size)
        raise InputError(
            f"budget={settings.budget} needs {size / 1e9:.0f} GB; this system's limit is {most}."
        )
    prior = settings.prior.build(system.space)
    if settings.start_from:
        earlier = RunFolder(settings.start_from).read_evaluations()
        prior.start_from(earlier.ev[earlier.failed])
    return Problem(system, prior)


def build_sampler(settings: Settings, problem: Problem) -> Sampler:
    sampler = settings.sampler.build(problem, np.random.default_rng(settings.seed))
    if sampler.uses_gradient and not problem.system.differentiable:
        raise InputError(
            f"sampler={settings.sampler.label} needs gradients, which only JAX code gives. "
            "Use sampler=auto or sampler=random."
        )
    return sampler
