"""From settings to a problem and a sampler."""

import logging

import numpy as np

from falsify.core.abilities import Monitored
from falsify.core.errors import InputError
from falsify.core.problem import History, Problem, Sampler, WarmStarting, uses_traces
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.priors import product
from falsify.store.run_folder import RunFolder

log = logging.getLogger(__name__)

MOST_BYTES = 8e9
"""The size of the table of evaluations, which is held in memory."""


def build_problem(settings: Settings, system: System) -> Problem:
    """Trains the prior, if it is a learned one that the cache does not hold."""
    _require_room(settings.budget, system)
    empty = settings.ev.name == "static" and not settings.ev.count and settings.prior.name != "custom"
    prior = product.build(settings.prior, system.space, empty)
    if settings.start_from:
        earlier = RunFolder(settings.start_from).read_evaluations()
        prior.start_from(earlier.ev[earlier.failed])
    return Problem(system, prior)


def build_sampler(settings: Settings, problem: Problem, history: History | None = None) -> Sampler:
    sampler = settings.sampler.build(problem, np.random.default_rng(settings.seed))
    if sampler.uses_gradient and not problem.system.differentiable:
        raise InputError(
            f"sampler={settings.sampler.label} needs gradients, which only JAX code gives. "
            "Use sampler=auto or sampler=random."
        )
    if uses_traces(sampler) and isinstance(system := problem.system, Monitored):
        traces = sum(predicates.blank(1).nbytes for predicates in system.judge.predicates.values())
        _require_room(settings.budget, problem.system, traces)
    if history and isinstance(sampler, WarmStarting):
        sampler.warm_start(history)
    elif history:
        log.warning(
            "Only sampler=auto learns from a history, so sampler=%s ignores it.", settings.sampler.label
        )
    return sampler


def _require_room(budget: int, system: System, traces: int = 0) -> None:
    """`traces` are the bytes that each result holds for the sampler."""
    if (size := budget * (16 * (system.space.low.size + 4) + traces)) > MOST_BYTES:
        most = int(budget * MOST_BYTES / size)
        raise InputError(f"budget={budget} needs {size / 1e9:.0f} GB; this system's limit is {most}.")
