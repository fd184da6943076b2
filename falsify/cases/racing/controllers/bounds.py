"""Bounds that take one instruction on a CPU, where `jnp.maximum` takes four to order NaNs and signed zeros.

A NaN in the value is kept. One in a bound is ignored.
"""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def at_least(value: Array, least: ArrayLike) -> Array:
    return jnp.where(value < least, least, value)


def at_most(value: Array, most: ArrayLike) -> Array:
    return jnp.where(value > most, most, value)


def within(value: Array, size: Array | float) -> Array:
    return at_most(at_least(value, -size), size)
