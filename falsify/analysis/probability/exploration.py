"""Three searches for the regions that fail. Each finds regions that the other two miss."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from falsify.analysis.probability.chains import NARROW, Points, Simulating, Walk
from falsify.analysis.probability.mixture import Gaussian, Mixture
from falsify.analysis.probability.proposal import Defensive
from falsify.analysis.probability.verdict import CrossCheck
from falsify.core.arrays import Array
from falsify.core.prior import Prior

_LEVEL_STEPS = 10
_LEVELS = 8
_REPEATS = 10
_SETTLED = 20
"""After this many rejections in a row, a chain's steps are tiny."""
_OUT_OF_REACH = 2000
"""A proposal misses a failure whose weight is this many times the probability."""
_CLIFF = 20
"""The cost jumps where it changes by this many times its spread nearby. A merely rough one changes by less."""


def widened(dim: int) -> Mixture:
    """The prior with its tails drawn in reach. It finds failures that the cost does not lead to."""
    return Mixture.of([Gaussian.round(np.zeros(dim), scale) for scale in (1.4, 1.8, 2.3, 3.0)])


class Subset(NamedTuple):
    probability: float
    population: Points
    """A sample of the prior above the last level."""
    scatter: float
    """A factor by which the probability is seldom too high: 10 with up to 20 chains, and 5 with 40 or more."""


