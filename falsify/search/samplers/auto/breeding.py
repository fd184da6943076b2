"""New scenarios from known failures, by mutation and crossover: for costs too rough for the surrogate."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, ndtr, ndtri

from falsify.core.arrays import Array
from falsify.core.sizes import affordable
from falsify.search.samplers.auto.particles import Walk
from falsify.search.samplers.auto.surrogate import squared_distances

MOVES = REDRAW, NUDGE, CROSS, SHIFT = range(4)
BROOD = 16
"""Children screened for each that is simulated."""
MOST_BRED = 128
"""In one batch."""
MOST_FAILURES, NEAR_MISSES = 1024, 16
"""The parents."""
MOST_OUTCOMES = 1024
GROUPS = 64
"""Beyond this many coordinates, neighbouring ones share what is learned about moving them."""


def vary(walk: Walk, parents: Array, moves: Array) -> tuple[Array, Array]:
    """A child of each of `parents[0]`, which is (3, n, dim), and which children the prior accepts.

    REDRAW draws a coordinate or two anew, and NUDGE moves all a little. CROSS takes a run of coordinates from
    the second parent. SHIFT adds to a run the difference of the other two's quantiles, which carries a pattern
    that repeats from one place to the next (Storn and Price, 1997).
    """
    rng, (_, count, dim), move = walk.rng, parents.shape, moves[:, None]
    along = (np.arange(dim) - rng.integers(dim, size=(count, 1))) % dim
    run = along <= rng.integers(max(dim // 2, 1), size=(count, 1))
    first, second, third = ndtr((parents - walk.centre) / walk.spread)
    mirrored = 1 - np.abs(1 - np.abs(first + second - third))
    shifted = walk.centre + walk.spread * ndtri(mirrored.clip(1e-9, 1 - 1e-9))
    start = np.select([run & (move == CROSS), run & (move == SHIFT)], [parents[1], shifted], parents[0])
    few = (along == 0) | (rng.random((count, dim)) < 0.4 / dim)
    nudge = 0.1 * 8 ** rng.random((count, 1))
    # The last size only keeps the child of two relatives from repeating a scenario.
    return walk.step(start, np.select([move == REDRAW, move == NUDGE], [few, nudge], 0.01))


class Odds:
    """Which children fail: ridge logistic regression on the latest outcomes, by Newton's method."""

    def __init__(self, traits: int) -> None:
        self._x, self._y, self._weights = np.empty((0, traits)), np.empty(0), np.zeros(traits)

    def tell(self, traits: Array, failed: Array) -> None:
        x = self._x = np.vstack([self._x, traits])[-MOST_OUTCOMES:]
        y = self._y = np.r_[self._y, failed][-MOST_OUTCOMES:]
        self._weights = np.zeros(x.shape[1])
        for _ in range(5):
            chance = self(x)
            curvature = (x.T * chance * (1 - chance)) @ x + np.eye(x.shape[1])
            self._weights += np.linalg.solve(curvature, x.T @ (y - chance) - self._weights)

    def __call__(self, traits: Array) -> Array:
        return expit(traits @ self._weights)


class Share:
    """Splits a batch between the surrogate's picks and breeding, by what each has lately yielded."""

    def __init__(self) -> None:
        self.missed = 0.25
        """The share of the surrogate's recent picks that did not fail."""
        self._gains, self._counts = np.zeros(2), np.ones(2)

    def tell(self, gain: Array, failed: Array, predicted: Array, bred: Array) -> None:
        """What each scenario was worth, and masks of them."""
        if predicted.any():
            self.missed += 0.15 * (1 - failed[predicted].mean() - self.missed)
        self._gains = 0.85 * self._gains + [gain[predicted].sum(), gain[bred].sum()]
        self._counts = 0.85 * self._counts + [predicted.sum(), bred.sum()]

    @property
    def bred(self) -> float:
        """Small while the picks mostly fail: those also fill gaps, for which the gains give no credit."""
        usual = self._gains.sum() / (self._counts.sum() + 1e-9)
        yields = (self._gains + 4 * usual + 1e-200) / (self._counts + 4)
        odds = (1.5 * yields[1] / yields[0]) ** 3
        return float(np.clip(odds / (1 + odds) * min(2 * self.missed, 1) ** 2, 0.03, 0.9))


