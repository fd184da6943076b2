"""From settings to a problem and a sampler."""

import logging

import numpy as np

from falsify.core.abilities import Monitored
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.nested import get
from falsify.core.prior import Prior
from falsify.core.problem import History, Problem, Sampler, WarmStarting, uses_traces
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.priors import product
from falsify.search.settings import AutoConfig, ChainConfig
from falsify.store.run_folder import RunFolder

log = logging.getLogger(__name__)

MOST_BYTES = 8e9
"""The size of the table of evaluations, which is held in memory."""
MOST_AT_ONCE = 10_000_000
"""The searched values of the scenarios that are proposed together. Langevin chains hold some twenty copies."""


def build_problem(settings: Settings, system: System) -> Problem:
    """Trains the prior, if it is a learned one that the cache does not hold."""
    _require_room(settings.budget, system)
    prior = build_prior(settings, system)
    if settings.start_from:
        prior.start_from(_failed_scenes(RunFolder(settings.start_from)))
    return Problem(system, prior)


def build_prior(settings: Settings, system: System) -> Prior:
    empty = settings.ev.name == "static" and not settings.ev.count and settings.prior.name != "custom"
    return product.build(settings.prior, system.space, empty)


def _failed_scenes(run: RunFolder) -> Array:
    """In a run with disturbances, the obstacles are the first columns of each EV."""
    found, count = run.read_evaluations(), get(run.read_config(), ("ev", "count"))
    ev = found.ev[found.failed]
    disturbed = ev.ndim == 2 and isinstance(count, int) and 0 < 2 * count < ev.shape[1]
    return ev[:, : 2 * count].reshape(len(ev), count, 2) if disturbed else ev


def build_sampler(settings: Settings, problem: Problem, history: History | None = None) -> Sampler:
    if isinstance(settings.sampler, AutoConfig | ChainConfig):
        require_batch("sampler.chains", settings.sampler.chains, problem)
    sampler = settings.sampler.build(problem, np.random.default_rng(settings.seed))
    if sampler.uses_gradient and not problem.system.gives_gradient:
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


def require_batch(key: str, count: int, problem: Problem) -> None:
    """`key` is the setting that asks for so many scenarios at once."""
    if count * (values := problem.prior.dim) > MOST_AT_ONCE:
        raise InputError(
            f"{key}={count} needs too much memory. With {values:,} values to search, "
            f"the limit is {MOST_AT_ONCE // values}."
        )


def _require_room(budget: int, system: System, traces: int = 0) -> None:
    """`traces` are the bytes that each result holds for the sampler."""
    if (size := budget * (16 * (system.space.low.size + 4) + traces)) > MOST_BYTES:
        most = int(budget * MOST_BYTES / size)
        raise InputError(f"budget={budget} needs {size / 1e9:.0f} GB; this system's limit is {most}.")
