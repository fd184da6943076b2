"""A genetic search: new scenarios from known failures, for costs too rough for the surrogate.

Its weights and powers have no theory behind them: they were chosen on `scripts/benchmark recall`.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, ndtr, ndtri

from falsify.core.arrays import Array
from falsify.core.sizes import affordable
from falsify.search.distances import rough_squared_distances
from falsify.search.mcmc import Points, PriorPCN
from falsify.search.samplers.auto.pending import Pending

OPERATORS = RESET, CREEP, CROSSOVER, DIFFERENTIAL = range(4)
MORE_RESETS = 0.4  # The coordinates that RESET draws anew besides its first, on average.
LEAST_CREEP, MOST_CREEP = 0.1, 0.8  # Its step is log-uniform, as the right size is not known.
JITTER = 0.01  # Keeps the child of two relatives from repeating a scenario.

MOST_FAILURES, NEAR_MISSES = 1024, 16  # The parents.
MOST_CHILDREN = 128  # Simulated in one batch, and the fewest that are screened.
SCREENED = 16  # Children for each that is simulated.
NEIGHBOURS = 4  # Those whose distance measures how crowded a place is.
ROOM_POWER, TYPICALITY_POWER, CHANCE_POWER = 4, 3, 0.75  # How much each counts in selection.
MERIT_NOISE = 0.2  # Of its logarithm, so that the regression also sees children that it does not favour.
FAR = 8  # In median squared distances between parents: beyond it, a child is no newer for being farther.
RECENT_GAPS = 128
NOVEL_GAP = 4  # A failure is half novel at this many upper quartiles of the recent squared gaps.

MOST_OUTCOMES, NEWTON_STEPS = 1024, 5  # Of the regression.
OTHER_TRAITS = 5  # Those of `_traits` besides the operators and the groups.
GROUPS = 64  # Beyond this many coordinates, neighbouring ones share what is learned about moving them.
SCORE_RANGE, SCORE_WEIGHT = (-1, 0.3), 4  # The surrogate's score as a trait, scaled to be little penalised.

DECAY = 0.85  # Of what the split between the two searches remembers, for each batch.
PSEUDO_COUNT = 4  # Scenarios of the usual yield that each side is credited with.
HEAD_START, SHARPNESS = 1.5, 3  # The factor and the power that turn a ratio of yields into odds.
LEAST_SHARE, MOST_SHARE = 0.03, 0.9  # Neither side ever stops, so that its yield stays known.


def offspring(kernel: PriorPCN, parents: Array, operators: Array) -> tuple[Array, Array]:
    """A child of each of `parents[0]`, which is (3, n, dim), and which children the prior accepts.

    RESET draws a coordinate or two anew, and CREEP moves all a little. CROSSOVER takes a run of coordinates from
    the second parent. DIFFERENTIAL adds to a run the difference of the other two's quantiles, which carries a
    pattern that repeats from one place to the next (Storn and Price, 1997).
    """
    rng, (_, count, dim), operator = kernel.rng, parents.shape, operators[:, None]
    along = (np.arange(dim) - rng.integers(dim, size=(count, 1))) % dim
    run = along <= rng.integers(max(dim // 2, 1), size=(count, 1))
    first, second, third = ndtr((parents - kernel.centre) / kernel.spread)
    mirrored = 1 - np.abs(1 - np.abs(first + second - third))
    shifted = kernel.centre + kernel.spread * ndtri(mirrored.clip(1e-9, 1 - 1e-9))
    crossed = [run & (operator == CROSSOVER), run & (operator == DIFFERENTIAL)]
    reset = (along == 0) | (rng.random((count, dim)) < MORE_RESETS / dim)
    creep = np.exp(rng.uniform(np.log(LEAST_CREEP), np.log(MOST_CREEP), (count, 1)))
    step = np.select([operator == RESET, operator == CREEP], [reset, creep], JITTER)
    return kernel.propose(np.select(crossed, [parents[1], shifted], parents[0]), step)


class LogisticRegression:
    """With a ridge penalty, on the latest outcomes. Unlike scikit-learn's, it needs no outcome of each kind."""

    def __init__(self, traits: int) -> None:
        self._x, self._y, self._weights = np.empty((0, traits)), np.empty(0), np.zeros(traits)

    def tell(self, traits: Array, failed: Array) -> None:
        x = self._x = np.vstack([self._x, traits])[-MOST_OUTCOMES:]
        y = self._y = np.r_[self._y, failed][-MOST_OUTCOMES:]
        self._weights = np.zeros(x.shape[1])
        for _ in range(NEWTON_STEPS):
            chance = self(x)
            curvature = (x.T * chance * (1 - chance)) @ x + np.eye(x.shape[1])
            self._weights += np.linalg.solve(curvature, x.T @ (y - chance) - self._weights)

    def __call__(self, traits: Array) -> Array:
        return expit(traits @ self._weights)


