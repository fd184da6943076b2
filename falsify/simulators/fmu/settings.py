"""The settings of `system=fmu`."""

from pydantic import PositiveFloat

from falsify.core.section import REQUIRED, AbsolutePath, setting
from falsify.requirements.settings import Requirements
from falsify.simulators.settings import REQUIREMENTS_HELP, BlackBoxConfig


class FmuConfig(BlackBoxConfig):
    """A Functional Mock-up Unit, as Simulink and Modelica tools export."""

    factory = "falsify.simulators.fmu.system:build"

    name: str = "fmu"
    path: AbsolutePath = setting(REQUIRED, "The .fmu file.")
    requirements: Requirements = setting(REQUIRED, REQUIREMENTS_HELP)
    duration: PositiveFloat | None = setting(None, "In seconds. The default is ev.duration, or the model's.")
    step: PositiveFloat | None = setting(
        None, "Between samples and exchanges [s]. The default is the model's."
    )


OPTIONS = {"system": [FmuConfig]}
