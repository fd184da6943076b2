"""The settings of each way into a user's own system."""

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Discriminator, Field, PositiveFloat, PositiveInt, Tag

from falsify.core.reference import Reference, reference_if
from falsify.core.section import REQUIRED, AbsolutePath, Command, Plugin, SystemChoice, setting
from falsify.ev.variable import Variable
from falsify.requirements.settings import Requirements

is_reference = re.compile(r"[^<>=]+\.py:\w+|[\w.]+:\w+").fullmatch
"""Tells a constraint that names a function from a formula."""
Polygon = list[tuple[float, float]]

_Constraints = Annotated[
    list[Annotated[str, reference_if(is_reference)]] | None,
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
_Region = Annotated[
    Annotated[Reference, Tag("function")]
    | Annotated[Polygon, Field(min_length=3, max_length=10_000), Tag("polygon")],
    Discriminator(lambda value: "function" if isinstance(value, str) else "polygon"),
]
REQUIREMENTS_HELP = "A formula, a list of them, or a mapping from names to formulas."


class BlackBoxConfig(SystemChoice):
    priors = {"constant": ("declared", "uniform", "normal", "npo"), "signal": ("declared", "uniform")}
    tuned_only_by_name: ClassVar[tuple[str, ...]] = ("inputs",)

    inputs: dict[str, Variable] | None = setting(None, "By name: a range, choices or a distribution.")
    low: list[float] | None = setting(None, "The lower corner of a box of inputs that are one vector.")
    high: list[float] | None = setting(None, "Its upper corner.")
    constraints: _Constraints = setting(None, "Formulas over the inputs, or FILE.py:FUNCTION.")
    region: _Region | None = setting(None, "A polygon or FILE.py:FUNCTION. Each pair of inputs lies in it.")
    threshold: float = setting(0.0, "A scenario fails when its cost, or minus its robustness, is above this.")
    timeout: PositiveFloat | None = setting(None, "For one simulation, or one vectorised call [s].")
    isolate: bool = setting(True, "With false it runs in falsify's own process, where a debugger works.")


class PythonConfig(BlackBoxConfig):
    factory = "falsify.simulators.python:build"

    vectorized: bool = setting(False, "Whether the function takes many scenarios, along the first axis.")
    backend: Literal["python", "numpy", "jax"] = setting(
        "python", "With jax it is compiled, and gives gradients."
    )
    batch: PositiveInt | None = setting(None, "The most scenarios in one vectorised or compiled call.")
    kwargs: dict[str, Any] | None = setting(None, "More keyword arguments for the function, such as gains.")


class FunctionConfig(PythonConfig):
    """A Python function that returns a cost."""

    name: str = "function"
    cost: Reference = setting(REQUIRED, "FILE.py:FUNCTION, from the inputs to a number.")


class SimulatorConfig(PythonConfig):
    """A Python function that returns signals, which requirements judge."""

    name: str = "simulator"
    simulate: Reference = setting(
        REQUIRED, "FILE.py:FUNCTION, from the inputs to `time` and signals by name."
    )
    requirements: Requirements = setting(REQUIRED, REQUIREMENTS_HELP)
    step: PositiveFloat | None = setting(
        None, "Passed as `step`. The analysis confirms failures at half of it."
    )
    smoothing: PositiveFloat = setting(0.05, "Of the robustness that gives gradients, in its units.")


class ProgramConfig(BlackBoxConfig):
    """A program that reads a scenario and prints a result, both as JSON."""

    factory = "falsify.simulators.program:build"

    name: str = "program"
    command: Command = setting(REQUIRED, "The program and its arguments. No shell reads them.")
    folder: AbsolutePath = setting(".", "Where it runs.")
    requirements: Requirements | None = setting(None, "For a program that prints signals rather than a cost.")
    kwargs: dict[str, Any] | None = setting(None, "Sent to it with each scenario, such as gains.")


class ExternalConfig(BlackBoxConfig):
    """No simulator: you run each scenario yourself, and tell a study its result."""

    factory = "falsify.simulators.external:refuse"

    name: str = "external"
    requirements: Requirements | None = setting(None, "For results that are signals rather than a cost.")


class CustomSystemConfig(Plugin, SystemChoice):
    """Your own subclass of `falsify.System`. `system=my.py:Mine` chooses it and sets `source`."""

    factory = "falsify.simulators.custom:build"
    priors = {"constant": ("declared", "uniform")}

    threshold: float | None = setting(None, "A cost above this is a failure. The default is the class's own.")


OPTIONS = {"system": [FunctionConfig, SimulatorConfig, ProgramConfig, ExternalConfig, CustomSystemConfig]}