class Allocation:
    """Splits a batch between gap filling and the genetic search, by what each has lately yielded."""

    def __init__(self) -> None:
        self._missed = 0.25  # The share of gap filling's recent picks that did not fail, at first a guess.
        self._gains, self._counts = np.zeros(2), np.ones(2)

    def tell(self, gain: Array, failed: Array, filling: Array, genetic: Array) -> None:
        """What each scenario was worth, and masks of them."""
        if filling.any():
            self._missed = DECAY * self._missed + (1 - DECAY) * np.mean(~failed[filling])
        self._gains = DECAY * self._gains + [gain[filling].sum(), gain[genetic].sum()]
        self._counts = DECAY * self._counts + [filling.sum(), genetic.sum()]

    @property
    def genetic(self) -> float:
        """Small while gap filling mostly finds failures, since the gains give it no credit for where they lie."""
        usual = self._gains.sum() / (self._counts.sum() + 1e-9)
        filling, genetic = (self._gains + PSEUDO_COUNT * usual + 1e-200) / (self._counts + PSEUDO_COUNT)
        odds = (HEAD_START * genetic / filling) ** SHARPNESS
        return float(np.clip(odds / (1 + odds) * min(2 * self._missed, 1) ** 2, LEAST_SHARE, MOST_SHARE))


