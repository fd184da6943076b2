"""The unadjusted underdamped Langevin algorithm: eqs. 6 and 7 of Parashar et al. (2024), with dz = +r dt."""

import numpy as np

from falsify.core.arrays import Array
from falsify.search.samplers.chains import Chains
from falsify.search.settings import Ula2Config

DAMPING = 0.25  # The default friction times the step: a chain keeps its direction for about four steps.


def transition(step: float, friction: float) -> tuple[Array, Array]:
    """The exact Gaussian step of dz = r dt, dr = -(g + friction r) dt + sqrt(2 friction) dB, with g held.

    As in Algorithm 1 of Ma et al. (2021). Returns M and C: (z' - z, r') has mean M (r, g) and covariance C.
    """
    lost = -np.expm1(-friction * step)
    mean = np.array([[lost / friction, (lost / friction - step) / friction], [1 - lost, -lost / friction]])
    position = (2 * (friction * step - lost) - lost**2) / friction**2
    covariance = np.array([[position, lost**2 / friction], [lost**2 / friction, lost * (2 - lost)]])
    return mean, covariance


class Ula2(Chains):
    config: Ula2Config
    stride = 0.35

    def propose(self) -> Array:
        mean, covariance = transition(self.step_size, self.config.friction or DAMPING / self.step_size)
        noise = self.rng.multivariate_normal([0, 0], covariance, self.position.shape, method="eigh")
        step = np.stack([self.momentum, self.gradient], axis=-1) @ mean.T + noise
        position, self.momentum = self.prior.reflect(self.position + step[..., 0], step[..., 1])
        return position


build = Ula2