def subset_simulation(walk: Walk, pilot: Points, budget: int) -> Simulating[Subset]:
    """P(F) = P(F | L_k) ... P(L_2 | L_1) P(L_1) over rising levels of cost (Au and Beck, 2001).

    The best points replace the rest, so it follows a trend through noise and ripples, but may lose regions.
    """
    chains = max(budget // (_LEVELS * _LEVEL_STEPS), 5)
    population, probability, step = pilot, 1.0, np.full(chains, 0.6)
    for _ in range(budget // (chains * _LEVEL_STEPS)):
        score = population.score
        level = np.sort(score)[-chains]
        if np.mean(score >= level) > 0.5:  # a plateau: only what rises above it is progress
            level = np.nextafter(level, np.inf)
        above = np.flatnonzero(score >= level)
        if level == np.inf or not len(above):
            break
        probability *= len(above) / len(population)
        states, visited = population[np.resize(walk.rng.permutation(above), chains)], []
        for _ in range(_LEVEL_STEPS):
            states, step, *_ = yield from walk.move(states, level, step)
            step = np.full(chains, step.mean())
            visited.append(states)
        population = Points.join(*visited)
    return Subset(
        probability * float(population.failed.mean()), population, float(np.clip(200 / chains, 5, 10))
    )


def peaks(points: Points, count: int) -> Points:
    """Points that head a hill of their own: those farthest from any better one (Preuss, 2010).

    Of two failures the better is the one nearer the origin, which is the likelier.
    """
    points = points[np.lexsort((np.sum(points.latent**2, axis=1), -points.score))[: 6 * count]]
    even = special.ndtr(points.latent)  # or the sparse tails would all look like peaks
    distance = cdist(even, even)
    distance[np.triu_indices(len(points))] = np.inf
    return points[np.argsort(-distance.min(axis=1, initial=np.inf), kind="stable")[:count]]


class Chain(NamedTuple):
    settled: Array
    """Its failing states, less the first third; none if it never failed."""
    step: float
    """Its last step size, which measures the width of its region."""
    simulated: Points

    @property
    def failed(self) -> bool:
        return len(self.settled) > 0


def is_fluke(start: Points, chain: Chain) -> bool:
    """Whether it failed once, and then met only costs far below that one, however near it stayed."""
    points = Points.join(start, chain.simulated)
    last = np.flatnonzero(points.failed).max(initial=-1)
    if last < 0 or len(points) - last <= _SETTLED:
        return False
    near = points.score[-_SETTLED // 2 :]
    if not np.isfinite(near).all():
        return False
    failing, top, bottom = float(points.guide[last]), float(near.max()), float(near.min())
    return failing - top > 4 * (top - bottom)


def is_sliver(chain: Chain, usual: float, closest: float) -> bool:
    """Whether it ended in a narrow region of which the costs around give no sign, so that luck found it.

    Steps as short as a thin sheet is thick never travel along it, and the proposal learns only one spot.
    `usual` is the prior's median score, and `closest` the best of any pass.
    """
    points = chain.simulated
    near = points.score[np.isfinite(points.score)][-_SETTLED // 4 :]
    if chain.step >= NARROW or not len(near):
        return False
    failing = float(points.guide[points.failed].min(initial=np.inf))
    top, bottom = float(near.max()), float(near.min())
    leads_here = top > usual and closest - top <= _CLIFF * (top - bottom)
    return failing - top > _CLIFF * (top - bottom) and not leads_here


class Regions(NamedTuple):
    """A point in each region that was found, and which of the regions are slivers."""

    points: Array
    sliver: Array

    def by_sliver(self, x: Array) -> Array:
        if not self.sliver.any():
            return np.zeros(len(x), bool)
        return self.sliver[cdist(x, self.points).argmin(axis=1)]


def climb(walk: Walk, starts: Points, steps: int) -> Simulating[list[Chain]]:
    """Chains that never go down. They do not compete, so a steep decoy cannot starve a gentle slope.

    Once a chain fails it samples the prior within the failure set, which carries it to the likely part.
    """
    if not len(starts):
        return []
    states, step = starts, np.full(len(starts), 0.4)
    visited, simulated, owners = [], [], []
    for _ in range(steps):
        states, step, points, tried = yield from walk.move(states, states.score, step)
        visited.append(states)
        simulated.append(points)
        owners.append(tried)
    path, points, owner = Points.join(*visited), Points.join(*simulated), np.concatenate(owners)
    chains = []
    for index in range(len(starts)):
        own = path[index :: len(starts)]
        failing = own.latent[own.failed]
        chains.append(Chain(failing[len(failing) // 3 :], step[index], points[owner == index]))
    return chains


def wave_shape(dim: int, scale: int) -> tuple[int, int]:
    """How many chains a wave has, and how many steps each takes."""
    steps = min(40 + 2 * dim, 80)
    return max(scale * 14 // 100 // steps, 1), steps


class Exploration:
    """Two waves of climbing chains. What the second adds to the first tells how much both may have missed."""

    def __init__(
        self, prior: Prior, rng: np.random.Generator, pilot: Points, wide: Points, scale: int
    ) -> None:
        """`pilot` is from the prior and `wide` from the widened prior. It spends about half of `scale`."""
        self._walk, self._pilot, self._wide, self._scale = Walk(prior.contains, rng), pilot, wide, scale
        self._count, self._steps = wave_shape(prior.dim, scale)
        self._subset: Subset | None = None
        self._spare = pilot[:0]
        self._confirmed = self._unseen = 0.0
        self._arrived: list[Chain] = []
        self._fluke = False

    def from_pilot(self) -> Simulating[list[Chain]]:
        """In place of both waves, where the pilot has failures enough: they are settled already."""
        return (yield from climb(self._walk, self._pilot[self._pilot.failed][: self._scale // 50], 8))

    def _measure_noise(self) -> Simulating[None]:
        """Noise rejects short steps as often as long ones, so without a floor the chains would freeze."""
        scored = self._pilot[np.isfinite(self._pilot.score)]
        if len(scored) < _REPEATS:
            return
        best = scored[np.argsort(-scored.score)[:_REPEATS]]
        change = np.abs((yield best.latent).guide - best.guide)
        low, high = np.quantile(scored.guide, [0.16, 0.84])
        if (noise := np.quantile(np.nan_to_num(change, posinf=0), 0.6)) > 0:
            least = max(0.3 * noise / max(noise, 0.15 * (high - low)), self._walk.least_step)
            self._walk = replace(self._walk, least_step=least)

    def _wave(self, starts: Points) -> Simulating[list[Chain]]:
        chains = yield from climb(self._walk, starts, self._steps)
        self._arrived += [chain for chain in chains if chain.failed]
        self._fluke |= any(is_fluke(starts[i : i + 1], chain) for i, chain in enumerate(chains))
        return chains

    def first_wave(self) -> Simulating[list[Chain]]:
        rng, count = self._walk.rng, self._count
        yield from self._measure_noise()
        self._subset = yield from subset_simulation(self._walk, self._pilot, self._scale * 16 // 100)
        risen = self._subset.population
        risen = risen[np.lexsort((rng.random(len(risen)), -risen.score))[: -(-count // 4)]]
        starts = Points.join(risen, peaks(self._wide, count * 5 // 12))
        hills = peaks(self._pilot, 2 * count - len(starts))
        hills = hills[rng.permutation(len(hills))]
        starts, self._spare = Points.join(starts, hills[:-count]), hills[-count:]
        chains = yield from self._wave(starts)
        if not any(chain.failed for chain in chains):
            starts, self._spare = self._spare, self._spare[:0]
            chains += yield from self._wave(starts)
        return chains

    def second_wave(
        self, novel: Callable[[Array], Array], proposal: Defensive, probability: float, failures: Points
    ) -> Simulating[list[Chain]]:
        """From the widened prior's failures that look new, and from the hills that the first wave left.

        Also from those of all `failures` that the proposal serves worst: a search may have met one in passing.
        """
        if not len(self._spare):
            return []
        suspects = peaks(self._wide[self._wide.failed & novel(self._wide.latent)], self._count * 2 // 3)
        count = max(self._count // 8, 1)
        neglected = peaks(failures[np.argsort(-proposal.log_weights(failures.latent))[: 3 * count]], count)
        starts = Points.join(suspects, self._spare[len(suspects) :])
        every = yield from self._wave(Points.join(starts, neglected))
        chains = every[: len(starts)]
        failed = np.array([chain.failed for chain in chains])
        if failed.any():
            new, ends = failed.copy(), np.array([chain.settled[-1] for chain in chains if chain.failed])
            new[failed] = np.exp(proposal.log_weights(ends)) > _OUT_OF_REACH * probability
            self._confirmed = new[: len(suspects)].sum() / max(len(suspects), 1)
            # If one wave misses a share of many like regions, two miss its square.
            self._unseen = (new[len(suspects) :].sum() / (failed[len(suspects) :].sum() + 1)) ** 2
        return every

    def regions(self) -> Regions:
        """Where the waves' chains ended."""
        scores = np.concatenate([self._pilot.score, *(chain.simulated.score for chain in self._arrived)])
        usual = float(np.quantile(self._pilot.score, 0.5, method="lower"))
        closest = float(scores[np.isfinite(scores)].max(initial=-np.inf))
        return Regions(
            np.array([chain.settled[-1] for chain in self._arrived]),
            np.array([is_sliver(chain, usual, closest) for chain in self._arrived], bool),
        )

    def cross_check(
        self, novel: Callable[[Array], Array], proposal: Defensive, earlier: float, met: Points, own: Array
    ) -> CrossCheck:
        """`met` is all that failed or had no verdict so far, and `own` the weights that it was drawn with."""
        strays = self._wide.latent[self._wide.failed]
        unseen = float(max(self._unseen, self._confirmed * novel(strays).sum() / (len(strays) + 1)))
        if self._arrived:
            # A region that draws this share of the chains still escapes them all one time in 20.
            unseen = 1 - (1 - unseen) * 0.05 ** (1 / len(self._arrived))
        # A draw that was light under its own proposal has shown already that its surroundings are unlikely.
        heaviness = np.minimum(np.exp(proposal.log_weights(met.latent)), own)
        check = CrossCheck(
            error=proposal.error,
            unseen=unseen,
            earlier=earlier,
            fluke=self._fluke,
            subset_probability=None,
            subset_low=0.0,
            subset_weights=np.empty(0),
            heaviest_failure=heaviness[met.failed].max(initial=0),
            heaviest_unknown=heaviness[met.unknown].max(initial=0),
            sliver=bool(self.regions().sliver.any()),
        )
        if not self._subset or not self._subset.probability:
            return check
        witnesses = self._subset.population.latent[self._subset.population.failed]
        weights = np.exp(proposal.log_weights(witnesses))
        return check._replace(
            subset_probability=self._subset.probability,
            subset_low=self._subset.probability / self._subset.scatter,
            subset_weights=weights,
        )
