"""The settings of `system=gymnasium`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, PositiveFloat, model_validator

from falsify.core.reference import Reference, reference_if
from falsify.core.section import REQUIRED, AbsolutePath, setting
from falsify.requirements.settings import Requirements
from falsify.simulators.gymnasium.disturbances import KINDS
from falsify.simulators.settings import REQUIREMENTS_HELP, BlackBoxConfig


def _is_policy_file(value: str | Path) -> bool:
    return Path(value).suffix.lower() in (".onnx", ".zip")


def _policy(value: Any) -> Any:
    if not isinstance(value, str | Path) or not (_is_policy_file(value) or ":" in str(value)):
        raise ValueError("give an .onnx file, a Stable-Baselines3 .zip, or your code as FILE.py:NAME")
    return value


def _normalisation(value: Any) -> Any:
    if not (value is None or value is False or isinstance(value, str | Path)):
        raise ValueError("give the file of a saved VecNormalize, or false for none")
    return value


Env = Annotated[str, reference_if(lambda text: ".py:" in text)]
Policy = Annotated[
    str | Path,
    reference_if(lambda value: not _is_policy_file(value)),
    BeforeValidator(_policy),
    AfterValidator(lambda value: Path(value).expanduser().absolute() if _is_policy_file(value) else value),
]
Normalisation = Annotated[Literal[False] | AbsolutePath | None, BeforeValidator(_normalisation)]
ENV_HELP = "An id such as CartPole-v1, PACKAGE:ID, or a FILE.py:FUNCTION that makes the environment."
POLICY_HELP = "An .onnx file, a Stable-Baselines3 .zip, or FILE.py:NAME from an observation to an action."
STEPS_HELP = "The length of an episode that does not end sooner."
NORMALISATION_HELP = "A saved VecNormalize, or false for none. The default is the one beside a .zip."


class GymnasiumConfig(BlackBoxConfig):
    """A policy in a Gymnasium environment."""

    factory = "falsify.simulators.gymnasium.system:build"
    tuned_only_by_name = ("inputs", "kwargs")
    disturbable = KINDS

    name: str = "gymnasium"
    env: Env = setting(REQUIRED, ENV_HELP)
    kwargs: dict[str, Any] | None = setting(None, "For making the environment.")
    policy: Policy = setting(REQUIRED, POLICY_HELP)
    normalisation: Normalisation = setting(None, NORMALISATION_HELP)
    deterministic: bool = setting(True, "With false, a policy from a file draws its actions as in training.")
    setup: Reference | None = setting(None, "FILE.py:FUNCTION, called on the environment after its reset.")
    signals: Reference | None = setting(None, "FILE.py:FUNCTION, from the environment to more signals.")
    requirements: Requirements = setting(REQUIRED, REQUIREMENTS_HELP)
    dt: PositiveFloat | None = setting(None, "The time of one step [s]. The default is the environment's.")
    steps: int | None = setting(None, STEPS_HELP, ge=1, le=10_000_000)

    @model_validator(mode="after")
    def _is_for_a_file(self) -> Self:
        if not isinstance(self.policy, Path) and (self.normalisation or not self.deterministic):
            raise ValueError("normalisation and deterministic are for a policy in an .onnx or a .zip file")
        return self

    @property
    def statistics(self) -> Path | None:
        """The saved VecNormalize. By default it is where SB3's checkpoints, its Zoo or its hub models have it."""
        policy = self.policy
        if self.normalisation is not None or not isinstance(policy, Path) or policy.suffix.lower() != ".zip":
            return self.normalisation or None
        checkpoint = re.sub(r"_(?=\d+_steps$)", "_vecnormalize_", policy.stem)
        names = [f"{checkpoint}.pkl"] * (checkpoint != policy.stem)
        names += [f"{policy.stem}/vecnormalize.pkl", "vecnormalize.pkl", "vec_normalize.pkl"]
        return next((path for name in names if (path := policy.parent / name).is_file()), None)

    def files_beside(self, name: str) -> list[Path]:
        if name != "policy" or not isinstance(self.policy, Path):
            return []
        weights = Path(f"{self.policy}.data")  # where PyTorch's exporter puts them
        return [path for path in (weights, self.statistics) if path and path.is_file()]


OPTIONS = {"system": [GymnasiumConfig]}
