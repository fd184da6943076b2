"""Smooth robustness of one trace, in JAX. It guides a search and never gives a verdict."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp

from falsify.requirements.stl import formula as stl
from falsify.requirements.stl.atoms import Atoms
from falsify.requirements.stl.semantics import Algebra, Clock, Evaluation


def smooth_robustness(
    formula: stl.Formula, clock: Clock, signals: Mapping[str, jax.Array], smoothing: float
) -> jax.Array:
    """Robustness with max(x) replaced by s log sum exp(x / s), and min likewise (Pant et al., 2017).

    Each operator over m values adds an error of at most s log m, where s is `smoothing`. Signals have shape
    (time,). For a trace shorter than the formula's horizon, this follows the upper bound.
    """
    algebra = Algebra(
        xp=jnp,
        top=1e30,  # infinity would give NaN gradients
        margin=lambda x, strict: jnp.asarray(x / smoothing),
        minimum=lambda a, b: -jnp.logaddexp(-a, -b),
        maximum=jnp.logaddexp,
        least=lambda x: -jax.nn.logsumexp(-x, axis=0, keepdims=True),
    )
    floats = {name: jnp.asarray(signals[name], dtype=float) for name in formula.signals}
    evaluation = Evaluation(algebra, clock, Atoms(jnp, formula, floats))
    return smoothing * evaluation.bound(formula, range(1), upper=True)[0]
