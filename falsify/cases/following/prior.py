"""Car-following scenarios whose lead keeps within a set: what `prior=svdd` and `prior=bounds` share."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr, ndtri

from falsify.cases.following.driving import Driving, Events
from falsify.cases.following.lead_set import LeadSet
from falsify.cases.following.profiles import START, LeadProfiles
from falsify.cases.following.settings import BoundsConfig
from falsify.core.arrays import Array
from falsify.core.prior import Prior
from falsify.ev.factors import EDGE, Coordinates, constant, signal


class LeadPrior(Prior):
    """The start is uniform in its box, and each control point uniform between the bounds at the lead's speed.

    So every latent point is an admissible scenario, and chains meet no walls.
    """

    data: tuple[Driving, Events] | None = None
    """What the set was fitted to, for the report."""

    def __init__(self, space: LeadProfiles, lead_set: LeadSet) -> None:
        self.space, self.lead_set, self.dim = space, lead_set, 3 + len(space.basis)
        self._span = (space.high - space.low)[:3]

    def hardest_braking(self, start: Array) -> Array:
        """The latent points in which, from these states (n, 3), the lead brakes as hard as it may."""
        latent = np.full((len(start), self.dim), -EDGE)
        latent[:, :3] = np.clip(ndtri((start - self.space.low[:3]) / self._span), -EDGE, EDGE)
        return latent

    def coordinates(self, dim: int) -> Coordinates:
        """`lead_accel_share` is 0 for the hardest braking that the set allows, and 1 for the hardest acceleration."""
        space = self.space
        starts = [constant(name, k, space.low[k], space.high[k]) for k, name in enumerate(START)]
        nearest, points = space.basis.argmax(axis=0), np.arange(len(space.basis))
        first, last = (space.dt * np.searchsorted(nearest, points, side) for side in ("left", "right"))
        share = signal("lead_accel_share", len(START) + points, 0.0, 1.0, first, last)
        return Coordinates.of_uniform(self, [*starts, share])

    def decode(self, latent: Array) -> Array:
        return np.column_stack([self._start(latent), *(accel for *_, accel in self._drive(latent))])

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        """The adjoint of `_drive`."""
        speed, share, free, accel = (np.array(part) for part in zip(*self._drive(latent), strict=True))
        dt, inside = self.space.dt, free == accel
        by_speed = np.where(inside, self.lead_set.slope(speed, share), -1 / dt)
        on_accel, on_speed = gradient[:, 3:].T.astype(float), np.zeros(len(latent))
        for step in reversed(range(len(speed))):
            on_accel[step] += dt * on_speed
            on_speed += by_speed[step] * on_accel[step]
        on_share = inside * on_accel * (self.lead_set.accel(speed, 1) - self.lead_set.accel(speed, 0))
        on_start = (gradient[:, :3] + np.outer(on_speed, [0, 0, 1])) * self._span
        density = np.exp(-0.5 * latent**2) / np.sqrt(2 * np.pi)
        return np.column_stack([on_start, np.einsum("tn,pt->np", on_share, self.space.basis)]) * density

    def _start(self, latent: Array) -> Array:
        return self.space.low[:3] + self._span * ndtr(latent[:, :3])

    def _drive(self, latent: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """In each step the speed, the share, and the acceleration before and after the limits on speed."""
        speed, dt, top = self._start(latent)[:, 2], self.space.dt, self.space.high[2]
        for share in np.einsum("np,pt->tn", ndtr(latent[:, 3:]), self.space.basis):
            free = self.lead_set.accel(speed, share)
            accel = np.clip(free, -speed / dt, (top - speed) / dt)
            yield speed, share, free, accel
            speed = np.clip(speed + accel * dt, 0, top)


def bounded(config: BoundsConfig, space: LeadProfiles) -> LeadPrior:
    return LeadPrior(space, LeadSet.constant(*config.accel))
