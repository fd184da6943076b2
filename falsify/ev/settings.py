"""The settings of each kind of environment variable (EV). The system reads them, so they build nothing."""

from pydantic import PositiveFloat, PositiveInt

from falsify.core.section import Choice, setting
from falsify.ev.variable import Interpolation, SignalVariable, Timing


class ConstantConfig(Choice):
    """The inputs of your own system, each fixed for a whole scenario."""

    name: str = "constant"


class SignalConfig(Choice):
    """Inputs that change over time, given by control points."""

    name: str = "signal"
    signals: dict[str, SignalVariable] | None = setting(
        None, "By name, in any form of system.inputs. Each may set its own points, interpolation and timing."
    )
    duration: PositiveFloat | None = setting(None, "The time that the control points span.")
    points: PositiveInt = setting(10, "The control points of each signal.")
    interpolation: Interpolation = setting(
        "hold", "hold, linear, or pchip, which is smooth without overshoot."
    )
    timing: Timing = setting("even", "With free, the search also chooses the times of the control points.")


class StaticConfig(Choice):
    """Circular obstacles."""

    name: str = "static"
    count: int = setting(2, "How many there are. A race may have none.", ge=0, le=200)
    radius: PositiveFloat | None = setting(None, "Of each [m]. By default it suits the track.")


class SequenceConfig(Choice):
    """A reference path for `system=lqr`, or an opponent's motion for `system=mppi`."""

    name: str = "sequence"
    points: int = setting(100, "Of the path.", ge=10, le=10_000)
    speed: PositiveFloat | None = setting(
        None,
        "At the start of a path (by default 5), or an opponent's usual top speed (half the car's) [m/s].",
    )
    radius: PositiveFloat | None = setting(None, "Of an opponent [m]. The default is 0.6 vehicle lengths.")


OPTIONS = {"ev": [ConstantConfig, SignalConfig, StaticConfig, SequenceConfig]}
