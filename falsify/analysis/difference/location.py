"""Where the scenarios that changed lie, in terms of the inputs.

A search and a thinned draw crowd together in inputs that nothing reads, too. So where they lie only suggests inputs.
One is named if moving it alone undoes a change, or if plain draws from the prior single it out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import ks_2samp

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.scenarios import Scenarios
from falsify.core.space import Space
from falsify.ev.composite import each_input, scene_of, scenes
from falsify.ev.inputs import Inputs

LEVEL = 0.001
"""How often chance may single out any input, for one requirement and direction."""
FEWEST_DRAWS = 3
"""From which an input's range is stated."""


def by_trials(
    changed: Evaluations,
    key: str,
    space: Inputs,
    usual: Array,
    budget: int,
    simulate: Callable[[Scenarios], Evaluations],
) -> list[str] | None:
    """The inputs that the clearest change needs, of those that the budget reaches. None if it does not repeat.

    `key` is the pair's name for the change, and `usual` are draws from the prior.
    """
    clearest = changed[np.argsort(changed.robustness[key])[:1]]
    found, prior, trials = space.unit(changed.ev), space.unit(usual), dict[str, Array]()
    apart = np.abs(np.mean(found, axis=0) - prior.mean(axis=0)) + np.abs(
        found.std(axis=0) - prior.std(axis=0)
    )
    apart /= np.where(np.ptp(prior, axis=0) > 0, prior.std(axis=0), np.inf)
    for item, columns in sorted(
        zip(space.inputs, space.columns, strict=True), key=lambda x: -apart[x[1]].max()
    ):
        if len(trials) + 1 >= budget or not apart[columns].any():
            break
        moved = np.repeat(clearest.ev, len(usual), axis=0)
        moved[:, columns] = usual[:, columns]
        distance = np.sum((prior[:, columns] - found[:, columns].mean(axis=0)) ** 2, axis=1)
        if (allowed := space.admits(moved)).any():
            trials[item.name] = moved[allowed][distance[allowed].argmax()]
    ev = np.array([clearest.ev[0], *trials.values()])
    results = simulate(Scenarios(ev, np.repeat(clearest.noise_seed, len(ev))))
    if not np.isclose(results.robustness[key][0], clearest.robustness[key][0], rtol=1e-4, atol=0):
        return None
    undone = results.judged & (results.robustness[key] > 0)
    return [name for name, needed in zip(trials, undone[1:], strict=True) if needed]


def by_draws(changed: Array, space: Space, usual: Array) -> list[str]:
    """The inputs in which these plain draws differ from the `usual` ones, by Kolmogorov and Smirnov's test."""
    if len(changed) < FEWEST_DRAWS:
        return []
    found, prior, names = _columns(space, changed), _columns(space, usual), []
    for name, column in found.items():
        ranks = np.unique(np.r_[column, prior[name]], return_inverse=True)[1]
        if ks_2samp(ranks[: len(column)], ranks[len(column) :], method="asymp").pvalue < LEVEL / len(found):
            names.append(name)
    return names


def extents(names: list[str], space: Space, changed: Array, weights: Array) -> dict[str, dict[str, Any]]:
    """For each input, where 90% of these draws lie under the prior. It is empty if they are too few."""
    if len(changed) < FEWEST_DRAWS:
        return {name: {} for name in names}
    columns, found = _columns(space, changed), dict[str, dict[str, Any]]()
    for name in names:
        if columns[name].dtype.kind in "UOb":
            choices, places = np.unique(columns[name].astype(str), return_inverse=True)
            shares = np.bincount(places, weights) / weights.sum()
            order = np.argsort(-shares, kind="stable")
            found[name] = {
                "choices": choices[order[: np.searchsorted(shares[order].cumsum(), 0.9) + 1]].tolist()
            }
            continue
        low, high = np.quantile(columns[name], [0.05, 0.95], weights=weights, method="inverted_cdf").tolist()
        found[name] = {"low": low, "high": high}
    return found


def _columns(space: Space, ev: Array) -> dict[str, Array]:
    """A signal of numbers is told by its mean, and one of text by its first value."""
    scene = scene_of(space)
    columns = {} if isinstance(scene, Inputs) else dict(scene.features(scenes(space, ev)))
    for item, where in each_input(space):
        values = item.variable.values(ev[:, where])
        columns[item.name] = (
            values.mean(axis=1) if item.points > 1 and values.dtype.kind in "if" else values[:, 0]
        )
    return columns
