"""Three searches for the regions that fail. Each finds regions that the other two miss."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from falsify.analysis.probability.proposal import Defensive
from falsify.analysis.probability.result import CrossCheck
from falsify.core.arrays import Array
from falsify.core.prior import Prior
from falsify.search.distances import nearest_better
from falsify.search.mcmc import PCN, Points, Simulating, subset_simulation

SUBSET_PERCENT, WAVE_PERCENT = 16, 14  # Of the simulations for learning.
LEVELS, LEVEL_MOVES, FEWEST_SUBSET_CHAINS = 8, 10, 5  # Each level keeps a tenth, so they reach about 1e-8.
SUBSET_SCATTER = (5, 10)  # It is seldom too high by these factors: from 40 chains up, and from 20 down.
FIRST_STEP = 0.4
FROM_SUBSET, FROM_WIDE = 1 / 4, 5 / 12  # Shares of the first wave's starts. The rest are peaks of the pilot.
FROM_NOVEL, FROM_NEGLECTED = 2 / 3, 1 / 8  # And of the second's.
PEAK_CANDIDATES = 6  # The best points that are looked at for each peak.
TRIAL = 0.3  # The share of the first wave that goes ahead, to see if the rest is worth running.
EXTENSIONS, PROMISING = 2, 0.5  # Its best chain may go on this often, while its `promise` is above that.

REPEATS = 10  # Simulations that measure the noise.
NOISY_STEP, STRONG_NOISE = 0.3, 0.15  # The least step, under noise of this share of the cost's range.
NARROW = 0.05  # A chain whose step has shrunk below this is in a narrow region.
SETTLED = 20  # After this many rejections in a row, a chain's steps are tiny.
OUTLIER = 4  # A failure this many times their spread above the costs beside it came by chance.
CLIFF = 20  # A jump is this many times the cost's spread nearby. A merely rough cost changes by less.
TOO_HEAVY = 2000  # A proposal misses a failure whose weight is this many times the probability.
TAIL_LENGTHS = 30  # A search may raise the cost by this many times the spread of its highest hundredth.
RISK = 0.05  # That a region escapes all the chains, though it draws the share that is allowed for.


def out_of_reach(drawn: Points, threshold: float) -> bool:
    """Whether the costs of plain and widened draws level off so far below the threshold that a search is in vain."""
    costs = drawn.score[drawn.score > -np.inf]
    if drawn.failed.any() or not len(costs):
        return False
    usual, high, highest = map(float, np.quantile(costs, [0.5, 0.99, 1], method="lower"))
    return threshold - highest >= max(highest - usual, TAIL_LENGTHS * (highest - high))


def peaks(points: Points, count: int) -> Points:
    """Those that head a hill of their own. Of two failures the better is the likelier one, nearer the origin."""
    points = points[np.lexsort((np.sum(points.latent**2, axis=1), -points.score))[: PEAK_CANDIDATES * count]]
    even = special.ndtr(points.latent)  # Or the sparse tails would all look like peaks.
    _, squares = nearest_better(even, even, np.tri(len(even), k=-1, dtype=bool), 1)
    return points[np.argsort(-squares.ravel(), kind="stable")[:count]]


class Chain(NamedTuple):
    states: Points
    """After each move."""
    step: float
    """Its last step size, which measures the width of its region."""
    simulated: Points

    @property
    def failed(self) -> bool:
        return bool(self.states.failed[-1])

    @property
    def settled(self) -> Array:
        """Its failing states, less the first third."""
        failing = self.states.latent[self.states.failed]
        return failing[len(failing) // 3 :]

    def promise(self, threshold: float) -> float:
        """What the last third of its moves gained, as a share of the way that is left."""
        earlier, last = map(float, self.states.score[[len(self.states) * 2 // 3, -1]])
        if last <= earlier:
            return 0.0
        return (last - earlier) / (threshold - last) if last < threshold else np.inf


def failed_by_chance(points: Points) -> bool:
    """Whether a chain failed once, and then met only costs far below that one, however near it stayed."""
    last = np.flatnonzero(points.failed).max(initial=-1)
    near = points.score[-SETTLED // 2 :]
    if last < 0 or len(points) - last <= SETTLED or not np.isfinite(near).all():
        return False
    failing, top, bottom = float(points.cost[last]), float(near.max()), float(near.min())
    return failing - top > OUTLIER * (top - bottom)


def is_hidden(chain: Chain, usual: float, closest: float) -> bool:
    """Whether it ended in a narrow region of which the costs around give no sign, so that luck found it.

    Steps as short as a thin sheet is thick never travel along it, and the proposal learns only one spot.
    `usual` is the prior's median score, and `closest` the best of any pass.
    """
    points = chain.simulated
    near = points.score[np.isfinite(points.score)][-SETTLED // 4 :]
    if chain.step >= NARROW or not len(near):
        return False
    failing = float(points.cost[points.failed].min(initial=np.inf))
    top, bottom = float(near.max()), float(near.min())
    leads_here = top > usual and closest - top <= CLIFF * (top - bottom)
    return failing - top > CLIFF * (top - bottom) and not leads_here


def climb(kernel: PCN, starts: Points, moves: int, first_step: float) -> Simulating[list[Chain]]:
    """Chains that never go down. They do not compete, so a steep decoy cannot starve a gentle slope.

    Once a chain fails it samples the prior within the failure set, which carries it to the likely part.
    """
    states, step, history = starts, np.full(len(starts), first_step), []
    for _ in range(moves):
        moved, step = yield from kernel.climb(states, step)
        states = moved.states
        history.append(moved)
    visited, _, simulated, owners = zip(*history, strict=True)
    path, points, owner = Points.join(*visited), Points.join(*simulated), np.concatenate(owners)
    return [Chain(path[k :: len(starts)], step[k], points[owner == k]) for k in range(len(starts))]


def wave_shape(dim: int, scale: int) -> tuple[int, int]:
    """How many chains a wave has, and how many moves each makes: more in more dimensions, up to twice as many."""
    moves = min(40 + 2 * dim, 80)
    return max(scale * WAVE_PERCENT // 100 // moves, 1), moves


class Exploration:
    """Two waves of climbing chains. What the second adds to the first tells how much both may have missed."""

    def __init__(
        self, prior: Prior, rng: np.random.Generator, pilot: Points, wide: Points, scale: int
    ) -> None:
        """`pilot` is from the prior and `wide` from the widened prior. It spends about half of `scale`."""
        self._kernel, self._pilot, self._wide, self._scale = PCN(prior.contains, rng), pilot, wide, scale
        self._count, self._moves = wave_shape(prior.dim, scale)
        self._spare = self._subset_population = pilot[:0]
        self._subset_probability = self._subset_low = self._confirmed = self._unseen = 0.0
        self._trial: list[Chain] = []
        self._arrived: list[Chain] = []
        self.by_chance = False
        """Whether a failure was met that nothing near it resembles."""

    def trial(self, threshold: float) -> Simulating[str | None]:
        """Why the waves would be in vain, if so. A few chains tell that, and leave most of the budget to plain draws.

        None are needed if only widened draws failed, as is usual for a rare failure.
        """
        yield from self._measure_noise()
        drawn = self._pilot if self._pilot.failed.any() else Points.join(self._pilot, self._wide)
        if out_of_reach(drawn, threshold):
            return "the costs come nowhere near failing"
        if drawn.failed.any() and not self._pilot.failed.any():
            return None
        self._trial = yield from self._wave(peaks(drawn, int(TRIAL * self._count)))
        for _ in range(EXTENSIONS):
            promises = [chain.promise(threshold) for chain in self._trial]
            if self._arrived or max(promises) < PROMISING:
                break
            best = self._trial.pop(int(np.argmax(promises)))
            self._trial += yield from self._wave(best.states[-1:], best.step)
        if not self._arrived:
            return "the searches reached no failure"
        if self._pilot.failed.any() and (self.by_chance or self._hidden().any()):
            return "plain draws failed where the costs give no sign of it"
        return None

    def first_wave(self) -> Simulating[list[Chain]]:
        """It takes in the chains of the trial."""
        rng, count, trial = self._kernel.rng, self._count, self._trial
        yield from self._subset_simulation()
        risen = self._subset_population
        risen = risen[np.lexsort((rng.random(len(risen)), -risen.score))[: int(np.ceil(FROM_SUBSET * count))]]
        from_wide = int(FROM_WIDE * count) - (0 if self._wide.failed.any() else len(trial))
        starts = Points.join(risen, peaks(self._wide, from_wide))
        hills = peaks(self._pilot, 2 * count - len(starts) - len(trial))
        hills = hills[rng.permutation(len(hills))]
        starts, self._spare = Points.join(starts, hills[:-count]), hills[-count:]
        return trial + (yield from self._wave(starts))

    def second_wave(
        self, novel: Callable[[Array], Array], proposal: Defensive, probability: float, failures: Points
    ) -> Simulating[list[Chain]]:
        """From the widened prior's failures that look new, and from the hills that the first wave left.

        Also from those of all `failures` that the proposal serves worst: a search may have met one in passing.
        """
        unexplained = self._wide[self._wide.failed & novel(self._wide.latent)]
        suspects = peaks(unexplained, int(FROM_NOVEL * self._count))
        count = max(int(FROM_NEGLECTED * self._count), 1)
        neglected = peaks(failures[np.argsort(-proposal.log_weights(failures.latent))[: 3 * count]], count)
        starts = Points.join(suspects, self._spare[len(suspects) :])
        every = yield from self._wave(Points.join(starts, neglected))
        chains = every[: len(starts)]
        failed = np.array([chain.failed for chain in chains])
        if failed.any():
            new, ends = failed.copy(), np.array([chain.settled[-1] for chain in chains if chain.failed])
            new[failed] = np.exp(proposal.log_weights(ends)) > TOO_HEAVY * probability
            self._confirmed = new[: len(suspects)].sum() / max(len(suspects), 1)
            # If one wave misses a share of many like regions, two miss its square.
            self._unseen = (new[len(suspects) :].sum() / (failed[len(suspects) :].sum() + 1)) ** 2
        return every

    def near_hidden(self, x: Array) -> Array:
        """Which points lie nearer to the end of a chain in a hidden region than to the end of any other."""
        if not (hidden := self._hidden()).any():
            return np.zeros(len(x), bool)
        return hidden[cdist(x, [chain.settled[-1] for chain in self._arrived]).argmin(axis=1)]

    def cross_check(
        self, novel: Callable[[Array], Array], proposal: Defensive, earlier: float, met: Points, own: Array
    ) -> CrossCheck:
        """`met` is all that failed or had no verdict so far, and `own` the weights that it was drawn with."""
        wide, subset = (points.latent[points.failed] for points in (self._wide, self._subset_population))
        unseen = float(max(self._unseen, self._confirmed * novel(wide).sum() / (len(wide) + 1)))
        unseen = 1 - (1 - unseen) * RISK ** (1 / len(self._arrived))
        # A draw that was light under its own proposal has shown already that its surroundings are unlikely.
        heaviness = np.minimum(np.exp(proposal.log_weights(met.latent)), own)
        return CrossCheck(
            error=proposal.error,
            unseen=unseen,
            earlier=earlier,
            subset_probability=self._subset_probability or None,
            subset_low=self._subset_low,
            subset_weights=np.exp(proposal.log_weights(subset)),
            heaviest_failure=heaviness[met.failed].max(initial=0),
            heaviest_unknown=heaviness[met.unknown].max(initial=0),
            hidden=bool(self._hidden().any()),
        )

    def _hidden(self) -> Array:
        scores = np.concatenate([self._pilot.score, *(chain.simulated.score for chain in self._arrived)])
        usual = float(np.quantile(self._pilot.score, 0.5, method="lower"))
        closest = float(scores[np.isfinite(scores)].max(initial=-np.inf))
        return np.array([is_hidden(chain, usual, closest) for chain in self._arrived], bool)

    def _measure_noise(self) -> Simulating[None]:
        """Noise rejects short steps as often as long ones, so without a floor the chains would freeze."""
        scored = self._pilot[np.isfinite(self._pilot.score)]
        if len(scored) < REPEATS:
            return
        best = scored[np.argsort(-scored.score)[:REPEATS]]
        change = np.abs((yield best.latent).cost - best.cost)
        low, high = np.quantile(scored.cost, [0.16, 0.84])  # One standard deviation either way.
        if (noise := np.quantile(np.nan_to_num(change, posinf=0), 0.6)) > 0:
            least = NOISY_STEP * noise / max(noise, STRONG_NOISE * (high - low))
            self._kernel.least_step = max(least, self._kernel.least_step)

    def _subset_simulation(self) -> Simulating[None]:
        budget = self._scale * SUBSET_PERCENT // 100
        chains = max(budget // (LEVELS * LEVEL_MOVES), FEWEST_SUBSET_CHAINS)
        self._subset_probability, self._subset_population = yield from subset_simulation(
            self._kernel, self._pilot, chains, LEVEL_MOVES, levels=budget // (chains * LEVEL_MOVES)
        )
        self._subset_low = self._subset_probability / float(np.clip(200 / chains, *SUBSET_SCATTER))

    def _wave(self, starts: Points, step: float = FIRST_STEP) -> Simulating[list[Chain]]:
        chains = yield from climb(self._kernel, starts, self._moves, step)
        self._arrived += [chain for chain in chains if chain.failed]
        for row, chain in enumerate(chains):
            self.by_chance |= failed_by_chance(Points.join(starts[row : row + 1], chain.simulated))
        return chains
