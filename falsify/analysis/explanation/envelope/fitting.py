"""The box that keeps most of the prior while it leaves out the known failures.

It maximises log(share) - LIMIT_PRICE * limits - CAUTION * log(1 + (failures inside) / FEW). Leaving out
failures is a weighted set cover, so it is built greedily (Chvatal, 1979), widened again as in PRIM's pasting
(Friedman and Fisher, 1999), and improved by ruin and recreate (Schrimpf et al., 2000).
"""

import numpy as np

from falsify.analysis.explanation.envelope.limits import Grid, within
from falsify.core.arrays import Array

CAUTION = 0.5  # Below 1, so that halving the box to halve the failures never pays: they are then everywhere.
FEW = 0.5  # So the last failure inside is worth giving up 42% of the box.
LIMIT_PRICE = 0.05  # One more limit in the rule must win this much of its share.
MOST_LIMITS = 8  # A longer rule is not readable.
LEAST_SHARE = 0.01  # A smaller box is of no use, and slow to draw from.
REBUILDS = 24
MOST_BREADTH = (
    3.0  # The power of the failures that a cut leaves out. Above 1, one wide cut beats many narrow ones.
)


class Fit:
    """`levels` (sides, n) are the failures', and `weights` (n,) say how much each counts, up to 1."""

    def __init__(self, grid: Grid, levels: Array, weights: Array) -> None:
        self._grid, self._levels, self._weights = grid, levels[:, weights > 0], weights[weights > 0]
        self._size = int(grid.whole.max(initial=0)) + 1
        counts = np.array([np.bincount(row, minlength=self._size) for row in grid.drawn])
        self._log_kept = np.log(np.maximum(counts.reshape(-1, self._size).cumsum(axis=1), 0.5))

    def best(self, start: Array, rng: np.random.Generator) -> Array:
        """It keeps `start` unless another box is better."""
        whole = self._grid.whole
        if not self._levels.size:
            return whole
        built = self._build(start), self._build(whole), self._build(whole, MOST_BREADTH)
        box = max(self._widen(start), *built, key=self._score)
        score = self._score(box)
        for _ in range(REBUILDS):
            if not len(limited := np.flatnonzero(box < whole)):
                break
            ruined, frozen = box.copy(), rng.choice(limited)
            dropped = limited[rng.random(len(limited)) < rng.random()]
            ruined[dropped] = whole[dropped]
            # One side may not return to where it was, so that others have to take over its failures.
            ruined[frozen] = rng.choice([whole[frozen], rng.integers(box[frozen], whole[frozen]) + 1])
            rebuilt = self._build(ruined, rng.uniform(1, MOST_BREADTH), frozen)
            if (new := self._score(rebuilt)) > score:
                box, score = rebuilt, new
        return box

    def _build(self, box: Array, breadth: float = 1.0, frozen: int | None = None) -> Array:
        """Cut off the most failures for the least share, until none is left. Returns the best box on the way."""
        grid, path = self._grid, [box]
        sides = np.arange(len(box))
        while (inside := self._inside(self._levels, box)).any():
            cells = self._levels[:, inside] + self._size * sides[:, None]
            weights = np.tile(self._weights[inside], len(box))
            kept = (
                np.bincount(cells.ravel(), weights, self._log_kept.size).reshape(len(box), -1).cumsum(axis=1)
            )
            is_new = box == grid.whole
            # The share lost is reckoned as if inputs were independent. `_score` then counts it truly.
            lost = self._log_kept[sides, box][:, None] - self._log_kept
            cost = lost.clip(1 / grid.drawn.shape[1]) + LIMIT_PRICE * is_new[:, None]
            worth = (kept[:, -1:] - kept) ** breadth / cost
            worth[is_new] *= np.sum(~is_new) < MOST_LIMITS
            if frozen is not None:
                worth[frozen] = 0
            side, level = np.unravel_index(worth.argmax(), worth.shape)
            if worth[side, level] <= 0:
                break
            box = np.where(sides == side, level, box)
            path.append(box)
        return max(self._widen(max(path, key=self._score)), self._widen(box), key=self._score)

    def _widen(self, box: Array) -> Array:
        """Move each limit, in turn, to its best level given the others."""
        grid, box = self._grid, box.copy()
        for side in np.flatnonzero(box < grid.whole):
            top = box[side] = grid.whole[side]
            inside = self._inside(self._levels, box)
            failures = np.bincount(self._levels[side, inside], self._weights[inside], top + 1).cumsum()
            draws = np.bincount(grid.drawn[side, self._inside(grid.drawn, box)], minlength=top + 1).cumsum()
            scores = _objective(draws / grid.drawn.shape[1], np.arange(top + 1) < top, failures)
            box[side] = top - scores[::-1].argmax()
        return box

    def _score(self, box: Array) -> float:
        grid = self._grid
        limits = int(np.sum(box < grid.whole))
        failures = self._weights[self._inside(self._levels, box)].sum()
        return float(_objective(self._inside(grid.drawn, box).mean(), limits, failures))

    def _inside(self, levels: Array, box: Array) -> Array:
        limited = np.flatnonzero(box < self._grid.whole)
        return within(levels[limited], box[limited])


def _objective(share: Array, limits: Array | int, failures: Array) -> Array:
    score = np.log(np.maximum(share, LEAST_SHARE)) - LIMIT_PRICE * limits - CAUTION * np.log1p(failures / FEW)
    return np.where(share >= LEAST_SHARE, score, -np.inf)
