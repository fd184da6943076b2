"""Which inputs matter most: those without which the results are predicted worse.

Where a search's failures lie proves nothing, since a search crowds around its finds in every input, read or
not. What an input adds to all the others is evidence. It is measured by permuting the input and learning again
(Hooker, Mentch and Zhou, 2021), and judged on scenarios that the learner did not see (Lei et al., 2018).
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations

Extent = tuple[float, float] | tuple[str, float]
_MOST_RANKED = 10
_MOST_LEARNT = 30
"""Of more inputs than this, the learner keeps those that it uses most."""
_LEAST_SEEDS = 8
"""Fewer independent scenarios or chains cannot show anything."""
_LEVEL = 0.01
"""How often chance may mark any of the inputs."""
_LEAST_STRENGTH = 0.02
"""An unread input can gain a little, by pointing to a scenario's close relatives in the search."""
_FOLDS, _FEW_TREES, _MANY_TREES = 4, 3, 12
_MOST_SPLIT_CANDIDATES = 200
_PROMISING = 1.5
"""An input that gains this many standard errors with few trees is measured again, and judged, with many."""


class Influence(NamedTuple):
    name: str
    strength: float
    """From 0 to 1: the share of the results' variance that only this input predicts, less two standard errors."""
    clear: bool
    """Whether that is more than chance would give to any of the inputs."""


def rank_inputs(inputs: Mapping[str, Array], evaluations: Evaluations) -> list[Influence]:
    """The likeliest to matter: clear ones first, then by strength.

    `inputs` has a row for each of the evaluations, which all have a verdict. Both the cost and the verdict are
    predicted, since an input may decide a rare failure and do little to the usual cost.
    """
    # A chain keeps its noise seed, and any input that tells the chains apart would predict their noise.
    seeds, group = np.unique(evaluations.noise_seed, return_inverse=True)
    if not inputs or len(seeds) < _LEAST_SEEDS:
        return []
    scores = stats.norm.ppf(stats.rankdata(evaluations.cost) / (len(group) + 1))
    targets = [target / target.std() for target in (scores, 1.0 * evaluations.failed) if np.ptp(target)]
    if not targets:
        return []
    x = np.column_stack(
        [np.unique(column, return_inverse=True)[1].astype(np.float32) for column in inputs.values()]
    )
    y, rng = np.column_stack(targets), np.random.default_rng(0)
    kept = np.argsort(-_Forest(x, y, group, _FEW_TREES, rng).use, kind="stable")[:_MOST_LEARNT]
    rough, fine = (_Forest(x[:, kept], y, group, trees, rng) for trees in (_FEW_TREES, _MANY_TREES))
    chance = stats.t.isf(_LEVEL / len(inputs) / len(targets), len(seeds) - 1)
    names, found = list(inputs), []
    for place, column in enumerate(kept[:_MOST_RANKED]):
        strength, error = rough.gain(place)
        if clear := np.any(strength > _PROMISING * error):
            strength, error = fine.gain(place)
            clear = np.any(strength > np.maximum(chance * error, _LEAST_STRENGTH))
        found.append(
            Influence(names[column], float(np.clip(np.max(strength - 2 * error), 0, 1)), bool(clear))
        )
    return sorted(found, key=lambda influence: (not influence.clear, -influence.strength))


def extents(found: Array, usual: Array) -> tuple[Extent, Extent]:
    """Where 90% of each lie, or the category that is most too common among `found`, and its share of each."""
    if found.dtype.kind not in "UOb":
        (low, high), (least, most) = (
            np.quantile(v, [0.05, 0.95], method="nearest").tolist() for v in (found, usual)
        )
        return (low, high), (least, most)
    top = max(np.unique(found), key=lambda level: np.mean(found == level) - np.mean(usual == level))
    return (str(top), float(np.mean(found == top))), (str(top), float(np.mean(usual == top)))


class _Forest:
    """Extremely randomised trees (Geurts et al., 2006), cross-validated with each group of rows kept together."""

    def __init__(self, x: Array, y: Array, group: Array, trees: int, rng: np.random.Generator) -> None:
        self._x, self._y, self._group, self._rng = x, y, group, rng
        self._fold = rng.permutation(group.max() + 1)[group] % _FOLDS
        self._seeds = rng.integers(2**31, size=(_FOLDS, trees))
        self._errors, self.use = self._learn(self._x)

    def gain(self, column: int) -> tuple[Array, Array]:
        """For each target, how much this column lowers the mean squared error, and the standard error of that."""
        blind = self._x.copy()
        blind[:, column] = self._rng.permutation(blind[:, column])
        change = (self._learn(blind)[0] - self._errors) / len(blind)
        by_group = np.array([np.bincount(self._group, target) for target in change.T])
        return by_group.sum(axis=1), by_group.std(axis=1, ddof=1) * np.sqrt(by_group.shape[1])

    def _learn(self, x: Array) -> tuple[Array, Array]:
        """Each row's squared errors by trees that never saw its fold, and how much the trees use each column."""
        from sklearn.tree import ExtraTreeRegressor  # It is slow to import.

        predicted, use = np.zeros_like(self._y), np.zeros(x.shape[1])
        features = min(x.shape[1], _MOST_SPLIT_CANDIDATES)
        for fold, seeds in enumerate(self._seeds):
            held = self._fold == fold
            seen, unseen = x[~held], x[held]
            for seed in seeds:
                tree = ExtraTreeRegressor(min_samples_leaf=3, max_features=features, random_state=seed)
                tree.fit(seen, self._y[~held], check_input=False)
                predicted[held] += tree.predict(unseen, check_input=False).reshape(held.sum(), -1)
                use += tree.feature_importances_
        return (predicted / self._seeds.shape[1] - self._y) ** 2, use
