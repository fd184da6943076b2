"""Cheap gradients of long loops."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp


def rematerialised(step: Callable[..., Any]) -> Callable[..., Any]:
    """As `jax.checkpoint`: only a step's inputs are kept, and it is run again on the way back.

    But a step whose outputs did not matter, such as each one after the closest approach, is then skipped.
    With `known`, its outputs from an earlier run, it is not run on the way there either.
    """

    def redone(*inputs: Any, known: Any = None) -> Any:
        # A custom derivative may capture no traced value, so all that the step captures become arguments.
        traced, shapes = jax.make_jaxpr(step, return_shape=True)(*inputs)

        def flat(captured: list[Any], leaves: list[Any]) -> list[Any]:
            return jax.core.eval_jaxpr(traced.jaxpr, captured, *leaves)

        outputs = _call(flat, jax.tree.leaves(known), traced.consts, jax.tree.leaves(inputs))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return redone


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _call(step: Callable[..., Any], known: list[Any], *inputs: Any) -> Any:
    return known or step(*inputs)


def _forward(step: Callable[..., Any], known: list[Any], *inputs: Any) -> tuple[Any, Any]:
    return known or step(*inputs), inputs


def _backward(step: Callable[..., Any], inputs: Any, slopes: Any) -> Any:
    floats = [slope for slope in jax.tree.leaves(slopes) if slope.dtype != jax.dtypes.float0]
    mattered = jnp.stack([jnp.any(slope != 0) for slope in floats]).any()

    def back() -> Any:
        return jax.vjp(step, *inputs)[1](slopes)

    return None, *jax.lax.cond(mattered, back, lambda: jax.tree.map(jnp.zeros_like, jax.eval_shape(back)))


_call.defvjp(_forward, _backward)
