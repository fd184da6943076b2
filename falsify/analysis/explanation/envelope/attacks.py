"""Ways to choose scenarios inside a rule: fresh draws, failures moved just inside, and a search."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from falsify.analysis.explanation.envelope.limits import Rule
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.prior import Prior
from falsify.core.problem import Problem
from falsify.core.sizes import affordable
from falsify.priors.declared import Constrained
from falsify.priors.product import Product
from falsify.search.loop import Limits, Stop, search
from falsify.search.samplers.auto.sampler import Auto
from falsify.search.settings import MOST_CHAINS, AutoConfig

LEAST_BLOCK, MOST_BLOCK = 256, 4096  # Draws in a round of rejection sampling.
BISECTIONS = 8
LEAST_DEPTH = 0.02  # Of a moved failure, as a share of the way from the rule's edge to its middle.
DEEP = 0.3  # The share of moves that go all that way.
MOST_CENTRED = 0.5  # Of its other coordinates, those that go to the middle too.
MERGED = 0.4  # The share of moves that also take each coordinate from a like failure, if that is nearer the middle.
SCATTER = 0.3  # Of the middle, in spreads of the prior inside.
SEARCH_BATCHES = 5  # Few, so that each keeps many workers busy.
MOST_TOLD = 256  # Earlier results that a search starts from. Its models hold about as many.


def draw_inside(
    prior: Prior, inside: Callable[[Array], Array], rng: np.random.Generator, count: int
) -> Array:
    """Latent points by rejection, so they are independent and follow the prior inside the rule exactly."""
    size = affordable(int(np.clip(2 * count, LEAST_BLOCK, MOST_BLOCK)), prior.dim)
    parts, found = [np.empty((0, prior.dim))], 0
    while found < count:
        latent = prior.sample(rng, size)
        parts.append(latent[inside(latent)])
        found += len(parts[-1])
    return np.concatenate(parts)[:count]


class Confined(Prior):
    """A prior inside a rule, for attacks. No bound rests on it.

    Where each input has its own latent coordinate, those of the limited inputs are squeezed into the range that
    they have in `draws`, which lie inside. A search then finds the rule's corners where it expects the prior's.
    """

    def __init__(self, prior: Prior, rule: Rule, draws: Array) -> None:
        self.prior, self.rule, self.dim = prior, rule, prior.dim
        self.centre = np.median(draws, axis=0)
        self.moves = np.ones((len(rule.sides), self.dim), bool)
        """For each side of the rule, the latent coordinates on which it may depend."""
        self._squeezed = np.zeros(self.dim, bool)
        if isinstance(prior, Constrained | Product):
            shift = prior.dim - rule.space.low.size  # Inputs come last, in a latent point as in an EV.
            for row, side in zip(self.moves, rule.sides, strict=True):
                if side.columns:
                    row[:] = False
                    row[side.columns.start + shift : side.columns.stop + shift] = True
                    self._squeezed |= row
        quantiles = ndtr(draws[:, self._squeezed])
        self._low, self._span = quantiles.min(axis=0), np.ptp(quantiles, axis=0)

    def original(self, latent: Array) -> Array:
        """The same scenarios' latent points under the prior itself."""
        latent = latent.copy()
        latent[:, self._squeezed] = ndtri(self._low + self._span * ndtr(latent[:, self._squeezed]))
        return latent

    def own(self, latent: Array) -> Array:
        """The inverse of `original`. It is not finite for points that lie outside the squeezed ranges."""
        latent = latent.copy()
        latent[:, self._squeezed] = ndtri((ndtr(latent[:, self._squeezed]) - self._low) / self._span)
        return latent

    def allows(self, original: Array) -> Array:
        inside = self.prior.contains(original)
        if inside.any():
            inside[inside] = self.rule.contains(self.prior.decode(original[inside]))
        return inside

    def decode(self, latent: Array) -> Array:
        return self.prior.decode(self.original(latent))

    def contains(self, latent: Array) -> Array:
        return self.allows(self.original(latent))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        # Constraints apply to the squeezed point, so the draws to be squeezed must not be held to them.
        constrained = isinstance(self.prior, Constrained) and self._squeezed.any()
        source = _StandardNormal(self.dim) if constrained else self.prior
        return draw_inside(source, self.contains, rng, count)

    def energy(self, latent: Array) -> tuple[Array, Array]:
        return self.prior.energy(latent)


class _StandardNormal(Prior):
    def __init__(self, dim: int) -> None:
        self.dim = dim

    def decode(self, latent: Array) -> Array:
        return latent


def move_inside(
    confined: Confined, failures: Array, alike: Array, draws: Array, rng: np.random.Generator
) -> Array:
    """Move each failure (a latent point) towards the middle of the rule until it is inside, and then further.

    If it fails there too, the limit that left it out lies too far out, or is on an input that it does not need. It
    sheds other extremes on the way, so that those cannot explain it next. For each failure, `alike` has another that
    the same limit leaves out, and `draws` has a point inside.
    """
    count, centre = len(failures), confined.centre
    target = centre + SCATTER * (draws - centre)
    target = np.where(confined.allows(target)[:, None], target, draws)
    merged = (rng.random((count, 1)) < MERGED) & (np.abs(alike - centre) < np.abs(failures - centre))
    centred = rng.random(failures.shape) < rng.uniform(0, MOST_CENTRED, (count, 1))
    crossing = confined.rule.beyond(confined.prior.decode(failures)) @ confined.moves
    start = np.select([crossing, centred, merged], [failures, target, alike], failures)
    # A failure that lies inside already must still change, or it would be a mere repeat.
    crossing[np.arange(count), rng.integers(confined.dim, size=count)] |= ~crossing.any(axis=1)
    step = np.where(crossing, target - failures, 0)
    outer, inner = np.zeros((count, 1)), np.ones((count, 1))
    for _ in range(BISECTIONS):
        middle = (outer + inner) / 2
        inside = confined.allows(start + middle * step)[:, None]
        outer, inner = np.where(inside, outer, middle), np.where(inside, middle, inner)
    depth = np.where(rng.random((count, 1)) < DEEP, 1, LEAST_DEPTH ** rng.random((count, 1)))
    moved = start + (inner + (1 - inner) * depth) * step
    return np.where(confined.allows(moved)[:, None], moved, draws)


def search_inside(
    problem: Problem,
    confined: Confined,
    earlier: Evaluations,
    budget: int,
    rng: np.random.Generator,
    progress: Callable[[int], None],
) -> Evaluations:
    """`sampler=auto` inside the rule. It starts from the costliest and from some other results that lie there."""
    inner = Problem(problem.system, confined)
    chains = min(max(problem.system.width, -(-budget // SEARCH_BATCHES)), MOST_CHAINS)
    sampler = Auto(AutoConfig(chains=chains), inner, rng)
    earlier = replace(earlier, latent=confined.own(earlier.latent))
    rows = np.flatnonzero(np.isfinite(earlier.latent).all(axis=1) & confined.rule.contains(earlier.ev))
    rows = rows[np.argsort(-earlier.cost[rows], kind="stable")]
    costliest, others = np.split(rows, [MOST_TOLD // 2])
    sampler.tell(earlier[np.r_[costliest, rng.permutation(others)[: MOST_TOLD // 2]]])
    found, stop = search(inner, sampler, Limits(budget), lambda done, failures: progress(done))
    if found is None or stop == Stop.INTERRUPTED:
        raise KeyboardInterrupt
    return replace(found, latent=confined.original(found.latent))
