"""The smooth stand-in for a race's cost, which gradients follow."""

import jax
import jax.numpy as jnp
from jax import Array

SOFTNESS = 0.05
"""Of its maximum, in widths of the car."""


def guide(gaps: Array, edge: Array, width: float, pull_all: bool) -> Array:
    """From the clearance in each step to each obstacle (steps, k) and to the edges (steps,)."""
    soft, nearest = SOFTNESS * width, gaps.min(axis=0)
    if pull_all:  # Eq. 13's intent: the obstacle that is farthest from the car's path leads.
        return -jnp.minimum(soft * jax.nn.logsumexp(nearest / soft), jnp.where(edge.min() < 0, 0, jnp.inf))
    terms = -jnp.append(nearest, edge.min()) / soft
    # Terms below float32's rounding get no gradient at all, so that the steps up to them can be skipped.
    return soft * jax.nn.logsumexp(jnp.where(terms < terms.max() - 16, -jnp.inf, terms))
