"""The disturbance set Omega(x): the accelerations open to the lead car, by its own speed.

It does not depend on the ego's state, so a profile admissible against one controller is so against all.
"""

from typing import Any, Self

import numpy as np

from falsify.cases.following.settings import MOST_SPEED
from falsify.core.arrays import Array
from falsify.core.controller import pytree

SPEEDS = np.arange(MOST_SPEED + 1)
"""The nodes [m/s]. They are 1 m/s apart, so a speed is its own place in a table."""


@pytree
class LeadSet:
    """Bounds [m/s^2] at `SPEEDS`, linear in between. They hold NumPy arrays, or JAX's in compiled code."""

    low: Array
    high: Array

    @classmethod
    def constant(cls, low: float, high: float) -> Self:
        return cls(np.full(len(SPEEDS), float(low)), np.full(len(SPEEDS), float(high)))

    def __or__(self, other: "LeadSet") -> "LeadSet":
        return LeadSet(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def accel(self, speed: Any, share: Any) -> Any:
        """From the hardest braking at a share of 0 to the most acceleration at 1."""
        node, beyond = _place(speed)
        low, high = (
            table[node] + beyond * (table[node + 1] - table[node]) for table in (self.low, self.high)
        )
        return low + share * (high - low)

    def slope(self, speed: Array, share: Array) -> Array:
        """Of `accel` with respect to the speed."""
        node = _place(speed)[0]
        return (1 - share) * np.diff(self.low)[node] + share * np.diff(self.high)[node]

    def contains(self, speed: Array, accel: Array) -> Array:
        return (self.accel(speed, 0) - 1e-9 <= accel) & (accel <= self.accel(speed, 1) + 1e-9)


def _place(speed: Any) -> tuple[Any, Any]:
    speed = speed.clip(0, SPEEDS[-1])
    node = speed.astype(int).clip(0, len(SPEEDS) - 2)
    return node, speed - node
