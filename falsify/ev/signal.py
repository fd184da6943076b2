"""`ev=signal`: inputs that change over time, given by control points."""

from collections.abc import Mapping

from pydantic import PositiveFloat, PositiveInt

from falsify.core.errors import InputError
from falsify.core.section import Choice
from falsify.ev.inputs import Input
from falsify.ev.variable import Interpolation, SignalVariable


class Config(Choice):
    signals: dict[str, SignalVariable] | None
    duration: PositiveFloat | None
    points: PositiveInt
    interpolation: Interpolation


def build(config: Config, signals: Mapping[str, SignalVariable]) -> list[Input]:
    inputs = []
    for name, variable in signals.items():
        points = variable.points or config.points
        interpolation = variable.interpolation or ("hold" if variable.discrete else config.interpolation)
        if interpolation != "hold" and variable.discrete:
            raise InputError(
                f"ev.signals.{name} takes separate values only, so its interpolation must be hold."
            )
        inputs.append(Input(name, variable, points, interpolation if points > 1 else "hold"))
    return inputs
