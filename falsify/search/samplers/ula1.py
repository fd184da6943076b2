"""The unadjusted overdamped Langevin algorithm: eq. 5 of Parashar et al. (2024)."""

from falsify.core.arrays import Array
from falsify.search.samplers.chains import Chains


class Ula1(Chains):
    stride = 0.8

    def drift(self, position: Array, gradient: Array) -> Array:
        """The mean of z' = z - (h^2 / 2) grad U(z) + h xi, with xi ~ N(0, I)."""
        return position - self.step_size**2 / 2 * gradient

    def diffuse(self) -> Array:
        noise = self.rng.standard_normal(self.position.shape)
        return self.drift(self.position, self.gradient) + self.step_size * noise

    def propose(self) -> Array:
        return self.prior.reflect(self.diffuse(), self.momentum)[0]


build = Ula1
