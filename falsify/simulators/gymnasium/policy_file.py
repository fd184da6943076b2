"""A trained policy in a file, with the normalisation of its observations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from falsify.core.errors import InputError
from falsify.execution.bundle import Relocate
from falsify.simulators.gymnasium.normalisation import read_normalisation
from falsify.simulators.gymnasium.settings import GymnasiumConfig

Act = Callable[[Any], Any]
_NEARBY = ("*[Nn]orm*.pkl", "*/vecnormalize.pkl")


@dataclass(frozen=True)
class PolicyFile:
    path: Path
    statistics: Path | None
    stated: bool
    """Whether the user has named its normalisation, or said that it has none."""
    deterministic: bool
    files: tuple[Path, ...]
    """All that loading it reads."""
    nearby: Path | None
    """A file that may be its normalisation, though it is not where one is taken from."""

    @classmethod
    def of(cls, config: GymnasiumConfig) -> Self:
        path, statistics = Path(config.policy), config.statistics
        for key, file in (("policy", path), ("normalisation", statistics)):
            if file and not file.is_file():
                raise InputError(f"system.{key}: there is no file {file}.")
        files = (path, *config.files_beside("policy"))
        nearby = min((x for pattern in _NEARBY for x in path.parent.glob(pattern)), default=None)
        return cls(path, statistics, config.normalisation is not None, config.deterministic, files, nearby)

    def relocated(self, relocate: Relocate) -> Self:
        statistics = Path(relocate(str(self.statistics))) if self.statistics else None
        return replace(self, path=Path(relocate(str(self.path))), statistics=statistics)

    def load(self, env: Any) -> Callable[[], Act]:
        """What begins an episode: it gives the policy with an empty memory."""
        from falsify.simulators.gymnasium.onnx_policy import OnnxPolicy  # Gymnasium is an extra.
        from falsify.simulators.gymnasium.sb3_policy import Sb3Policy

        for key in ("observation_space", "action_space"):
            if getattr(env, key, None) is None:
                raise InputError(f"A policy from a file needs the environment's {key}, and it has none.")
        kind = Sb3Policy if self.path.suffix.lower() == ".zip" else OnnxPolicy
        policy = kind(self.path, env, self.deterministic)
        if policy.was_normalised and not (self.statistics or self.stated):
            raise InputError(
                f"{self.path} was trained with VecNormalize, and there is no vecnormalize.pkl beside it. Give "
                "system.normalisation=FILE, or system.normalisation=false if only rewards were normalised."
            )
        if policy.was_normalised is None and self.nearby and not (self.statistics or self.stated):
            raise InputError(
                f"{self.path} does not say whether it needs {self.nearby}. Give that file as "
                "system.normalisation=FILE, or system.normalisation=false if the policy takes raw observations."
            )
        if policy.was_normalised is False and self.statistics and not self.stated:
            raise InputError(
                f"{self.path} was trained without VecNormalize, but {self.statistics.name} lies beside it. Give "
                "system.normalisation=false, or name that file to apply it."
            )
        if not self.statistics or not (
            normalise := read_normalisation(self.statistics, env.observation_space)
        ):
            return policy.begin

        def begin() -> Act:
            act = policy.begin()
            return lambda observation: act(normalise(observation))

        return begin
