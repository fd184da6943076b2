"""The settings of `system=gymnasium`."""

from typing import Annotated, Any

from pydantic import PositiveFloat

from falsify.core.reference import Reference, reference_if
from falsify.core.section import REQUIRED, setting
from falsify.requirements.settings import Requirements
from falsify.simulators.settings import REQUIREMENTS_HELP, BlackBoxConfig


class GymnasiumConfig(BlackBoxConfig):
    """A policy in a Gymnasium environment."""

    factory = "falsify.simulators.gymnasium.system:build"
    tuned_only_by_name = ("inputs", "kwargs")

    name: str = "gymnasium"
    env: Annotated[str, reference_if(lambda text: ".py:" in text)] = setting(
        REQUIRED, "An id such as CartPole-v1, PACKAGE:ID, or a FILE.py:FUNCTION that makes the environment."
    )
    kwargs: dict[str, Any] | None = setting(None, "For making the environment.")
    policy: Reference = setting(REQUIRED, "FILE.py:NAME, from an observation to an action.")
    setup: Reference | None = setting(None, "FILE.py:FUNCTION, called on the environment after its reset.")
    signals: Reference | None = setting(None, "FILE.py:FUNCTION, from the environment to more signals.")
    requirements: Requirements = setting(REQUIRED, REQUIREMENTS_HELP)
    dt: PositiveFloat | None = setting(None, "The time of one step [s]. The default is the environment's.")
    steps: int | None = setting(
        None, "The length of an episode that does not end sooner.", ge=1, le=10_000_000
    )


OPTIONS = {"system": [GymnasiumConfig]}
