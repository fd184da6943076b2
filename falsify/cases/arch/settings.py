"""The settings of `system=chasing_cars`, with the contest's requirements."""

from typing import Annotated, Any

from pydantic import BeforeValidator, PositiveFloat

from falsify.core.section import SystemChoice, setting
from falsify.requirements.settings import Requirements

REQUIREMENTS = {
    "CC1": "always[0,100] d54 <= 40",
    "CC2": "always[0,70] eventually[0,30] d54 >= 15",
    "CC3": "always[0,80] (always[0,20] d21 <= 20 or eventually[0,20] d54 >= 40)",
    "CC4": "always[0,65] eventually[0,30] always[0,5] d54 >= 8",
    "CC5": "always[0,72] eventually[0,8] (always[0,5] d21 >= 9 -> always[5,20] d54 >= 9)",
    "CCx": "always[0,50] (d21 > 7.5 and d32 > 7.5 and d43 > 7.5 and d54 > 7.5)",
}


def _look_up(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) and name.isalnum() for name in names):
        return value
    known = {name.lower(): name for name in REQUIREMENTS}
    if any(name.lower() not in known for name in names):
        raise ValueError(f"choose from {', '.join(REQUIREMENTS)}, or write a formula")
    return {known[name.lower()]: REQUIREMENTS[known[name.lower()]] for name in names}


class ChasingCarsConfig(SystemChoice):
    """The Chasing Cars benchmark of ARCH-COMP."""

    factory = "falsify.cases.arch.system:build"
    priors = {"signal": ("declared", "uniform")}
    run_defaults = {
        "analysis": {"budget": 200},
        "ev": {"signals": {"throttle": [0, 1], "brake": [0, 1]}, "duration": 100.0, "points": 20},
    }

    name: str = "chasing_cars"
    requirements: Annotated[Requirements, BeforeValidator(_look_up)] = setting(
        list(REQUIREMENTS), "Any of these, or formulas over y1 to y5 and d21 to d54."
    )
    step: float = setting(0.01, "Between samples [s]. Over 0.02 would invent failures of CC5.", gt=0, le=0.02)
    threshold: float = setting(0.0, "A scenario fails when minus its robustness is above this.")
    smoothing: PositiveFloat = setting(0.05, "Of the robustness that gives gradients [m].")


OPTIONS = {"system": [ChasingCarsConfig]}
