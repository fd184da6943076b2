"""`history=`: earlier runs or a table of the user's, as hints for today's search."""

import logging
from pathlib import Path

import numpy as np

from falsify.commands.source import require_same_columns
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.problem import COST, History, Problem
from falsify.core.settings import Settings
from falsify.ev.composite import inputs_of
from falsify.readers.results import read_results
from falsify.search.encoding import encode
from falsify.search.schedule import from_prior
from falsify.store.run_folder import RunFolder, find_runs

log = logging.getLogger(__name__)

NAME = "history.npz"
MOST_KEPT = 5000
"""Of a history's results. Half are those nearest to failure, and the others come from all over."""


def read_history(settings: Settings, problem: Problem, resumed: RunFolder | None) -> History | None:
    """A search that has begun keeps to its own copy, whatever has become of the original."""
    if not (path := settings.history):
        return None
    if resumed and (resumed.path / NAME).is_file():
        return resumed.read_arrays(
            NAME, lambda arrays: History(arrays.pop("latent"), arrays.pop("seed"), arrays)
        )
    parts = _of_runs(path, settings, problem) if path.is_dir() else [_of_table(path, problem)]
    names = set.intersection(*(set(part.costs) for part in parts))
    latent, seeds = (np.concatenate(column) for column in list(zip(*parts, strict=True))[:2])
    history = History(latent, seeds, {name: np.concatenate([p.costs[name] for p in parts]) for name in names})
    if not len(latent):
        raise InputError(
            f"history={path} has no result whose inputs today's settings allow. Check their ranges and units."
        )
    return history.rows(_kept(history.costs[COST]))


def keep_history(history: History | None, folder: RunFolder) -> None:
    if history and not (folder.path / NAME).is_file():
        folder.write_arrays(NAME, {"latent": history.latent, "seed": history.noise_seed, **history.costs})


def _of_runs(path: Path, settings: Settings, problem: Problem) -> list[History]:
    """A folder such as `outputs` may hold the runs of other systems too."""
    parts, refusals = [], []
    for run in filter(RunFolder.has_evaluations, map(RunFolder, find_runs(path))):
        try:
            parts.append(_of_run(run, settings, problem))
        except InputError as error:
            refusals.append(f"history={run.path}: {error}")
    if not parts:
        refusals.append(f"history={path} holds no run. Name a run's folder, or a table.")
        raise InputError(refusals[0])
    if refusals:
        log.warning("Of %d runs, %d are left out. %s", len(parts) + len(refusals), len(refusals), refusals[0])
    return parts


def _of_run(run: RunFolder, settings: Settings, problem: Problem) -> History:
    require_same_columns(run.read_config(), settings)
    found = run.read_evaluations()
    if found.ev.shape[1:] != problem.system.space.low.shape:
        raise InputError("Its scenarios have another size than today's.")
    found = found[found.judged]
    found = found[_kept(found.cost)]
    costs = {COST: found.cost} | {f"robustness.{name}": -margin for name, margin in found.robustness.items()}
    history = History(found.latent, found.noise_seed.astype(np.int64), costs)
    return (
        history
        if len(found) and from_prior(found, problem)
        else _encoded(run.path, problem, found.ev, history)
    )


def _of_table(path: Path, problem: Problem) -> History:
    if not (space := inputs_of(problem.system.space)) or space.columns[0].start:
        raise InputError(f"history={path}: this system's scenarios have no columns. Name a run's folder.")
    margins = [f"robustness.{name}" for name in problem.system.requirements]
    ev, columns = read_results(path, space, [*margins, "noise_seed"])
    seeds = np.nan_to_num(columns.pop("noise_seed", np.full(len(ev), -1)), nan=-1).clip(-1, 2**32 - 1)
    costs = {name: column if name == COST else -column for name, column in columns.items()}
    rows = _kept(costs[COST])
    return _encoded(path, problem, ev[rows], History(ev, seeds.astype(np.int64), costs).rows(rows))


def _encoded(path: Path, problem: Problem, ev: Array, history: History) -> History:
    latent, found = encode(problem, ev)
    if found.any() and not found.all():
        log.warning(
            "history=%s: %d results are left out, as today's settings rule out their inputs.",
            path,
            np.sum(~found),
        )
    return history._replace(latent=latent).rows(np.flatnonzero(found))


def _kept(cost: Array) -> Array:
    if len(cost) <= MOST_KEPT:
        return np.arange(len(cost))
    worst, others = np.split(np.argsort(-cost, kind="stable"), [MOST_KEPT // 2])
    return np.sort(np.r_[worst, np.random.default_rng(0).permutation(others)[: MOST_KEPT // 2]])
