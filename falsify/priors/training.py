"""Gradient descent for the learned priors, and their weights in the cache."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from falsify.core.arrays import Array
from falsify.core.cache import cached


def evaluate(model: nn.Module, weights: Any, inputs: Any) -> jax.Array:
    """Flax's `apply`, whose own type allows for a tuple."""
    return jnp.asarray(model.apply(weights, inputs))


def minimise(
    loss: Callable[[Any, Any, jax.Array], jax.Array], weights: Any, data: Any, steps: int, rate: float
) -> Any:
    """Adam with a cosine schedule on `loss(weights, data, key)`, which draws its own batch with the key."""
    import optax  # slow to import, and weights mostly come from the cache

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


def trained(
    kind: str, content: Iterable[object], train: Callable[[], tuple[Any, Mapping[str, Any]]]
) -> tuple[Any, dict[str, float]]:
    """The weights and the held-out figures that `train` returns, from the cache if it has them for `content`."""

    @jax.enable_x64(False)  # The cache must hold the same weights whatever the user has set.
    def arrays() -> dict[str, Array]:
        weights, quality = train()
        leaves = traverse_util.flatten_dict({"weights": weights, "quality": dict(quality)}, sep="/")
        return {name: np.asarray(leaf) for name, leaf in leaves.items()}

    tree = traverse_util.unflatten_dict(cached(kind, content, arrays), sep="/")
    return tree["weights"], {name: value.item() for name, value in tree["quality"].items()}
