"""What the system tells a controller when it is built."""

from typing import NamedTuple

from falsify.core.arrays import Array


class Planning(NamedTuple):
    """For `system=sqp`. The action is a speed [m/s] and a turn rate [rad/s], each within `limit`."""

    dt: float
    limit: float
    reference: Array
    obstacle_radius: float
