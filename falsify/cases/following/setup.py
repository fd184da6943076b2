"""What the system tells a controller when it is built."""

from typing import ClassVar

from falsify.core.controller import pytree


@pytree
class Following:
    """For `system=acc`. The action is one number: an acceleration [m/s^2], which acts after `delay`."""

    dt: float
    accel: tuple[float, float]
    delay: float

    action_shape: ClassVar[tuple[int, ...]] = ()
    inputs: ClassVar[tuple[str, ...]] = ("gap", "ego_speed", "lead_speed")
    """A plain function of these may stand in for a class."""
