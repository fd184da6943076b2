"""Which stored scenarios to keep as a suite, and which of those rounding could flip."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from scipy.stats import rankdata

from falsify.analysis.replay import Progress, simulate
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.scenarios import Scenarios
from falsify.core.space import Space
from falsify.core.system import System
from falsify.ev.composite import each_input
from falsify.search.distances import farthest_points
from falsify.store.suite import StoredScenarios

ROUNDING = 8 * float(np.finfo(np.float32).eps)
"""The last three bits of a float32."""
SAFETY = 10
"""A verdict is firm if its cost is farther from the threshold than this many times what rounding moved it."""
MOST_CANDIDATES = 20_000
PASS_SEEDS, PASS_DEVIATIONS = 16, 4
"""A noisy system's narrow pass is kept if it holds on so many fresh seeds, by so many deviations of their costs."""
TRIES = 3
"""Batches of narrow passes that are probed. The last is spread over half of all passes."""


def require_fit(system: System, ev: Array) -> None:
    if ev.shape[1:] != system.space.low.shape:
        raise InputError(
            f"The stored scenarios have the shape {ev.shape[1:]}, but these settings need {system.space.low.shape}. "
            "Leave the `ev`, the inputs, the disturbances and any opponent as they were."
        )


def with_fixed(system: System, ev: Array, names: Collection[str]) -> Array:
    """Stored EVs with a column for each of these inputs, which have one value, and which they were stored without."""
    if not names:
        return ev
    old = np.ones(system.space.low.size, dtype=bool)
    for item, columns in each_input(system.space):
        old[columns] = item.name not in names
    if old.sum() != ev[0].size:
        raise InputError(
            f"The stored scenarios do not fit today's settings with {', '.join(names)} added. Leave any opponent "
            "as it was. To change what a scenario already has, write input.NAME=VALUE."
        )
    whole = np.tile(system.space.low, (len(ev), 1))
    whole[:, old] = ev.reshape(len(ev), -1)
    return whole


def spread(scenarios: StoredScenarios, space: Space, count: int) -> StoredScenarios:
    """The worst, and then each time the one farthest from those chosen. Copies of one are never chosen."""
    rows = np.argsort(-scenarios.cost, kind="stable")[:: math.ceil(len(scenarios) / MOST_CANDIDATES)]
    chosen = farthest_points(space.unit(scenarios.ev[rows]), count, scenarios.noise_seed[rows])
    return scenarios[np.sort(rows[chosen])]


def narrow_passes(
    system: System,
    passes: StoredScenarios,
    margins: Sequence[Array],
    failures: StoredScenarios,
    count: int,
    probes: int,
) -> StoredScenarios:
    """The narrowest that are firm. A search crowds the very edge, so each further try reaches farther from it."""
    kept, tried, queue = passes[:0], 0, _narrowest_first(passes, margins, failures, system.space)
    for stride in np.geomspace(1, max(len(queue) / (2 * count or 1), 1), TRIES).astype(int):
        if not len(rows := queue[tried::stride][: count - len(kept)]):
            break
        kept, tried = kept.joined(_firm(system, passes[rows], probes)), tried + stride * len(rows)
    return kept


def _narrowest_first(
    passes: StoredScenarios, margins: Sequence[Array], failures: Scenarios, space: Space
) -> Array:
    """In turn by each requirement's margin, and by the distance from a failure, which serves where margins are flat."""
    if not len(passes):
        return np.zeros(0, dtype=int)
    near = np.argsort(-passes.cost, kind="stable")[:: math.ceil(len(passes) / MOST_CANDIDATES)]
    unit, distance = space.unit(passes.ev[near]), np.full(len(passes), np.inf)
    for failure in space.unit(failures.ev):
        distance[near] = np.minimum(distance[near], np.sum((unit - failure) ** 2, axis=1))
    telling = [x for x in margins if len(np.unique(x[np.isfinite(x)])) > 1]
    ranks = [np.where(np.isfinite(x), rankdata(x, "ordinal"), np.inf) for x in (*telling, distance)]
    return np.argsort(np.min(ranks, axis=0), kind="stable")


def _firm(system: System, passes: StoredScenarios, probes: int) -> StoredScenarios:
    """Those that pass today beyond rounding, and not by the luck of their seed. Others would fail an equal version."""
    today, marginal = probe(system, passes, probes, lambda done: None)
    if not len(kept := passes[(today.outcome == Outcome.PASSED) & ~marginal]) or not system.stochastic:
        return kept
    again = Scenarios(np.repeat(kept.ev, PASS_SEEDS, axis=0), kept.fresh_seeds(PASS_SEEDS).ravel())
    found = Evaluations.concatenate(list(simulate(system, again, lambda done: None)))
    cost, passed = (
        column.reshape(-1, PASS_SEEDS) for column in (found.cost, found.outcome == Outcome.PASSED)
    )
    with np.errstate(invalid="ignore"):
        clear = system.threshold - cost.mean(axis=1) >= PASS_DEVIATIONS * cost.std(axis=1)
    return kept[passed.all(axis=1) & clear]


def probe(system: System, scenarios: Scenarios, probes: int, progress: Progress) -> tuple[Evaluations, Array]:
    """Today's results, and which of them rounding could flip.

    Another machine rounds differently. Moving each input by its last few bits has the same kind of effect, and
    also shows a loop that amplifies it, or a simulator that does not repeat itself.
    """
    space, ev, count = system.space, scenarios.ev, len(scenarios)
    system.prepare(gradient=False)
    today = Evaluations.concatenate(list(simulate(system, scenarios, progress)))
    step = ROUNDING * np.maximum(np.abs(ev), 0.01 * (space.high - space.low))
    for item, columns in each_input(space):
        step[:, columns] *= not item.variable.discrete
    rng, shape = np.random.default_rng(0), (probes, *ev.shape)
    moved = ev + step * rng.choice([-1, 1], shape) * rng.uniform(0.5, 1.5, shape)
    moved = moved.clip(np.minimum(space.low, ev), np.maximum(space.high, ev)).astype(ev.dtype)
    nearby = Scenarios(np.concatenate(moved), np.tile(scenarios.noise_seed, probes))
    again = Evaluations.concatenate(list(simulate(system, nearby, lambda done: progress(count + done))))
    with np.errstate(invalid="ignore"):
        doubt = SAFETY * np.abs(again.cost.reshape(probes, count) - today.cost).max(axis=0)
        firm = np.abs(today.cost - system.threshold) > doubt + ROUNDING * np.abs(today.cost)
    return today, ~firm | (again.outcome.reshape(probes, count) != today.outcome).any(axis=0)
