"""The settings of `system=fmu`."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat

from falsify.core.section import REQUIRED, AbsolutePath, setting
from falsify.requirements.settings import Requirements
from falsify.simulators.settings import REQUIREMENTS_HELP, BlackBoxConfig

SolverName = Literal["cvode", "rk4", "euler"]


class FmuConfig(BlackBoxConfig):
    """A Functional Mock-up Unit, as Simulink and Modelica tools export."""

    factory = "falsify.simulators.fmu.system:build"

    name: str = "fmu"
    path: AbsolutePath = setting(REQUIRED, "The .fmu file.")
    requirements: Requirements = setting(REQUIRED, REQUIREMENTS_HELP)
    kwargs: dict[str, Any] | None = setting(None, "Fixed values of its variables, with lists for arrays.")
    duration: PositiveFloat | None = setting(None, "In seconds. The default is ev.duration, or the model's.")
    step: PositiveFloat | None = setting(
        None, "Between samples and exchanges [s]. The default is the model's."
    )
    interface: Literal["auto", "co_simulation", "model_exchange"] = setting(
        "auto", "With auto it is co-simulation, unless the FMU, the solver or the step rules that out."
    )
    solver: SolverName | None = setting(None, "For model exchange. The default is cvode.")
    tolerance: Annotated[float, Field(ge=1e-13, lt=1)] | None = setting(
        None, "Relative, for cvode or the FMU's own solver. The default is the model's."
    )


OPTIONS = {"system": [FmuConfig]}
