"""The user's own region of the plane: a polygon, or a function that says what is inside."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.ev.inputs import Inputs
from falsify.simulators.constraints import Question
from falsify.simulators.settings import Polygon


@dataclass(frozen=True)
class OwnRegion:
    low: Array
    high: Array
    inside: Callable[[Array], Array]

    def contains(self, points: Array) -> Array:
        """The user's function is asked only about points in the box."""
        within = np.array(np.all((self.low <= points) & (points <= self.high), axis=-1))
        if within.any():
            within[within] = self.inside(points[within])
        return within

    def holds(self, ev: Array) -> Array:
        """Which EVs (n, 2k) have all their points inside."""
        return np.asarray(self.contains(ev.reshape(len(ev), -1, 2)).all(axis=1))


def confine(space: Inputs, shape: Polygon | str) -> Inputs:
    """Take the inputs, two by two, for points that must lie in the region."""
    if space.low.size % 2 or any(item.variable.discrete or item.interpolation for item in space.inputs):
        raise InputError(
            "With system.region, the inputs must be continuous constants in pairs: x, y, x, y, ..."
        )
    low, high = space.low.reshape(-1, 2).min(axis=0), space.high.reshape(-1, 2).max(axis=0)
    if isinstance(shape, str):
        region = OwnRegion(low, high, partial(_ask_points, Question(shape)))
    else:
        from matplotlib.path import Path

        low, high = np.maximum(low, np.min(shape, axis=0)), np.minimum(high, np.max(shape, axis=0))
        region = OwnRegion(low, high, Path(shape).contains_points)
    if not (low < high).all():
        raise InputError("system.region has no area within the inputs' ranges. Check both.")
    return replace(space, region=region, constraints=(region.holds, *space.constraints))


def _ask_points(question: Question, points: Array) -> Array:
    return question.ask(lambda function, point: function(*point), points.tolist())
