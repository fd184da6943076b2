"""`prior=normal`: independent Gaussian inputs without bounds."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from falsify.core.arrays import Array
from falsify.core.section import Choice
from falsify.ev.inputs import Inputs
from falsify.priors.declared import Constrained


class Config(Choice):
    mean: list[float] = Field(min_length=1)
    std: list[PositiveFloat] | PositiveFloat

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.std, list) and len(self.std) != len(self.mean):
            raise ValueError(
                f"mean has {len(self.mean)} numbers and std has {len(self.std)}; they must match"
            )
        return self

    def box(self) -> tuple[Array, Array]:
        """Three deviations to each side: the scale of distances and plots, and no limit on the draws."""
        return np.subtract(self.mean, 3 * np.array(self.std)), np.add(self.mean, 3 * np.array(self.std))


class Normal(Constrained):
    def __init__(self, space: Inputs, mean: Array, std: Array) -> None:
        super().__init__(space)
        self.mean, self.std = mean, std

    def decode(self, latent: Array) -> Array:
        return self.mean + self.std * latent

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        return self.std * gradient


def build(config: Config, space: Inputs) -> Normal:
    return Normal(space, np.array(config.mean), np.array(config.std))
