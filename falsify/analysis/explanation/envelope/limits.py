"""What a rule may limit in a scenario, and the round numbers at which it may do so."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from falsify.core.arrays import Array
from falsify.core.space import Space
from falsify.ev.composite import each_input, inputs_of, scene_of, scenes
from falsify.ev.disturbances import Disturbance
from falsify.ev.inputs import Inputs
from falsify.ev.static import Obstacles
from falsify.ev.variable import Variable

MOST_POINTS = 32  # A longer signal is limited only as a whole, since one of its points means little.
MOST_SIDES = (
    2000  # Two for each of a thousand inputs. Among more, some limit would fit any failures by chance.
)
QUANTILES = np.linspace(0, 1, 201)  # Where a limit may lie.
PRECISION = 0.015  # A limit's last digit is worth at most twice this share of the prior.
MARGIN = (
    0.01  # The share of the prior between a limit and the nearest failure, as the true edge lies further in.
)


@dataclass(frozen=True)
class Side:
    """One way to limit an input: from below, from above, or by leaving out one of its choices."""

    name: str
    kind: Literal["low", "high", "choice"]
    columns: slice | None = None
    """Of the EV, or None for one of the space's features."""
    variable: Variable | None = None
    choice: int = 0
    signal: bool = False
    """Whether it limits all the control points of a signal. The signal never overshoots them."""

    @property
    def discrete(self) -> bool:
        return self.variable is not None and self.variable.discrete

    @property
    def sign(self) -> int:
        return -1 if self.kind == "low" else 1


def sides_of(space: Space, ev: Array) -> list[Side]:
    """`ev` is any batch of its scenarios."""
    scene = scene_of(space)
    names = [] if isinstance(scene, Inputs) else list(scene.features(scenes(space, ev)))
    if isinstance(scene, Obstacles) and len(scene.low) > 1:
        # They are alike, so a rule on the one that happens to be sorted second would mean nothing.
        names = [name for name in names if not re.match(r"obstacle \d", name)]
    sides = [Side(name, kind) for name in names for kind in ("low", "high")]
    for item, columns in each_input(space):
        if item.times_of or item.is_place:
            continue
        sides += _sides(item.name, columns, item.variable, signal=item.interpolation is not None)
        for point in range(item.points if 1 < item.points <= MOST_POINTS else 0):
            column = columns.start + point
            sides += _sides(f"{item.name}[{point}]", slice(column, column + 1), item.variable, signal=False)
    return sides


def _sides(name: str, columns: slice, variable: Variable, signal: bool) -> Iterator[Side]:
    choices = variable.choices or ()
    if any(isinstance(choice, str | bool) for choice in choices):
        yield from (Side(name, "choice", columns, variable, i, signal) for i in range(len(choices)))
    else:
        # A rule that asked for some delay at least would be of no use.
        ends = {"low": variable.low, "high": variable.high}
        one_way = isinstance(variable, Disturbance) and None not in ends.values()
        kinds: Any = [kind for kind, end in ends.items() if not (one_way and end == variable.nominal)]
        yield from (Side(name, kind, columns, variable, signal=signal) for kind in kinds)


def measure(space: Space, sides: Sequence[Side], ev: Array) -> Array:
    """(n, sides): how far each scenario goes to each side. A lower side is negated, so all limits are upper ones."""
    values = np.empty((len(ev), len(sides)))
    if not values.size:
        return values
    features = space.features(ev) if any(side.variable is None for side in sides) else {}
    for column, side in enumerate(sides):
        if side.variable is None:
            values[:, column] = side.sign * np.asarray(features[side.name], float)
        elif side.kind == "choice":
            values[:, column] = (ev[:, side.columns] == side.choice).any(axis=1)
        else:
            values[:, column] = (side.sign * side.variable.values(ev[:, side.columns])).max(axis=1)
    return values


@dataclass(frozen=True)
class Rule:
    """The scenarios that go to none of these sides further than its limit."""

    space: Space
    sides: tuple[Side, ...] = ()
    limits: tuple[float, ...] = ()

    def beyond(self, ev: Array) -> Array:
        """(n, sides): the limits that each scenario breaks."""
        return ~(measure(self.space, self.sides, ev) <= np.array(self.limits))

    def contains(self, ev: Array) -> Array:
        return np.asarray(~self.beyond(ev).any(axis=1))

    def bounds(self) -> dict[str, list[float]]:
        """For each number that it limits, the lowest and the highest value inside."""
        bounds: dict[str, list[float]] = {}
        for side, limit in zip(self.sides, self.limits, strict=True):
            if side.kind != "choice":
                ends = bounds.setdefault(side.name, [_range_end(self.space, side, end) for end in (0, 1)])
                value = side.sign * limit + 0.0  # never -0
                ends[side.kind == "high"] = int(value) if side.discrete and value.is_integer() else value
        return bounds

    def choices(self) -> dict[str, list[Any]]:
        """For each input of text or booleans that it limits, the choices inside."""
        left: dict[str, dict[int, Any]] = {}
        for side in self.sides:
            if side.kind == "choice" and side.variable and side.variable.choices:
                del left.setdefault(side.name, dict(enumerate(side.variable.choices)))[side.choice]
        return {name: list(choices.values()) for name, choices in left.items()}


