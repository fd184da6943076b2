"""`prior=declared`: each input follows the distribution that it declares, given the constraints.

`prior=uniform` is the same without the distributions. A plain box declares none, so both are uniform on it.
"""

import numpy as np
from scipy.special import ndtr

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.prior import Prior
from falsify.core.space import Space
from falsify.ev.inputs import Inputs
from falsify.ev.variable import Variable
from falsify.priors.settings import DeclaredConfig, NormalConfig, UniformConfig

MOST_REJECTED = 1_000_000
"""Draws in a row that may break a constraint before we give up."""

_BLOCK = 1 << 20  # numbers drawn at once
_RARE = 0.01  # the share under which a choice is rare
_FAR = 8.0  # deviations, where a probability next to 1 runs out of digits


class Constrained(Prior):
    """A standard normal latent point, conditioned on the constraints of the inputs."""

    def __init__(self, space: Inputs) -> None:
        self.space = space
        self.dim = space.low.size

    def contains(self, latent: Array) -> Array:
        return self.space.allows(self.decode(latent)) if self.space.constraints else super().contains(latent)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """By rejection, which keeps the conditional distribution exact."""
        if not self.space.constraints:
            return super().sample(rng, count)
        parts, found, rejected, size = [np.empty((0, self.dim))], 0, 0, count
        while found < count:
            draws = super().sample(rng, size)
            parts.append(draws[self.contains(draws)])
            found += len(parts[-1])
            rejected = 0 if len(parts[-1]) else rejected + size
            if rejected >= min(MOST_REJECTED, 100 * MOST_REJECTED // self.dim):
                raise InputError(
                    f"None of {rejected:,} scenarios drawn kept system.constraints. Check that they can all "
                    "hold, narrow the inputs' ranges, or compute a dependent input in your own code."
                )
            size = min(2 * size, max(1, _BLOCK // self.dim))
        return np.concatenate(parts)[:count]


class Declared(Constrained):
    """Each value is F^-1(Phi(z)), with F its distribution function and z standard normal."""

    def __init__(self, space: Inputs) -> None:
        super().__init__(space)
        self._shaped = [
            (item.variable, columns)
            for item, columns in zip(space.inputs, space.columns, strict=True)
            if item.variable.discrete or item.variable.distribution
        ]

    def decode(self, latent: Array) -> Array:
        low, high = self.space.low, self.space.high
        ev = np.minimum(low + (high - low) * ndtr(latent), high)
        for variable, columns in self._shaped:
            ev[:, columns] = _quantile(variable, latent[:, columns])
        return ev

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        density = np.exp(-0.5 * latent**2) / np.sqrt(2 * np.pi)
        slope = (self.space.high - self.space.low) * density
        for variable, columns in self._shaped:
            if variable.discrete:
                slope[:, columns] = 0
            else:
                pdf = variable.truncated.density(_quantile(variable, latent[:, columns]))
                slope[:, columns] = density[:, columns] / np.where(pdf > 0, pdf, np.inf)
        return gradient * slope


def _quantile(variable: Variable, latent: Array) -> Array:
    latent = np.clip(latent, -_FAR, _FAR)
    below = ndtr(latent)
    if variable.distribution:
        return variable.quantile(below, ndtr(-latent))
    if variable.weights:
        # Rare choices go to the tail, where searches look. Between common ones they would be unfindable slivers.
        shares = np.divide(variable.weights, sum(variable.weights))
        order = np.argsort(-np.minimum(shares, _RARE), kind="stable")
        edges = np.cumsum(shares[order])
        return order[np.searchsorted(edges / edges[-1], below)]
    low, high = variable.box()
    return np.minimum(low + np.floor((high - low + 1) * below), high)


def build(config: DeclaredConfig | UniformConfig, space: Space) -> Prior:
    if not isinstance(space, Inputs):
        return Uniform(space)
    return Declared(space.uniform() if isinstance(config, UniformConfig) else space)


class Normal(Constrained):
    """Independent Gaussian inputs without bounds."""

    def __init__(self, config: NormalConfig, space: Inputs) -> None:
        super().__init__(space)
        self.mean, self.std = np.array(config.mean), np.array(config.std)

    def decode(self, latent: Array) -> Array:
        return self.mean + self.std * latent

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        return self.std * gradient


class Uniform(Prior):
    """The normal distribution function maps the latent point into the box, so chains meet no walls."""

    def __init__(self, space: Space) -> None:
        self.low, self.span, self.dim = space.low, space.high - space.low, space.low.size

    def decode(self, latent: Array) -> Array:
        return self.low + self.span * ndtr(latent).reshape(-1, *self.low.shape)

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        return (gradient * self.span).reshape(latent.shape) * np.exp(-0.5 * latent**2) / np.sqrt(2 * np.pi)
