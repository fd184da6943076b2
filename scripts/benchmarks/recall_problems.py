"""The synthetic problems of the recall benchmark. Each cost takes rows of the unit box, or of N(0, I)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from falsify.core.arrays import Array


@dataclass(frozen=True)
class Synthetic:
    cost: Callable[[Array], Array]
    dim: int
    about: str
    normal: bool = False
    noise: float = 0.0
    """The standard deviation of what the noise seed adds to the cost."""
    held_out: bool = False
    """Never used to tune the sampler."""


def seeded_noise(noise_seed: Array) -> Array:
    """A standard normal number for each seed, by Knuth's multiplicative hash."""
    return ndtri((noise_seed.astype(np.uint64) * 2654435761 % 2**32 + 0.5) / 2**32)


def _directions(seed: int, count: int, dim: int) -> Array:
    return np.linalg.qr(np.random.default_rng(seed).standard_normal((dim, count)))[0]


def _centres(seed: int, count: int, dim: int) -> Array:
    return np.random.default_rng(seed).uniform(0.15, 0.85, (count, dim))


def himmelblau(x: Array) -> Array:
    a, b = (10 * x - 5).T
    return -((a**2 + b - 11) ** 2) - (a + b**2 - 7) ** 2


def islands(x: Array) -> Array:
    bumps = np.exp(-cdist(x, _centres(1, 5, 6), "sqeuclidean") / np.array([0.3, 0.28, 0.26, 0.24, 0.22]) ** 2)
    decoy = 0.6 * np.exp(-np.sum((x - 0.3) ** 2, axis=1) / 0.6**2)
    return np.maximum(bumps.max(axis=1), decoy)


def jumps(x: Array) -> Array:
    gear = np.floor(3 * x[:, 0]).astype(int).clip(0, 2)
    load = np.take_along_axis((x - 0.5) @ _directions(2, 3, 10), gear[:, None], axis=1)[:, 0]
    return load + 0.3 * (x[:, 1] > 0.7) - 0.5 * (np.abs(x[:, 2] - 0.5) < 0.15) + 0.2 * (x[:, 3] < x[:, 4])


def plateaus(x: Array) -> Array:
    settings = np.floor(5 * x[:, :3]) / 4
    reach = np.abs(settings.sum(axis=1) - 1.5) + 2 * np.abs(x[:, 3] - x[:, 4]) + x[:, 5] * x[:, 6]
    return np.floor(4 * np.maximum(reach, 1.5))


def noisy(x: Array) -> Array:
    return np.sin(7 * x[:, 0]) * np.cos(5 * x[:, 1]) - 3 * (x[:, 2] - x[:, 3]) ** 2 + x[:, 4]


def ridges(z: Array) -> Array:
    a, b, c, d = (z @ _directions(3, 4, 50)).T
    return np.maximum(a + 0.1 * c**2, b - 0.2 * np.abs(d) + 0.3)


def pendulum(x: Array) -> Array:
    """The widest swing of an inverted pendulum under saturated PD control, in 16 gusts."""
    angle, rate, widest = np.zeros((3, len(x)))
    for disturbance in np.repeat(3 * (x.T - 0.5), 3, axis=0):
        rate = rate + 0.05 * (9 * np.sin(angle) + np.clip(-20 * angle - 2 * rate, -2.2, 2.2) + disturbance)
        angle = angle + 0.05 * rate
        widest = np.maximum(widest, np.abs(angle))
    return widest


def needles(x: Array) -> Array:
    cones = 1 - 2.5 * cdist(x[:, :4], _centres(4, 3, 4)).min(axis=1)
    return np.maximum(cones, 0.7 * x[:, 4:].mean(axis=1) + 0.05)


def cones(x: Array) -> Array:
    nearest = np.min(cdist(x, _centres(11, 4, 8)) / np.array([1, 0.95, 0.9, 0.85]), axis=1)
    return np.maximum(1 - nearest, 0.62 - 0.35 * np.linalg.norm(x - 0.5, axis=1))


def reefs(x: Array) -> Array:
    bumps = np.exp(-cdist(x, _centres(22, 6, 5), "sqeuclidean").min(axis=1) / 0.02)
    return np.maximum(bumps, 0.4 * np.exp(-np.sum((x - 0.7) ** 2, axis=1) / 0.3))


def verdict(x: Array) -> Array:
    return (cdist(x, _centres(24, 2, 4)).min(axis=1) < 0.1).astype(float)


def sawtooth(x: Array) -> Array:
    teeth = (3 * x[:, 0] + 2 * x[:, 1]) % 1 + (2 * x[:, 2] - x[:, 3]) % 1
    return teeth + 0.5 * np.floor(3 * x[:, 4]) * x[:, 5]


