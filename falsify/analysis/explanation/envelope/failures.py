"""The failures that a rule should leave out, and how much each counts."""

from collections.abc import Sequence

import numpy as np

from falsify.analysis.explanation.envelope.limits import Grid
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome

Cause = tuple[Array, Sequence[str]]
"""A smallest failing EV, and the names of the inputs that it needs."""

UNTRIED = 0.5  # The chance that a noisy failure repeats, until that is tried.
ENOUGH_REPEATS, MOST_RETRIES = (
    3,
    8,
)  # Either settles how often a scenario fails, well enough to place a limit.
NEAREST = 3  # The failures behind each limit that are retried.


class Failures:
    """Scenarios that did not pass, whatever the reason. The causes' come first, and have no latent points.

    Where noise matters, a scenario may have failed by bad luck alone. It then counts by the square of its chance
    to fail again on fresh seeds, so that a rate which is low everywhere adds up to little.
    """

    def __init__(self, grid: Grid, causes: Sequence[Cause], dim: int, stochastic: bool) -> None:
        self._grid, self._stochastic, self._causes = grid, stochastic, len(causes)
        ev = np.array([ev for ev, _ in causes], float).reshape(-1, *grid.space.low.shape)
        self.levels = grid.levels_with_margin(ev)
        for column, (_, needs) in enumerate(causes):
            inputs = {name.partition("[")[0] for name in needs}
            needed = np.array([side.name.partition("[")[0] in inputs for side in grid.sides], bool)
            if needed.any():
                self.levels[~needed, column] = 0
        self.latent = np.full((len(causes), dim), np.nan)
        self._retries, self._repeats = np.zeros((2, len(causes)), int)

    def add(self, evaluations: Evaluations) -> None:
        failed = evaluations[evaluations.outcome != Outcome.PASSED]
        self.levels = np.hstack([self.levels, self._grid.levels_with_margin(failed.ev)])
        self.latent = np.vstack([self.latent, failed.latent])
        self._retries, self._repeats = (np.pad(x, (0, len(failed))) for x in (self._retries, self._repeats))

    def retried(self, rows: Array, outcome: Array) -> None:
        np.add.at(self._retries, rows, 1)
        np.add.at(self._repeats, rows, outcome != Outcome.PASSED)

    @property
    def weights(self) -> Array:
        chance = np.where(self._retries, self._repeats / np.maximum(self._retries, 1), UNTRIED)
        return np.where(self._stochastic & (np.arange(len(chance)) >= self._causes), chance**2, 1.0)

    def groups(self, box: Array) -> list[Array]:
        """For each limit, the rows that only it leaves out, nearest first. Then those inside, latest first."""
        beyond = self.levels > box[:, None]
        usable = (self.weights > 0) & (np.arange(beyond.shape[1]) >= self._causes)
        broken, groups = beyond.sum(axis=0), []
        for side in np.flatnonzero(box < self._grid.whole):
            rows = np.flatnonzero(usable & beyond[side] & (broken == 1))
            groups.append(rows[np.argsort(self.levels[side, rows], kind="stable")])
        return [rows for rows in (*groups, np.flatnonzero(usable & (broken == 0))[::-1]) if len(rows)]

    def doubtful(self, box: Array) -> Array:
        """The rows on which the box rests that may have been bad luck, the first of every group first."""
        if not self._stochastic:
            return np.empty(0, int)
        groups = self.groups(box)
        rows = np.array([rows[i] for i in range(NEAREST) for rows in groups if i < len(rows)], int)
        return rows[(self._repeats[rows] < ENOUGH_REPEATS) & (self._retries[rows] < MOST_RETRIES)]
