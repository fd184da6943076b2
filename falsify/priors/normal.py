"""`prior=normal`: independent Gaussian inputs without bounds."""

import numpy as np

from falsify.core.arrays import Array
from falsify.ev.inputs import Inputs
from falsify.priors.declared import Constrained
from falsify.priors.settings import NormalConfig


class Normal(Constrained):
    def __init__(self, space: Inputs, mean: Array, std: Array) -> None:
        super().__init__(space)
        self.mean, self.std = mean, std

    def decode(self, latent: Array) -> Array:
        return self.mean + self.std * latent

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        return self.std * gradient


def build(config: NormalConfig, space: Inputs) -> Normal:
    return Normal(space, np.array(config.mean), np.array(config.std))
