"""The settings of the samplers."""

from typing import Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from falsify.core.section import Choice, Plugin, setting

MOST_CHAINS = 100_000


class AutoConfig(Choice):
    """Breaks each requirement with the help of models, and then covers its failures. It needs no gradients."""

    factory = "falsify.search.samplers.auto.sampler:Auto"

    name: str = "auto"
    chains: int = setting(1, "The fewest scenarios proposed at once.", ge=1, le=MOST_CHAINS)
    seconds: PositiveFloat | None = setting(
        None,
        "What one simulation takes, which sets how long to think. The default is the system's own figure.",
    )


class RandomConfig(Choice):
    """Independent draws from the prior."""

    factory = "falsify.search.samplers.random:Random"

    name: str = "random"
    chains: PositiveInt | None = setting(None, "Has no effect. It lets a sweep set this for all samplers.")


class ChainConfig(Choice):
    chains: int = setting(10, "How many run side by side.", ge=1, le=MOST_CHAINS)
    beta: PositiveFloat = setting(8.0, "The energy of falling short of failure by one spread of the cost.")
    step_size: float | None = setting(None, "In latent units. By default it is fitted.", gt=0, le=2)
    scale: PositiveFloat | None = setting(None, "The cost's spread. By default it is fitted.")
    patience: PositiveInt | None = setting(
        12, "Steps without a failure before a restart. With null, chains never restart or move on."
    )


class Ula1Config(ChainConfig):
    """Overdamped Langevin chains."""

    factory = "falsify.search.samplers.langevin:Ula1"

    name: str = "ula1"


class Ula2Config(ChainConfig):
    """Underdamped Langevin chains."""

    factory = "falsify.search.samplers.langevin:Ula2"

    name: str = "ula2"
    friction: float | None = setting(None, "The default is 0.25 / step_size.", ge=0.01, le=100)


class MalaConfig(ChainConfig):
    """Metropolis-adjusted Langevin chains."""

    factory = "falsify.search.samplers.langevin:Mala"

    name: str = "mala"


class GameConfig(Choice):
    """Tests that are hard but provably avoidable, from a differential game. `budget` is their number."""

    factory = "falsify.search.samplers.game:build"

    name: str = "game"
    band: tuple[NonNegativeFloat, PositiveFloat] = setting(
        [0.5, 5.0], "The margin that the best play has left, in its own units. Its thirds grade the tests."
    )
    closing: NonNegativeFloat = setting(2.0, "The margin must shrink by this much even under the best play.")

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if self.band[0] >= self.band[1]:
            raise ValueError(f"band={list(self.band)} is empty. Give the lower end first")
        return self


class CustomSamplerConfig(Plugin):
    """Your own sampler. `sampler=my.py:Mine` chooses it and sets `source`."""

    factory = "falsify.search.samplers.custom:Custom"


OPTIONS = {
    "sampler": [AutoConfig, RandomConfig, Ula1Config, Ula2Config, MalaConfig, GameConfig, CustomSamplerConfig]
}
