"""What a driver knows of a course at one place."""

from typing import Any, NamedTuple, Self

from jax import Array

from falsify.geometry.track import at_index


class Lane(NamedTuple):
    """The course near one point: the circle that touches its line there, and what is wanted around it."""

    x: Array
    y: Array
    normal_x: Array
    normal_y: Array
    spacing: Array
    curvature: Array
    left: Array
    right: Array
    """The least offset, as `left` is the greatest."""
    speed: Array
    apex: Array | float = 0.0
    """The offset of the racing line."""

    @classmethod
    def at(cls, table: Any, index: Any) -> Self:
        """At fractional indices into a table with a column for each field. Takes NumPy or JAX arrays."""
        return cls(*table.__array_namespace__().moveaxis(at_index(table, index), -1, 0))
