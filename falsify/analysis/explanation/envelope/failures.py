"""The failures that a rule should leave out, and how much each counts."""

from collections.abc import Sequence

import numpy as np

from falsify.analysis.explanation.envelope.limits import Grid, within
from falsify.analysis.trials import Likelihood
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome

Cause = tuple[Array, Sequence[str]]
"""A smallest failing EV, and the names of the inputs that it needs."""

UNTRIED = 0.5  # The chance that a noisy failure repeats, until that is tried.
PRIOR_TRIES = 1  # What that guess is worth.
ENOUGH_REPEATS, MOST_RETRIES = (
    3,
    8,
)  # Either settles how often a scenario fails, well enough to place a limit.
SIGNIFICANCE = 1e-3  # Strict, as a limit is the best of many that were considered.
SETTLING = 3  # The moves after which a group gets half as many.
NEAREST = 2  # The failures behind each limit that are retried.


class Failures:
    """Scenarios that did not pass, whatever the reason. The causes' come first, and have no latent points.

    Where noise matters, a scenario may have failed by bad luck alone. It then counts by the square of its chance
    to fail again on fresh seeds, so that a rate which is low everywhere adds up to little.
    """

    def __init__(self, grid: Grid, causes: Sequence[Cause], dim: int, stochastic: bool) -> None:
        # A noisy failure that needs no input is bad luck, which no limit leaves out.
        causes = [(ev, needs) for ev, needs in causes if needs or not stochastic]
        self._grid, self._stochastic, self._causes = grid, stochastic, len(causes)
        ev = np.array([ev for ev, _ in causes], float).reshape(-1, *grid.space.low.shape)
        self.levels = grid.levels_with_margin(ev)
        for column, (_, needs) in enumerate(causes):
            inputs = {name.partition("[")[0] for name in needs}
            needed = np.array([side.name.partition("[")[0] in inputs for side in grid.sides], bool)
            if needed.any():
                self.levels[~needed, column] = 0
        self.latent = np.full((len(causes), dim), np.nan)
        self._retries, self._repeats, self._moves = np.zeros((3, len(causes)), int)

    def add(self, evaluations: Evaluations) -> None:
        failed = evaluations[evaluations.outcome != Outcome.PASSED]
        self.levels = np.hstack([self.levels, self._grid.levels_with_margin(failed.ev)])
        self.latent = np.vstack([self.latent, failed.latent])
        counts = self._retries, self._repeats, self._moves
        self._retries, self._repeats, self._moves = (np.pad(x, (0, len(failed))) for x in counts)

    def retried(self, rows: Array, outcome: Array) -> None:
        np.add.at(self._retries, rows, 1)
        np.add.at(self._repeats, rows, outcome != Outcome.PASSED)

    @property
    def weights(self) -> Array:
        chance = (self._repeats + UNTRIED * PRIOR_TRIES) / (self._retries + PRIOR_TRIES)
        return np.where(self._stochastic & (np.arange(len(chance)) >= self._causes), chance**2, 1.0)

    def groups(self, box: Array) -> list[Array]:
        """For each limit, the rows that only it leaves out, nearest first. Then those inside, latest first."""
        beyond = self.levels > box[:, None]
        unlucky = (self._retries > 0) & (self._repeats == 0)
        usable = ~unlucky & (np.arange(beyond.shape[1]) >= self._causes)
        broken, groups = beyond.sum(axis=0), []
        for side in np.flatnonzero(box < self._grid.whole):
            rows = np.flatnonzero(usable & beyond[side] & (broken == 1))
            groups.append(rows[np.argsort(self.levels[side, rows], kind="stable")])
        return [rows for rows in (*groups, np.flatnonzero(usable & (broken == 0))[::-1]) if len(rows)]

    def confirmed(self, box: Array, seen: Evaluations) -> Array:
        """The box without the limits that bad luck could explain, given all that was simulated.

        A limit stays if it alone leaves out a scenario that always fails, or clearly more failures than lie inside.
        """
        if not self._stochastic:
            return box
        always = (self._repeats >= ENOUGH_REPEATS) & (self._repeats == self._retries)
        always[: self._causes] = True
        levels, failed, box = self._grid.levels(seen.ev), seen.outcome != Outcome.PASSED, box.copy()
        for side in np.flatnonzero(box < self._grid.whole):
            without = np.where(np.arange(len(box)) == side, self._grid.whole, box)
            inside, sure = within(levels, box), self.levels[:, always]
            parts = within(levels, without) & ~inside, inside
            beyond, usual = (Likelihood(int(np.sum(part & failed)), int(part.sum())) for part in parts)
            needed = within(sure, without) & ~within(sure, box)
            if not needed.any() and beyond.p_value(usual) > SIGNIFICANCE:
                box = without
        return box

    def choose(self, groups: Sequence[Array], count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows to move inside, mostly from the front of their groups, and for each another of its group.

        A group gets fewer turns the longer its first failure has stayed first, since its limit is then well placed.
        """
        promise = np.array([1 / (SETTLING + self._moves[group[0]]) for group in groups])
        rows, alike = np.empty((2, count), int)
        for turn, chosen in enumerate(rng.choice(len(groups), count, p=promise / promise.sum())):
            group = groups[chosen]
            rows[turn], alike[turn] = group[int((len(group) + 1) ** rng.random()) - 1], rng.choice(group)
            self._moves[group[0]] += 1
        return rows, alike

    def doubtful(self, box: Array) -> Array:
        """The rows on which the box rests that may have been bad luck, the first of every group first."""
        if not self._stochastic:
            return np.empty(0, int)
        groups = self.groups(box)
        rows = np.array([rows[i] for i in range(NEAREST) for rows in groups if i < len(rows)], int)
        return rows[(self._repeats[rows] < ENOUGH_REPEATS) & (self._retries[rows] < MOST_RETRIES)]