class GeneticSearch:
    """Of many children, picks those that are likely to fail, far from known failures, and typical of the prior.

    `unit` takes latent points to the unit box, where distances are measured. `draws` are from the prior.
    """

    def __init__(self, kernel: PriorPCN, unit: Callable[[Array], Array], draws: Array) -> None:
        self._kernel, self._rng, self._unit = kernel, kernel.rng, unit
        self._draws = unit(draws)
        self._spacing = np.median(_nearest(self._draws, self._draws, NEIGHBOURS + 1)[:, 1:].mean(axis=1))
        self._groups = np.arange(0, kernel.prior.dim, -(-kernel.prior.dim // GROUPS))
        self._parents, self._units = Points.none(kernel.prior.dim), self._draws[:0]
        self._typical, self._gaps = np.empty((2, 0))
        self._chance = LogisticRegression(len(OPERATORS) + OTHER_TRAITS + len(self._groups))
        self._pending: Pending[Array] = Pending()

    def ask(self, count: int, score: Callable[[Array], Array]) -> Array:
        """Up to `count` latent points. `score` predicts their warped costs."""
        kernel, latent, count = self._kernel, self._parents.latent, min(count, MOST_CHILDREN)
        if not count or not self._parents.failed.any():
            return latent[:0]
        room = _nearest(self._units, self._units, NEIGHBOURS)[:, -1] + 1e-12
        lonely = (room / (room + np.median(room))) ** ROOM_POWER
        weights = self._typical * kernel.plausibility(latent) * lonely
        screened = max(SCREENED * count, affordable(MOST_CHILDREN, kernel.prior.dim))
        operators = self._rng.choice(OPERATORS, screened)
        parents = self._rng.choice(len(latent), (3, len(operators)), p=weights / weights.sum())
        children, accepted = offspring(kernel, latent[parents], operators)
        if not len(children := children[accepted]):
            return children
        units = self._unit(children)
        traits = self._traits(children, parents[0, accepted], operators[accepted], score)
        merit = self._chance(traits) ** CHANCE_POWER * kernel.plausibility(children) * self._typicality(units)
        merit *= self._rng.lognormal(0, MERIT_NOISE, len(merit))
        picks = self._pick(count, units, merit, FAR * np.median(room))
        self._pending.add(children[picks], traits[picks])
        return children[picks]

    def tell(self, points: Points) -> None:
        """Any results. It learns from those of its own children."""
        if traits := self._pending.take(points.latent):
            self._chance.tell(np.array(list(traits.values())), points.failed[list(traits)])

    def add_parents(self, points: Points, units: Array) -> Array:
        """Returns what each point added to the known failures: 0 for a pass."""
        typical, gain, failed = self._typicality(units), np.zeros(len(points)), points.failed
        if failed.any() and self._parents.failed.any():
            among = rough_squared_distances(units[failed], units[failed])
            among[np.triu_indices(len(among))] = np.inf
            gaps = np.minimum(self._gaps_to_failures(units[failed]), among.min(axis=1))
            self._gaps = np.r_[self._gaps, gaps][-RECENT_GAPS:]
            novelty = gaps / (gaps + NOVEL_GAP * np.quantile(self._gaps, 0.75) + 1e-30)
            gain[failed] = novelty * typical[failed] * np.exp(-self._kernel.rarity(points.latent[failed]))
        points = Points.join(self._parents, points)
        passed = np.flatnonzero(np.isfinite(points.score))
        most = affordable(MOST_FAILURES, self._kernel.prior.dim)
        rows = np.r_[
            self._rng.permutation(np.flatnonzero(points.failed))[:most],
            passed[np.argsort(-points.cost[passed])[:NEAR_MISSES]],
        ]
        self._parents, self._units = points[rows], np.r_[self._units, units][rows]
        self._typical = np.r_[self._typical, typical][rows]
        return gain

    def _traits(
        self, children: Array, parent: Array, operators: Array, score: Callable[[Array], Array]
    ) -> Array:
        """What may tell whether a child fails: its operator and score, its parent, and what moved how far."""
        parents = self._parents
        change = np.abs(children - parents.latent[parent]) / self._kernel.spread
        return np.column_stack(
            [
                np.eye(len(OPERATORS))[operators],
                SCORE_WEIGHT * score(children).clip(*SCORE_RANGE),
                SCORE_WEIGHT * score(parents.latent)[parent].clip(*SCORE_RANGE),
                parents.failed[parent],
                2 * np.searchsorted(np.sort(parents.cost), parents.cost[parent]) / len(parents) - 1,
                np.log(np.linalg.norm(change, axis=1) + LEAST_CREEP),
                np.maximum.reduceat(np.tanh(2 * change), self._groups, axis=1),
            ]
        )

    def _pick(self, count: int, units: Array, merit: Array, far: float) -> list[int]:
        """One by one, by merit times a squared distance from failures and earlier picks that levels off at `far`."""
        gaps, squares, picks = self._gaps_to_failures(units), rough_squared_distances(units, units), []
        for _ in range(min(count, len(units))):
            picks.append(best := int(np.argmax(merit * (gaps + 1e-12) / (gaps + far))))
            gaps, merit[best] = np.minimum(gaps, squares[best]), -1
        return picks

    def _typicality(self, units: Array) -> Array:
        """1 where the prior's draws lie as close as they usually do to each other, and less where they are sparse.

        Without it the newest failures would be freaks, such as paths that run far off, with no others near them.
        """
        spacing = _nearest(units, self._draws, NEIGHBOURS).mean(axis=1)
        return np.minimum((self._spacing + 1e-4) / (spacing + 1e-4), 1) ** TYPICALITY_POWER

    def _gaps_to_failures(self, units: Array) -> Array:
        return rough_squared_distances(units, self._units[self._parents.failed]).min(axis=1)


def _nearest(points: Array, others: Array, count: int) -> Array:
    """The squared distances from each point to the nearest few others, in order."""
    squares, count = rough_squared_distances(points, others), min(count, len(others))
    return np.sort(np.partition(squares, count - 1, axis=1)[:, :count]).astype(float)
