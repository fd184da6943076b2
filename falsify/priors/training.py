"""Gradient descent for the learned priors, and their weights as plain arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from falsify.core.arrays import Array


def evaluate(model: nn.Module, weights: Any, inputs: Any) -> jax.Array:
    return jnp.asarray(model.apply(weights, inputs))


def descend(
    loss: Callable[[Any, Any, jax.Array], jax.Array], weights: Any, data: Any, steps: int, rate: float
) -> Any:
    """Adam with a cosine schedule on `loss(weights, data, key)`, which draws its own batch with the key."""
    import optax

    optimiser = optax.adam(optax.warmup_cosine_decay_schedule(0, rate, steps // 20, steps, rate / 100))

    @jax.jit
    def step(weights: Any, state: Any, data: Any, number: int) -> tuple[Any, Any]:
        slope = jax.grad(loss)(weights, data, jax.random.fold_in(jax.random.key(0), number))
        update, state = optimiser.update(slope, state)
        return optax.apply_updates(weights, update), state

    state, data = optimiser.init(weights), jax.device_put(data)
    for number in range(steps):
        weights, state = step(weights, state, data, number)
    return weights


def pack(weights: Any, quality: Mapping[str, Any]) -> dict[str, Array]:
    tree = {"weights": weights, "quality": dict(quality)}
    return {name: np.asarray(leaf) for name, leaf in traverse_util.flatten_dict(tree, sep="/").items()}


def unpack(arrays: Mapping[str, Array]) -> tuple[Any, dict[str, float]]:
    tree = traverse_util.unflatten_dict(dict(arrays), sep="/")
    return tree["weights"], {name: value.item() for name, value in tree["quality"].items()}
