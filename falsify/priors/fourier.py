"""Control signals as sums of sinusoids with uniform coefficients: eq. 9 of Parashar et al. (2024)."""

from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from pydantic import AfterValidator, Field, NonNegativeFloat

from falsify.core.arrays import Array
from falsify.core.prior import Prior
from falsify.core.section import Choice
from falsify.ev.sequence import Paths
from falsify.priors.paths import PathPrior


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if not pair[0] < pair[1]:
        raise ValueError("give [low, high] with low below high")
    return pair


Range = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], AfterValidator(_ordered)]


class Config(Choice):
    terms: Annotated[int, Field(ge=1, le=32)]
    amplitude: Range
    frequency: Range

    def bounds(self) -> Array:
        """The least and the greatest amplitude, frequency and phase: (2, 3)."""
        return np.array([self.amplitude, self.frequency, (0, 2 * np.pi)]).T


def series(coefficients: jax.Array, times: jax.Array) -> jax.Array:
    """sum_j A_j sin(omega_j t + phi_j), for coefficients (2, terms, 3): a signal (T, 2)."""
    amplitude, frequency, phase = jnp.moveaxis(coefficients, -1, 0)
    return jnp.sum(amplitude * jnp.sin(frequency * times[:, None, None] + phase), axis=-1)


def _signals(bounds: jax.Array, latent: jax.Array, times: jax.Array) -> jax.Array:
    return series(bounds[0] + (bounds[1] - bounds[0]) * ndtr(latent).reshape(2, -1, 3), times)


def build(config: Config, space: Paths) -> Prior:
    return PathPrior(space, 6 * config.terms, _signals, config.bounds())
