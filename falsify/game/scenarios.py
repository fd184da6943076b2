"""A scenario of `system=game`: the start, then for each step the place of each disturbance in its set.

A place is a share from 0 to 1 of the range that is open at the current state. So a scenario is admissible against
any controller, even if the set depends on a state that the controller moves.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from falsify.core.arrays import Array
from falsify.core.prior import Prior
from falsify.core.space import Space
from falsify.ev.factors import EDGE, Coordinates, constant, signal
from falsify.game.settings import OwnGameConfig, PiecewiseConfig


@dataclass(frozen=True)
class Scenarios(Space):
    config: OwnGameConfig
    points: int
    """The control points of a searched disturbance."""
    quality: Mapping[str, float]
    """The held-out figures of a learned set."""

    def split(self, rows: Array) -> tuple[Array, Array]:
        """The starts (n, states) and the signals (n, steps or control points, disturbances)."""
        starts, signals = np.hsplit(rows, [len(self.config.states)])
        inputs = len(self.config.disturbance)
        return starts, signals.reshape(len(rows), signals.shape[1] // inputs, inputs)

    def table(self, ev: Array) -> Mapping[str, Array]:
        starts, signals = self.split(ev)
        names = [*self.config.states, *(f"{name}_mean_share" for name in self.config.disturbance)]
        return dict(zip(names, [*starts.T, *signals.mean(axis=1).T], strict=True))

    def unit(self, ev: Array) -> Array:
        """The columns of `table`. Among a hundred steps, the start would count for nothing."""
        return np.column_stack(list(self.table(super().unit(ev)).values()))


class Piecewise(Prior):
    """A latent point may have any number of control points: a search moves few, and a test has one for each step."""

    def __init__(self, space: Scenarios) -> None:
        self.space, self.quality = space, space.quality
        self.dim = len(space.config.states) + space.points * len(space.config.disturbance)

    def decode(self, latent: Array) -> Array:
        space, steps = self.space, self.space.config.steps
        starts, points = space.split(ndtr(latent))
        signals = points[:, np.arange(steps) * points.shape[1] // steps]
        return space.low + (space.high - space.low) * np.hstack([starts, *signals.swapaxes(0, 1)])

    def coordinates(self, dim: int) -> Coordinates:
        space, config = self.space, self.space.config
        starts = [constant(name, k, space.low[k], space.high[k]) for k, name in enumerate(config.states)]
        columns = space.split(np.arange(dim)[None])[1][0]
        times = config.dt * np.ceil(np.arange(len(columns) + 1) * config.steps / len(columns))
        shares = [
            signal(f"{name}_share", own, 0.0, 1.0, times[:-1], times[1:])
            for name, own in zip(config.disturbance, columns.T, strict=True)
        ]
        return Coordinates.of_uniform(self, [*starts, *shares])

    def encode(self, ev: Array) -> Array:
        return ndtri((ev - self.space.low) / (self.space.high - self.space.low)).clip(-EDGE, EDGE)


def build(config: PiecewiseConfig, space: Scenarios) -> Piecewise:
    return Piecewise(space)
