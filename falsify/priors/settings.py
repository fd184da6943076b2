"""The settings of the priors."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, NonNegativeFloat, PositiveFloat, model_validator

from falsify.core.arrays import Array
from falsify.core.section import REQUIRED, AbsolutePath, Choice, Plugin, setting


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if not pair[0] < pair[1]:
        raise ValueError("give [low, high] with low below high")
    return pair


Range = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], AfterValidator(_ordered)]


class DeclaredConfig(Choice):
    """Each input follows the distribution or weights that it declares, and is uniform otherwise."""

    factory = "falsify.priors.declared:build"

    name: str = "declared"


class UniformConfig(Choice):
    """Uniform over the box of the inputs."""

    factory = "falsify.priors.declared:build"

    name: str = "uniform"


class NormalConfig(Choice):
    """Independent Gaussian inputs without bounds or names."""

    factory = "falsify.priors.declared:Normal"

    name: str = "normal"
    mean: list[float] = setting(REQUIRED, "One number for each input.", min_length=1)
    std: list[PositiveFloat] | PositiveFloat = setting(1.0, "One number for all inputs, or one for each.")

    @model_validator(mode="after")
    def _same_lengths(self) -> Self:
        if isinstance(self.std, list) and len(self.std) != len(self.mean):
            raise ValueError(
                f"mean has {len(self.mean)} numbers and std has {len(self.std)}; they must match"
            )
        return self

    def box(self) -> tuple[Array, Array]:
        """Three deviations to each side: the scale of distances and plots, and no limit on the draws."""
        return np.subtract(self.mean, 3 * np.array(self.std)), np.add(self.mean, 3 * np.array(self.std))


class NpoConfig(Choice):
    """Uniform over a region, with a neural projection operator that keeps chains inside it."""

    factory = "falsify.priors.npo:build"

    name: str = "npo"
    draw: Literal["uniform", "projected"] = setting(
        "uniform", "Or projected from the region's box, as in the paper, which puts most draws on the edge."
    )
    training_steps: int = setting(500, "Of the network.", ge=20, le=100_000)


class FourierConfig(Choice):
    """Paths whose two control signals are sums of sinusoids."""

    factory = "falsify.priors.paths:fourier"

    name: str = "fourier"
    terms: int = setting(3, "The sinusoids in each signal.", ge=1, le=32)
    amplitude: Range = setting([0.1, 0.9], "Of each, in control limits.")
    frequency: Range = setting([0.4, 1.5], "Of each [rad/s].")

    def bounds(self) -> Array:
        """The least and the greatest amplitude, frequency and phase: (2, 3)."""
        return np.array([self.amplitude, self.frequency, (0, 2 * np.pi)]).T


class VaeConfig(FourierConfig):
    """A variational autoencoder, trained on draws from `prior=fourier` or on your own paths."""

    factory = "falsify.priors.vae:build"

    name: str = "vae"
    latent: int = setting(4, "Its dimensions.", ge=1, le=64)
    training_steps: int = setting(1500, "Of the network.", ge=20, le=1_000_000)
    data: AbsolutePath | None = setting(None, "A file or folder of your own paths or racelines.")
    scale: PositiveFloat = setting(1.0, "A factor on their coordinates.")


class ParametricConfig(Choice):
    """Paths with four uniform parameters. Each size is the greatest of either sign, in control limits."""

    factory = "falsify.priors.paths:parametric"

    name: str = "parametric"
    bend: NonNegativeFloat = setting(0.3, "Constant steering.")
    slalom: NonNegativeFloat = setting(1.2, "The amplitude of one sinusoid of steering.")
    frequency: Range = setting([0.4, 1.5], "Of the slalom [rad/s].")
    ramp: NonNegativeFloat = setting(0.3, "Constant acceleration.")


class CustomPriorConfig(Plugin):
    """Your own prior. `prior=my.py:Mine` chooses it and sets `source`."""

    factory = "falsify.priors.custom:build"


OPTIONS = {
    "prior": [
        *(DeclaredConfig, UniformConfig, NormalConfig, NpoConfig),
        *(FourierConfig, VaeConfig, ParametricConfig, CustomPriorConfig),
    ]
}
