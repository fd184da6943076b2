"""Traced programs, kept between runs.

JAX caches compiled code under a digest of the traced program, so by itself it traces and lowers a function in every
process only to find that it has the code. For a closed loop that takes longer than a short search.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from falsify.core.arrays import Array
from falsify.core.cache import cached
from falsify.execution.fingerprint import Unknown, fingerprint, unedited_sources


def traced(function: Callable[..., Any], *arguments: Any, static: tuple[Hashable, ...] = ()) -> Any:
    """JAX's `Traced` for `function(*static, *arguments)`. Its executable takes the leaves of the arguments.

    The function must return arrays in plain dictionaries, lists and tuples.
    """
    leaves, structure = jax.tree.flatten(arguments)
    jitted = _of_leaves(function, static, structure)

    def export() -> dict[str, Array]:
        program = jax.export.export(jitted)(*leaves).serialize()
        unedited_sources()  # Tracing may have imported more of falsify.
        return {"program": np.frombuffer(program, np.uint8)}

    with suppress(Unknown):
        # A new program is run from its stored form too, so that every run has the same compiled code.
        stored = cached("program", [fingerprint((function, static), arguments)], export, folder="traced")
        jitted = _loaded(stored["program"].tobytes())
    return jitted.trace(*leaves)


@lru_cache(maxsize=64)
def _of_leaves(function: Callable[..., Any], static: tuple[Hashable, ...], structure: Any) -> Any:
    """Remembered, so that the jobs of a sweep trace a user's code once."""

    def program(*leaves: jax.Array) -> Any:
        return function(*static, *jax.tree.unflatten(structure, leaves))

    return jax.jit(program)


@lru_cache(maxsize=64)
def _loaded(program: bytes) -> Any:
    """Remembered, and with it the compiled code."""
    return jax.jit(jax.export.deserialize(bytearray(program)).call)
