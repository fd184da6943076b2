"""Rare events with exact probabilities. Prints each one's probability.

Inputs are standard normal, and a point fails where its margin g is negative. Every exact value is a closed
form or a one-dimensional quadrature. The public problems are from `otbenchmark`. The estimator was tuned on
those, the development set and the hard set, where it does badly; the held-out set was never used for tuning.

Only NumPy and SciPy are imported, so that a peer's interpreter can import this too.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import integrate, special, stats

Points = NDArray[np.float64]
tail = stats.norm.sf


class RareEvent(NamedTuple):
    dim: int
    margin: Callable[[Points], Points]
    exact: Callable[[], float]
    noisy: bool = False
    """Whether the last input is the simulator's own noise, which no estimator can steer."""

    def black_box(self, seed: int) -> Callable[[Points], Points]:
        """The margin as a function of the `dim - noisy` inputs that an estimator chooses."""
        rng = np.random.default_rng([seed, 1])
        return lambda x: self.margin(np.column_stack([x, rng.standard_normal(len(x))]) if self.noisy else x)


def expectation(f: Callable[[float], float], law: stats.rv_continuous, breaks: Sequence[float]) -> float:
    """E f(X), by quadrature between the points where f has a kink."""
    pieces = (integrate.quad(lambda x: f(x) * law.pdf(x), a, b, epsabs=0) for a, b in pairwise(breaks))
    return sum(piece[0] for piece in pieces)


def any_of(probabilities: Sequence[float] | Points) -> float:
    """Of independent events."""
    return float(-np.expm1(np.sum(np.log1p(-np.asarray(probabilities)))))


def axes(dim: int, count: int) -> Points:
    """Orthonormal columns that favour no coordinate."""
    return np.linalg.qr(np.random.default_rng([dim, count]).standard_normal((dim, count)))[0]


def rotated(event: RareEvent, dim: int) -> RareEvent:
    """The same event, hidden in a random subspace of more dimensions."""
    basis = axes(dim, event.dim)
    return RareEvent(dim, lambda x: event.margin(x @ basis), event.exact)


def pass_or_fail(event: RareEvent) -> RareEvent:
    return event._replace(margin=lambda x: np.where(event.margin(x) < 0, -0.5, 0.5))


def stepped(event: RareEvent, step: float) -> RareEvent:
    return event._replace(margin=lambda x: np.floor(event.margin(x) / step) + 0.5)


def rippled(event: RareEvent) -> RareEvent:
    """The same failure set under a margin with countless local minima."""
    return event._replace(margin=lambda x: event.margin(x) * (1 + 0.3 * np.sin(40 * x.sum(axis=1))))


def planes(distances: Sequence[float], slopes: Sequence[float] | float = 1.0) -> RareEvent:
    """A series system: any of several orthogonal half-spaces."""
    return RareEvent(
        len(distances),
        lambda x: np.min(np.multiply(slopes, distances - x), axis=1),
        lambda: any_of(tail(distances)),
    )


def band(distance: float, half: float) -> RareEvent:
    return RareEvent(
        1, lambda x: np.abs(x[:, 0] - distance) - half, lambda: tail(distance - half) - tail(distance + half)
    )


def corner(count: int, distance: float) -> RareEvent:
    """A parallel system: all of several orthogonal half-spaces."""
    return RareEvent(count, lambda x: distance - x.min(axis=1), lambda: tail(distance) ** count)


def paraboloid(dim: int, distance: float, curvature: float) -> RareEvent:
    return RareEvent(
        dim,
        lambda x: distance + curvature * np.sum(x[:, 1:] ** 2, axis=1) - x[:, 0],
        lambda: expectation(lambda s: tail(distance + curvature * s), stats.chi2(dim - 1), [0, dim, 400]),
    )


def shell(dim: int, probability: float) -> RareEvent:
    radius = stats.chi(dim).isf(probability)
    return RareEvent(dim, lambda x: radius - np.linalg.norm(x, axis=1), lambda: probability)


def wave(distance: float, height: float, frequency: float) -> RareEvent:
    return RareEvent(
        2,
        lambda x: distance + height * np.sin(frequency * x[:, 0]) - x[:, 1],
        lambda: expectation(
            lambda x: tail(distance + height * np.sin(frequency * x)), stats.norm, range(-9, 10)
        ),
    )


def islands(dim: int, count: int, radius: float, decoy: bool) -> RareEvent:
    """Disjoint balls in a uniform box. The decoy is a broad hill that comes close to failing."""
    rng = np.random.default_rng([dim, count])
    centres = rng.uniform(radius, 1 - radius, (1, dim))
    while len(centres) < count:
        centre = rng.uniform(radius, 1 - radius, dim)
        if np.linalg.norm(centres - centre, axis=1).min() > 2 * radius:
            centres = np.vstack([centres, centre])

    def margin(x: Points) -> Points:
        box = special.ndtr(x)
        nearest = np.min([np.linalg.norm(box - centre, axis=1) for centre in centres], axis=0) - radius
        return np.minimum(nearest, 0.01 + 0.3 * np.linalg.norm(box - 0.8, axis=1)) if decoy else nearest

    return RareEvent(
        dim, margin, lambda: count * (np.pi * radius**2) ** (dim / 2) / special.gamma(dim / 2 + 1)
    )


