"""The name of a host array. Device arrays are `jax.Array`."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
