"""Control signals as sums of sinusoids with uniform coefficients: eq. 9 of Parashar et al. (2024)."""

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr

from falsify.core.prior import Prior
from falsify.ev.sequence import Paths
from falsify.priors.paths import PathPrior
from falsify.priors.settings import FourierConfig


def series(coefficients: jax.Array, times: jax.Array) -> jax.Array:
    """sum_j A_j sin(omega_j t + phi_j), for coefficients (2, terms, 3): a signal (T, 2)."""
    amplitude, frequency, phase = jnp.moveaxis(coefficients, -1, 0)
    return jnp.sum(amplitude * jnp.sin(frequency * times[:, None, None] + phase), axis=-1)


def _signals(bounds: jax.Array, latent: jax.Array, times: jax.Array) -> jax.Array:
    return series(bounds[0] + (bounds[1] - bounds[0]) * ndtr(latent).reshape(2, -1, 3), times)


def build(config: FourierConfig, space: Paths) -> Prior:
    return PathPrior(space, 6 * config.terms, _signals, config.bounds())
