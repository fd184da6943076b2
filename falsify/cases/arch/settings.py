"""The settings of `system=chasing_cars` and `system=transmission`, with the contest's requirements."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, PositiveFloat

from falsify.cases.arch.transmission_tables import TICK
from falsify.core.section import SystemChoice, setting
from falsify.requirements.settings import Requirements

CHASING_CARS = {
    "CC1": "always[0,100] d54 <= 40",
    "CC2": "always[0,70] eventually[0,30] d54 >= 15",
    "CC3": "always[0,80] (always[0,20] d21 <= 20 or eventually[0,20] d54 >= 40)",
    "CC4": "always[0,65] eventually[0,30] always[0,5] d54 >= 8",
    "CC5": "always[0,72] eventually[0,8] (always[0,5] d21 >= 9 -> always[5,20] d54 >= 9)",
    "CCx": "always[0,50] (d21 > 7.5 and d32 > 7.5 and d43 > 7.5 and d54 > 7.5)",
}
_GEAR_IS_HELD = {
    f"AT5{gear}": f"always[0,30] ((gear != {gear} and eventually[0.001,0.1] gear == {gear}) "
    f"-> eventually[0.001,0.1] always[0,2.5] gear == {gear})"
    for gear in range(1, 5)
}
_SLOW_AT_LOW_RPM = {
    "AT6a": "(always[0,30] rpm < 3000) -> always[0,4] speed < 35",
    "AT6b": "(always[0,30] rpm < 3000) -> always[0,8] speed < 50",
    "AT6c": "(always[0,30] rpm < 3000) -> always[0,20] speed < 65",
}
TRANSMISSION = {
    "AT1": "always[0,20] speed < 120",
    "AT2": "always[0,10] rpm < 4750",
    **_GEAR_IS_HELD,
    **_SLOW_AT_LOW_RPM,
    "AT6abc": " and ".join(f"({formula})" for formula in _SLOW_AT_LOW_RPM.values()),
}


def _look_up(formulas: Mapping[str, str], value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) and name.isalnum() for name in names):
        return value
    known = {name.lower(): name for name in formulas}
    if any(name.lower() not in known for name in names):
        raise ValueError(f"choose from {', '.join(formulas)}, or write a formula")
    return {known[name.lower()]: formulas[known[name.lower()]] for name in names}


def _divides_tick(step: float) -> float:
    if not math.isclose(math.remainder(TICK, step), 0, abs_tol=1e-9 * step):
        raise ValueError(f"must divide the shift logic's {TICK} s, as 0.01 and 0.005 do")
    return step


class ChasingCarsConfig(SystemChoice):
    """The Chasing Cars benchmark of ARCH-COMP."""

    factory = "falsify.cases.arch.system:build"
    priors = {"signal": ("declared", "uniform")}
    run_defaults = {
        "analysis": {"budget": 200},
        "ev": {"signals": {"throttle": [0, 1], "brake": [0, 1]}, "duration": 100.0, "points": 20},
    }

    name: str = "chasing_cars"
    requirements: Annotated[Requirements, BeforeValidator(partial(_look_up, CHASING_CARS))] = setting(
        list(CHASING_CARS), "Any of these, or formulas over y1 to y5 and d21 to d54."
    )
    step: float = setting(0.01, "Between samples [s]. Over 0.02 would invent failures of CC5.", gt=0, le=0.02)
    threshold: float = setting(0.0, "A scenario fails when minus its robustness is above this.")
    smoothing: PositiveFloat = setting(0.05, "Of the robustness that gives gradients [m].")


class TransmissionConfig(SystemChoice):
    """The automatic transmission benchmark of ARCH-COMP."""

    factory = "falsify.cases.arch.system:build"
    priors = {"signal": ("declared", "uniform")}
    run_defaults = {
        "analysis": {"budget": 200},
        "ev": {"signals": {"throttle": [0, 100], "brake": [0, 325]}, "duration": 50.0, "points": 10},
    }

    name: str = "transmission"
    requirements: Annotated[Requirements, BeforeValidator(partial(_look_up, TRANSMISSION))] = setting(
        list(TRANSMISSION), "Any of these, or formulas over speed, rpm and gear."
    )
    step: Annotated[float, AfterValidator(_divides_tick)] = setting(
        0.01, "Between samples [s]. It must divide 0.04.", gt=0, le=0.02
    )
    threshold: float = setting(0.0, "A scenario fails when minus its robustness is above this.")
    smoothing: PositiveFloat = setting(0.05, "Of the robustness that gives gradients [mph or rpm].")


OPTIONS = {"system": [ChasingCarsConfig, TransmissionConfig]}
