"""The settings of `falsify init`."""

from typing import Self

from pydantic import model_validator

from falsify.core.section import AbsolutePath, Section, setting
from falsify.simulators.gymnasium.settings import (
    ENV_HELP,
    NORMALISATION_HELP,
    POLICY_HELP,
    STEPS_HELP,
    Env,
    Normalisation,
    Policy,
)


class InitOptions(Section):
    out: AbsolutePath | None = setting(None, "The project's folder. The default is the working folder.")
    env: Env | None = setting(None, f"For a project that tests a policy in Gymnasium. {ENV_HELP}")
    policy: Policy | None = setting(None, POLICY_HELP)
    normalisation: Normalisation = setting(None, NORMALISATION_HELP)
    steps: int | None = setting(None, STEPS_HELP, ge=1, le=10_000_000)

    @model_validator(mode="after")
    def _has_both(self) -> Self:
        if (self.env or self.policy or self.normalisation or self.steps) and not (self.env and self.policy):
            raise ValueError("give both env= and policy=, as in falsify init env=Hopper-v5 policy=hopper.zip")
        return self