class Breeder:
    """Of many children, picks those that are likely to fail, far from known failures, and typical of the prior.

    `unit` takes latent points to the unit box, where distances are measured. `draws` are from the prior.
    """

    def __init__(self, walk: Walk, unit: Callable[[Array], Array], draws: Array) -> None:
        self._walk, self._rng, self._unit = walk, walk.rng, unit
        self._draws = unit(draws)
        self._middle = self._draws.mean(axis=0)
        self._spacing = np.median(_nearest(self._squares(self._draws, self._draws), 5)[:, 1:].mean(axis=1))
        self._groups = np.arange(0, walk.prior.dim, -(-walk.prior.dim // GROUPS))
        self._asked = np.empty((0, len(MOVES) + 5 + len(self._groups)))
        self._odds = Odds(self._asked.shape[1])
        self._latent, self._units, self._failed = draws[:0], self._draws[:0], np.empty(0, dtype=bool)
        self._cost, self._typical, self._gaps = np.empty((3, 0))

    def add(self, latent: Array, units: Array, cost: Array, failed: Array) -> Array:
        """Take these as parents; `cost` is NaN without a verdict. Returns what each added: 0 for a pass."""
        typical, gain = self._typicality(units), np.zeros(len(cost))
        if failed.any() and self._failed.any():
            among = self._squares(units[failed], units[failed])
            among[np.triu_indices(len(among))] = np.inf
            gaps = np.minimum(self._gaps_of(units[failed]), among.min(axis=1))
            self._gaps = np.r_[self._gaps, gaps][-128:]
            novelty = gaps / (gaps + 4 * np.quantile(self._gaps, 0.75) + 1e-30)
            gain[failed] = novelty * typical[failed] * np.exp(-self._walk.rarity(latent[failed]))
        cost, failed = np.r_[self._cost, cost], np.r_[self._failed, failed]
        passed = np.flatnonzero(~failed & np.isfinite(cost))
        rows = np.r_[
            self._rng.permutation(np.flatnonzero(failed))[: affordable(MOST_FAILURES, self._walk.prior.dim)],
            passed[np.argsort(-cost[passed])[:NEAR_MISSES]],
        ]
        self._latent, self._units = np.r_[self._latent, latent][rows], np.r_[self._units, units][rows]
        self._cost, self._failed, self._typical = (
            cost[rows],
            failed[rows],
            np.r_[self._typical, typical][rows],
        )
        return gain

    def ask(self, count: int, score: Callable[[Array, Array], Array]) -> Array:
        """Up to `count` latent points. `score` predicts heights from latent points and their units."""
        walk, count = self._walk, min(count, MOST_BRED)
        if not count or not self._failed.any():
            return self._latent[:0]
        room = _nearest(self._squares(self._units, self._units), 4)[:, -1] + 1e-12
        weights = self._typical * walk.plausibility(self._latent) * (room / (room + np.median(room))) ** 4
        moves = self._rng.choice(MOVES, max(BROOD * count, affordable(128, walk.prior.dim)))
        parents = self._rng.choice(len(room), (3, len(moves)), p=weights / weights.sum())
        children, accepted = vary(walk, self._latent[parents], moves)
        children, parent, moves = children[accepted], parents[0, accepted], moves[accepted]
        if not len(children):
            return children
        units, change = self._unit(children), np.abs(children - self._latent[parent]) / walk.spread
        traits = np.column_stack(
            [
                np.eye(len(MOVES))[moves],
                4 * score(children, units).clip(-1, 0.3),
                4 * score(self._latent, self._units)[parent].clip(-1, 0.3),
                self._failed[parent],
                2 * np.searchsorted(np.sort(self._cost), self._cost[parent]) / len(room) - 1,
                np.log(np.linalg.norm(change, axis=1) + 0.1),
                np.maximum.reduceat(np.tanh(2 * change), self._groups, axis=1),
            ]
        )
        merit = self._odds(traits) ** 0.75 * walk.plausibility(children) * self._typicality(units)
        picks = self._pick(count, units, merit * self._rng.lognormal(0, 0.2, len(merit)), 8 * np.median(room))
        self._asked = traits[picks]
        return children[picks]

    def tell(self, rows: Array, failed: Array) -> None:
        """Which of these rows of the last `ask` failed."""
        self._odds.tell(self._asked[rows], failed)

    def _pick(self, count: int, units: Array, merit: Array, far: float) -> list[int]:
        """One by one, by merit times a squared distance from failures and earlier picks that levels off at `far`."""
        gaps, squares, picks = self._gaps_of(units), self._squares(units, units), []
        for _ in range(min(count, len(units))):
            picks.append(best := int(np.argmax(merit * (gaps + 1e-12) / (gaps + far))))
            gaps, merit[best] = np.minimum(gaps, squares[best]), -1
        return picks

    def _typicality(self, units: Array) -> Array:
        """1 where the prior's draws lie as close as they usually do to each other, and less where they are sparse.

        Without it the newest failures would be freaks, such as paths that run far off, with no others near them.
        """
        spacing = _nearest(self._squares(units, self._draws), 4).mean(axis=1)
        return np.minimum((self._spacing + 1e-4) / (spacing + 1e-4), 1) ** 3

    def _gaps_of(self, units: Array) -> Array:
        return self._squares(units, self._units[self._failed]).min(axis=1)

    def _squares(self, a: Array, b: Array) -> Array:
        return squared_distances((a - self._middle).astype(np.float32), (b - self._middle).astype(np.float32))


def _nearest(squares: Array, count: int) -> Array:
    """The least few of each row, in order."""
    count = min(count, squares.shape[1])
    return np.sort(np.partition(squares, count - 1, axis=1)[:, :count]).astype(float)
