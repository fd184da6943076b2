"""The Metropolis-adjusted Langevin algorithm (Roberts and Tweedie, 1996): exact at any step size."""

import numpy as np

from falsify.core.arrays import Array
from falsify.search.samplers.ula1 import Ula1


class Mala(Ula1):
    def propose(self) -> Array:
        """Not reflected: a proposal outside the support is rejected, which costs no simulation."""
        return self.diffuse()

    def accepts(self, chains: Array, position: Array, energy: Array, gradient: Array) -> Array:
        forth = position - self.drift(self.position[chains], self.gradient[chains])
        back = self.position[chains] - self.drift(position, gradient)
        asymmetry = np.sum(forth**2 - back**2, axis=1) / (2 * self.step_size**2)
        return -self.rng.exponential(size=len(chains)) < self.energy[chains] - energy + asymmetry


build = Mala