def box_corners(dim: int, size: float) -> RareEvent:
    """Two opposite corners of a uniform box, each a simplex."""
    return RareEvent(
        dim,
        lambda x: dim / 2 - size - np.abs(np.sum(special.ndtr(x) - 0.5, axis=1)),
        lambda: 2 * size**dim / special.factorial(dim),
    )


def noisy_slab(dim: int, distance: float, noise: float) -> RareEvent:
    weights = np.append(axes(dim, 1)[:, 0] * np.sqrt(1 - noise**2), noise)
    return RareEvent(
        dim + 1, lambda x: distance - np.abs(x @ weights), lambda: 2 * tail(distance), noisy=True
    )


def first_passage(steps: int, barrier: float) -> RareEvent:
    """A Gaussian random walk crosses a barrier. Exact by integrating the survivors' density step by step."""

    def exact() -> float:
        nodes, weights = np.polynomial.legendre.leggauss(1500)
        half = (barrier + 8 * np.sqrt(steps)) / 2
        x, weights = barrier - half * (1 - nodes), half * weights
        kernel = stats.norm.pdf(x[:, None] - x) * weights
        density, crossed = stats.norm.pdf(x), tail(barrier)
        for _ in range(steps - 1):
            crossed += np.sum(weights * density * tail(barrier - x))
            density = kernel @ density
        return crossed

    return RareEvent(steps, lambda x: barrier - np.cumsum(x, axis=1).max(axis=1), exact)


def exponential_sum(dim: int, probability: float) -> RareEvent:
    """A sum of exponential loads, which is gamma distributed."""
    limit = stats.gamma(dim).isf(probability)
    return RareEvent(dim, lambda x: limit + special.log_ndtr(-x).sum(axis=1), lambda: probability)


def beside_plane(hidden: RareEvent, distance: float) -> RareEvent:
    """An event of which the margin shows no sign, beside a half-space that it does lead to."""
    return RareEvent(
        hidden.dim + 1,
        lambda x: np.where(hidden.margin(x[:, 1:]) < 0, -1.0, distance - x[:, 0]),
        lambda: any_of([hidden.exact(), tail(distance)]),
        hidden.noisy,
    )


def k_of_n(dim: int, count: int, distance: float) -> RareEvent:
    """At least `count` of the inputs exceed the distance."""
    return RareEvent(
        dim,
        lambda x: distance - np.sort(x, axis=1)[:, -count],
        lambda: stats.binom(dim, tail(distance)).sf(count - 1),
    )


def four_branch(x: Points) -> Points:
    along, across = (x[:, 0] + x[:, 1]) / np.sqrt(2), x[:, 0] - x[:, 1]
    return np.minimum(3 + 0.1 * across**2 - np.abs(along), 7 / np.sqrt(2) - np.abs(across))


def rp110(x: Points) -> Points:
    first = np.where(x[:, 0] <= 3.5, 0.85 - 0.1 * x[:, 0], 4 - x[:, 0])
    return np.minimum(first, np.where(x[:, 1] <= 2, 2.3 - x[:, 1], 0.5 - 0.1 * x[:, 1]))


def product(limit: float) -> RareEvent:
    return RareEvent(
        2,
        lambda x: limit - np.abs(x[:, 0] * x[:, 1]),
        lambda: 4 * expectation(lambda x: tail(limit / x), stats.norm, [0, np.sqrt(limit), 12]),
    )


