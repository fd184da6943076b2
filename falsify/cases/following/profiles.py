"""A car-following scenario: where it starts, and what the lead car does."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from falsify.core.arrays import Array
from falsify.core.space import Space

START = ("gap", "ego_speed", "lead_speed")
"""The first three numbers of an EV, in m and m/s. The lead's acceleration in each step follows."""


def lead_speeds(ev: Array, dt: float) -> Array:
    """The lead's speed (n, T + 1) at the times 0, dt, ..., T dt. It is linear in between."""
    return np.maximum(np.cumsum(np.column_stack([ev[:, 2], dt * ev[:, 3:]]), axis=1), 0)


@dataclass(frozen=True)
class LeadProfiles(Space):
    dt: float
    basis: Array
    """(points, T): the weight of each of a profile's control points in each step."""

    def table(self, ev: Array) -> Mapping[str, Array]:
        speeds = lead_speeds(ev, self.dt)
        steps = [sixths * (speeds.shape[1] - 1) // 6 for sixths in (1, 2, 4)]
        later = {f"lead_speed_at_{step * self.dt:.4g}s": speeds[:, step] for step in steps}
        return dict(zip(START, ev[:, :3].T, strict=True)) | later

    def unit(self, ev: Array) -> Array:
        """The columns of `table`. Among a hundred accelerations, the start would count for nothing."""
        box = [0, 1, 2, 2, 2, 2]
        return (np.column_stack(list(self.table(ev).values())) - self.low[box]) / (self.high - self.low)[box]