def resonance(x: Array) -> Array:
    """The gain of a damped oscillator under two tones. The solver crashes at low damping and high drive."""
    natural, damping = 2 + 4 * x[:, :1], 0.02 + 0.3 * x[:, 1:2]
    ratio = (1 + 9 * x[:, 2:4]) / natural
    gain = np.sum(x[:, 4:6] / np.hypot(1 - ratio**2, 2 * damping * ratio), axis=1) * (1 + 0.2 * x[:, 6])
    return np.where((x[:, 1] < 0.1) & (x[:, 4] > 0.8), np.nan, gain)


def rings(z: Array) -> Array:
    radius = np.hypot(z[:, 0], z[:, 1])
    return -np.hypot(radius - 2, z[:, 2] - np.sin(3 * np.arctan2(z[:, 1], z[:, 0])))


def archipelago(x: Array) -> Array:
    widths = np.random.default_rng(5).uniform(0.6, 1.6, (4, 9))
    squares = [np.sum(((x - c) * w) ** 2, axis=1) for c, w in zip(_centres(6, 4, 9), widths, strict=True)]
    decoy = 0.74 - 0.25 * np.sum((x - 0.6) ** 2, axis=1)
    return np.maximum(1 / (1 + 2 * np.min(squares, axis=0)) + 0.1, decoy - 0.05)


def cruise(x: Array) -> Array:
    """Minus the least gap of a follower with lag, limits and an emergency brake, behind 12 accelerations."""
    gap, lead = 15 + 10 * x[:, 0], 12 + 10 * x[:, 1]
    speed, accel, least = lead, np.zeros(len(x)), gap
    for push in np.repeat(7 * x[:, 2:].T - 4.5, 5, axis=0):
        wanted = np.clip(0.25 * (gap - 4 - speed) + 0.5 * (lead - speed), -2.5, 2)
        accel = accel + 0.4 * (np.where(gap < 1.2 * (speed - lead), -5, wanted) - accel)
        speed, lead = np.maximum(speed + 0.2 * accel, 0), np.maximum(lead + 0.2 * push, 0)
        gap = gap + 0.2 * (lead - speed)
        least = np.minimum(least, gap)
    return -least


def faults(x: Array) -> Array:
    """Three conjunctions, each of a few of the 30 inputs; one has a step."""
    first = np.minimum.reduce([x[:, 0], 1 - x[:, 7], x[:, 19]])
    second = np.minimum.reduce([x[:, 3], x[:, 11], 1 - 2 * np.abs(x[:, 25] - 0.4)])
    third = np.minimum(1 - x[:, 14], x[:, 22]) - 0.4 * (x[:, 5] > 0.08)
    return np.maximum.reduce([first, second, third])


def gates(x: Array) -> Array:
    """Two mirrored bowls, each cut by a stripe pattern of jumps."""
    bowl = np.minimum(*(np.sum((x[:, :6] - centre) ** 2, axis=1) for centre in (0.25, 0.8)))
    return -bowl + 0.15 * (np.sin(12 * x[:, 6] + 5 * x[:, 7]) > 0) + 0.02 * x[:, 8:].sum(axis=1)


SYNTHETIC = {
    "himmelblau": Synthetic(himmelblau, 2, "four small regions"),
    "verdict": Synthetic(verdict, 4, "two balls, and a cost of only 0 or 1"),
    "reefs": Synthetic(reefs, 5, "six narrow peaks that a decoy hides from afar"),
    "noisy": Synthetic(noisy, 5, "three regions, noisy cost", noise=0.05),
    "islands": Synthetic(islands, 6, "five islands beside a decoy hill"),
    "sawtooth": Synthetic(sawtooth, 7, "eight thin slabs, each at the edge of two cliffs"),
    "cones": Synthetic(cones, 8, "four cones around a decoy cone"),
    "plateaus": Synthetic(plateaus, 8, "stepped cost, flat in most of the box"),
    "jumps": Synthetic(jumps, 10, "three gears, cost with jumps"),
    "needles": Synthetic(needles, 12, "three cones in 4 inputs, a decoy slope in 8"),
    "pendulum": Synthetic(pendulum, 16, "closed loop with saturation"),
    "ridges": Synthetic(ridges, 50, "two oblique regions, normal prior", normal=True),
    "rings": Synthetic(rings, 3, "a thin wavy ring, normal prior", normal=True, held_out=True),
    "resonance": Synthetic(resonance, 7, "two thin ridges, heavy tail, crashes", held_out=True),
    "archipelago": Synthetic(archipelago, 9, "four skewed islands in a decoy hill", held_out=True),
    "cruise": Synthetic(cruise, 14, "closed loop with switching, noisy cost", noise=0.1, held_out=True),
    "gates": Synthetic(gates, 20, "two bowls cut by stripes of jumps", held_out=True),
    "faults": Synthetic(faults, 30, "three conjunctions of few inputs", held_out=True),
}
