"""Which stored scenarios to keep as a suite, and which of those rounding could flip."""

import math

import numpy as np

from falsify.analysis.replay import Progress, simulate
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations
from falsify.core.scenarios import Scenarios
from falsify.core.space import Space
from falsify.core.system import System
from falsify.ev.inputs import Inputs
from falsify.store.suite import StoredScenarios

ROUNDING = 8 * float(np.finfo(np.float32).eps)
"""The last three bits of a float32."""
SAFETY = 10
"""A verdict is firm if its cost is farther from the threshold than this many times what rounding moved it."""
MOST_CANDIDATES = 20_000


def require_fit(system: System, ev: Array) -> None:
    if ev.shape[1:] != system.space.low.shape:
        raise InputError(
            f"The stored scenarios have the shape {ev.shape[1:]}, but these settings need {system.space.low.shape}. "
            "Leave the `ev` and the inputs as they were."
        )


def spread(scenarios: StoredScenarios, space: Space, count: int) -> StoredScenarios:
    """The worst, and then each time the one farthest from those chosen. Copies of one are never chosen."""
    rows = np.argsort(-scenarios.cost, kind="stable")[:: math.ceil(len(scenarios) / MOST_CANDIDATES)]
    unit, chosen = space.unit(scenarios.ev[rows]), list[int]()
    distance = np.full(len(rows), np.inf)
    while len(chosen) < count and distance.max() > 0:
        chosen.append(row := int(distance.argmax()))
        apart = np.sum((unit - unit[row]) ** 2, axis=1)
        # The same EV with another seed is no copy, but comes last.
        apart += 1e-30 * (scenarios.noise_seed[rows] != scenarios.noise_seed[rows[row]])
        distance = np.minimum(distance, apart)
    return scenarios[np.sort(rows[chosen])]


def probe(system: System, scenarios: Scenarios, probes: int, progress: Progress) -> tuple[Evaluations, Array]:
    """Today's results, and which of them rounding could flip.

    Another machine rounds differently. Moving each input by its last few bits has the same kind of effect, and
    also shows a loop that amplifies it, or a simulator that does not repeat itself.
    """
    space, ev, count = system.space, scenarios.ev, len(scenarios)
    system.prepare(gradient=False)
    today = Evaluations.concatenate(list(simulate(system, scenarios, progress)))
    step = ROUNDING * np.maximum(np.abs(ev), 0.01 * (space.high - space.low))
    if isinstance(space, Inputs):
        for item, columns in zip(space.inputs, space.columns, strict=True):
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
