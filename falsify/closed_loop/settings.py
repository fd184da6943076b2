"""The settings of the user's own controller for a built-in system."""

import math
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, PositiveFloat

from falsify.core.section import REQUIRED, AbsolutePath, Choice, Command, Plugin, setting


def _both(parts: tuple[str, str]) -> tuple[str, str]:
    if parts[0] == parts[1]:
        raise ValueError("write [speed,steer] or [steer,speed]")
    return parts


_Part = Literal["speed", "steer"]
FIRST_ANSWER = 6
"""So many times `step_timeout`, since a controller may have to start up or compile before it."""


class LidarConfig(Choice):
    """Of a controller that may ask for a range scan."""

    WIDEST: ClassVar[float] = math.tau
    tuned_only_by_name: ClassVar[tuple[str, ...]] = ("field_of_view", "range")

    beams: int | None = setting(
        None,
        "Of a lidar scan, for system=mppi. The default is 1080 for a program or a racer for the gym, else 0.",
        ge=0,
        le=4096,
    )
    field_of_view: float = setting(4.7, "Of the scan [rad].", gt=0, le=WIDEST)
    range: PositiveFloat | None = setting(
        None,
        "Of the scan [m]. The default is 5 track widths, and at least 30 for a program or a racer for the gym.",
    )


class CustomControllerConfig(Plugin, LidarConfig):
    """Your own controller. `controller=my.py:Mine` chooses it and sets `source`."""

    factory = "falsify.closed_loop.custom:build"
    FOR_THE_GYM: ClassVar = ("method", "returns", "param_files", "calls", "aliases", "step_timeout")
    GYM_METHODS: ClassVar = ("process_observation", "process_lidar", "plan")
    tuned_only_by_name = (*LidarConfig.tuned_only_by_name, "step_timeout")
    former_defaults = {"beams": 0}

    backend: Literal["python", "jax"] = setting("python", "With jax it is compiled, and gives gradients.")
    timeout: PositiveFloat | None = setting(None, "For one scenario [s].")
    step_timeout: PositiveFloat = setting(
        10.0, "For one answer of a racer for the gym [s]. Its first may take six times as long.", le=1e6
    )
    isolate: bool = setting(True, "With false it runs in falsify's own process, where a debugger works.")
    method: str | None = setting(
        None,
        "The one that drives. Any but `step` is a racer for the F1Tenth gym. The default is the first of "
        "step, process_observation, process_lidar and plan that the class has.",
    )
    returns: Annotated[tuple[_Part, _Part], AfterValidator(_both)] | None = setting(
        None,
        "What a racer's method returns: [speed,steer] or [steer,speed]. The process_ methods default to the first.",
    )
    param_files: dict[str, AbsolutePath] = setting({}, "A racer's params that are read from YAML files.")
    calls: dict[str, Any] = setting({}, "Methods to call on a new racer, each with its arguments.")
    aliases: dict[str, str] = setting({}, "A racer's own names for observations, as in {lidar:scan}.")

    @property
    def label(self) -> str:
        return self.name


class ProgramControllerConfig(LidarConfig):
    """A controller in any language, which answers each observation with a line of JSON."""

    factory = "falsify.closed_loop.program:build"
    isolate: ClassVar[bool] = True
    timeout: ClassVar[None] = None
    tuned_only_by_name = (*LidarConfig.tuned_only_by_name, "step_timeout")

    name: str = "program"
    command: Command = setting(REQUIRED, "The program and its arguments. No shell reads them.")
    folder: AbsolutePath = setting(".", "Where it runs.")
    params: dict[str, Any] = setting({}, "Passed to it at the start of each scenario.")
    step_timeout: PositiveFloat = setting(10.0, "For one answer [s]. Its first may take six times as long.")


OPTIONS = {"controller": [CustomControllerConfig, ProgramControllerConfig]}
