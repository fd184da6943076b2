"""A family of four parameters, to compare the learned prior with: a bend, a slalom on it, and a speed ramp."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

from falsify.core.prior import Prior
from falsify.ev.sequence import Paths
from falsify.priors.paths import PathPrior
from falsify.priors.settings import ParametricConfig


def _signals(bounds: jax.Array, latent: jax.Array, times: jax.Array) -> jax.Array:
    bend, slalom, frequency, ramp = bounds[:, 0] + (bounds[:, 1] - bounds[:, 0]) * ndtr(latent)
    return jnp.stack([bend + slalom * jnp.sin(frequency * times), jnp.full_like(times, ramp)], axis=1)


def build(config: ParametricConfig, space: Paths) -> Prior:
    bend, slalom, ramp = ((-size, size) for size in (config.bend, config.slalom, config.ramp))
    return PathPrior(space, 4, _signals, np.array([bend, slalom, config.frequency, ramp]))