def _range_end(space: Space, side: Side, end: int) -> Any:
    """The declared lowest (0) or highest (1) value of the side's input, or None if it has none."""
    if side.variable is None or not ((inputs := inputs_of(space)) and inputs.bounded):
        return None
    if choices := side.variable.choices:
        return sorted(choices)[-end]
    value = (side.variable.low, side.variable.high)[end]
    return int(value) if value is not None and side.discrete else value


class Grid:
    """The round limits of each side, in rising order, placed by some draws from the prior.

    A scenario's level on a side is the number of those limits that it breaks. A box is the highest level that it
    allows on each side, so every box is a rule in round numbers, and nothing is rounded after it has been tested.
    """

    def __init__(self, space: Space, sides: Sequence[Side], draws: Array) -> None:
        self.space, self.sides = space, list(sides)
        values = measure(space, sides, draws)
        self._sorted = np.sort(values.T, axis=1)
        self._limits = [_round_limits(*pair) for pair in zip(sides, self._sorted, strict=True)]
        self.whole = np.array([len(limits) for limits in self._limits], int)
        """The box that limits nothing."""
        self.drawn = self._levels(values)
        """(sides, draws)"""

    def levels(self, ev: Array) -> Array:
        """(sides, n)"""
        return self._levels(measure(self.space, self.sides, ev))

    def levels_with_margin(self, ev: Array) -> Array:
        """(sides, n) for failures: a box that leaves out these levels keeps `MARGIN` away from them."""
        values = measure(self.space, self.sides, ev)
        for column, (side, ordered) in enumerate(zip(self.sides, self._sorted, strict=True)):
            if not side.discrete:
                rank = np.searchsorted(ordered, values[:, column]) - round(MARGIN * len(ordered))
                values[:, column] = np.minimum(values[:, column], ordered[rank.clip(0)])
        return self._levels(values)

    def rule(self, box: Array) -> Rule:
        limits = {int(j): float(self._limits[j][box[j]]) for j in np.flatnonzero(box < self.whole)}
        for j in list(limits):
            side = self.sides[j]
            # An input with no declared end is closed there too, so that its bounds are two numbers.
            if side.kind != "choice" and _range_end(self.space, side, side.kind == "low") is None:
                other = j - side.sign
                limits.setdefault(other, self._outer_limit(other))
        order = sorted(limits)
        return Rule(self.space, tuple(self.sides[j] for j in order), tuple(limits[j] for j in order))

    def _outer_limit(self, side: int) -> float:
        """A round number that no draw exceeds."""
        finite = self._sorted[side][np.isfinite(self._sorted[side])]
        digits = _digits(PRECISION * np.ptp(finite) or 1.0)
        digits = min(digits, 0) if self.sides[side].discrete else digits
        return round(float(np.ceil(finite[-1] * 10.0**digits) / 10.0**digits), digits)

    def _levels(self, values: Array) -> Array:
        levels = [np.searchsorted(limits, x) for limits, x in zip(self._limits, values.T, strict=True)]
        return np.array(levels, np.int16).reshape(values.T.shape)


def within(levels: Array, box: Array) -> Array:
    """Which of the scenarios with these levels (sides, n) lie in the box."""
    return np.asarray((levels <= box[:, None].astype(levels.dtype)).all(axis=0))


def _round_limits(side: Side, ordered: Array) -> Array:
    if side.kind == "choice":
        return np.zeros(1)
    ordered = ordered[np.isfinite(ordered)]
    if not len(ordered):
        return ordered
    values, below, above = (
        ordered[np.rint((QUANTILES + shift).clip(0, 1) * (len(ordered) - 1)).astype(int)]
        for shift in (0, -PRECISION, PRECISION)
    )
    if side.discrete:
        return np.unique(values)
    # Where many draws share one value, their spacing says nothing of the digits that matter.
    steps = np.where(above > below, above - below, PRECISION * np.ptp(ordered) or 1.0)
    return np.unique([round(float(value), _digits(step)) for value, step in zip(values, steps, strict=True)])


def _digits(step: float) -> int:
    """The decimals of the largest power of ten within `step`."""
    return -int(np.floor(np.log10(step)))