PUBLIC = {
    "four-branch": RareEvent(
        2,
        four_branch,
        lambda: 2 * tail(3.5) + expectation(lambda v: 2 * tail(3 + 0.2 * v**2), stats.norm, [-3.5, 3.5]),
    ),
    "rp63": paraboloid(100, -4.5, 0.1),
    "rp107": RareEvent(10, lambda x: 5 * np.sqrt(10) - x.sum(axis=1), lambda: tail(5)),
    "rp110": RareEvent(2, rp110, lambda: any_of(tail([4, 5]))),
    "rp111": product(12.5),
}
DEVELOPMENT = {
    "plane-100d": rotated(planes([5.2]), 100),
    "three-planes-100d": rotated(planes([4.5, 4.6, 4.8]), 100),
    "eight-planes-20d": rotated(planes([4.2] * 8), 20),
    "misleading-30d": rotated(PUBLIC["rp110"], 30),
    "product-50d": rotated(product(10), 50),
    "concave-40d": rotated(paraboloid(6, 5.0, -0.1), 40),
    "shell-10d": shell(10, 1e-6),
    "corner-20d": rotated(corner(5, 1.5), 20),
    "islands-decoy-5d": islands(5, 4, 0.08, decoy=True),
    "box-corners-8d": box_corners(8, 0.8),
    "pass-fail-10d": pass_or_fail(rotated(planes([4.0, 4.2]), 10)),
    "noisy-6d": noisy_slab(6, 4.0, 0.4),
    "random-walk-100d": first_passage(100, 42.0),
    "one-in-fifty-20d": rotated(planes([2.3, 2.35]), 20),
    "rippled-20d": rippled(rotated(planes([4.6, 4.8]), 20)),
    "forty-islands-2d": islands(2, 40, 0.001, decoy=False),
    "minor-planes-40d": planes([4.2] + [5.8] * 39),
    "band-10d": rotated(band(2.0, 5e-4), 10),
    "needle-4d": islands(4, 1, 0.012, decoy=False),
    "twelve-planes-100d": rotated(planes([4.5] * 12), 100),
    "thirty-planes-30d": planes([4.5] * 30),
    "any-input-100d": RareEvent(
        100, lambda x: 4.5 - np.abs(x).max(axis=1), lambda: any_of([2 * tail(4.5)] * 100)
    ),
}
HARD = {
    "very-noisy-5d": noisy_slab(5, 4.3, 0.7),
    "thin-ring-2d": RareEvent(
        2,
        lambda x: np.abs(np.linalg.norm(x, axis=1) - 2) - 1e-4,
        lambda: np.ptp(stats.chi(2).cdf([1.9999, 2.0001])),
    ),
    "hidden-corner-7d": beside_plane(corner(6, 0.9), 4.8),
    "glitch-1d": beside_plane(planes([3.43])._replace(noisy=True), 4.75),
    "hidden-band-2d": beside_plane(band(0.0, 2.5e-5), 4.75),
}
HELD_OUT = {
    "wave-2d": wave(5.0, 1.0, 5.0),
    "exponential-sum-50d": exponential_sum(50, 1e-6),
    "unequal-slopes-60d": rotated(planes([4.3, 4.4, 4.6, 5.0], [3.0, 1.0, 0.5, 0.2]), 60),
    "four-branch-100d": rotated(PUBLIC["four-branch"], 100),
    "convex-25d": rotated(paraboloid(4, 4.0, 0.5), 25),
    "shell-100d": shell(100, 1e-5),
    "stairs-15d": stepped(rotated(planes([4.8, 5.0]), 15), 1.5),
    "twelve-islands-3d": islands(3, 12, 0.01, decoy=False),
    "noisy-40d": noisy_slab(40, 4.5, 0.25),
    "pass-fail-product-6d": pass_or_fail(rotated(product(11), 6)),
    "three-of-twelve-12d": k_of_n(12, 3, 2.8),
    "saddle-30d": rotated(paraboloid(3, 4.6, -0.15), 30),
}
HIDDEN = {
    "hidden-sheet-4d": beside_plane(rotated(band(-0.4, 2e-4), 3), 4.4),
    "hidden-sheet-20d": beside_plane(rotated(band(1.2, 5e-4), 19), 4.6),
    "hidden-ball-4d": beside_plane(islands(3, 1, 0.03, decoy=False), 4.6),
    "rare-glitch-3d": beside_plane(planes([9.0, 9.0, 3.7])._replace(noisy=True), 4.7),
}
"""Never used for tuning. A likelier event, of which the cost shows no sign, lies beside a half-space."""
MODERATE = {
    "two-planes-20d": rotated(planes([2.7, 2.9]), 20),
    "common-10d": rotated(paraboloid(3, 0.5, 0.2), 10),
    "noisy-slab-15d": noisy_slab(15, 2.4, 0.4),
    "islands-4d": islands(4, 40, 0.08, decoy=True),
    "hidden-half-12d": beside_plane(rotated(band(0.3, 0.004), 11), 2.75),
    "hidden-most-12d": beside_plane(rotated(band(0.3, 0.002), 11), 3.5),
    "glitch-10d": beside_plane(planes([9.0] * 9 + [2.9])._replace(noisy=True), 2.3),
    "too-rare-10d": rotated(planes([3.9]), 10),
}
"""For small budgets. In three of them, part of the probability lies where the cost shows no sign of it."""
PROBLEMS = MODERATE | HIDDEN | PUBLIC | DEVELOPMENT | HARD | HELD_OUT


def main(argv: list[str]) -> None:
    print("| Problem | Inputs | Exact probability |\n|---|---|---|")
    for name in argv or PROBLEMS:
        event = PROBLEMS[name]
        print(f"| {name} | {event.dim - event.noisy} | {event.exact():.4e} |")
