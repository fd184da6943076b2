"""The settings of the user's own controller for a built-in system."""

import math
from typing import ClassVar, Literal

from pydantic import PositiveFloat

from falsify.core.section import Choice, Plugin, setting


class LidarConfig(Choice):
    """Of a controller that may ask for a range scan."""

    WIDEST: ClassVar[float] = math.tau
    tuned_only_by_name = ("field_of_view", "range")

    beams: int = setting(0, "Of a lidar scan, for system=mppi. With 0 there is none.", ge=0, le=4096)
    field_of_view: float = setting(4.7, "Of the scan [rad].", gt=0, le=WIDEST)
    range: PositiveFloat | None = setting(None, "Of the scan [m]. The default is 5 track widths.")


class CustomControllerConfig(Plugin, LidarConfig):
    """Your own controller. `controller=my.py:Mine` chooses it and sets `source`."""

    factory = "falsify.closed_loop.custom:build"

    backend: Literal["python", "jax"] = setting("python", "With jax it is compiled, and gives gradients.")
    timeout: PositiveFloat | None = setting(None, "For one scenario [s].")
    isolate: bool = setting(True, "With false it runs in falsify's own process, where a debugger works.")

    @property
    def label(self) -> str:
        return self.name


OPTIONS = {"controller": [CustomControllerConfig]}
