"""The least disturbance that still breaks a requirement, in round numbers that are simulated as they are printed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from falsify.analysis.explanation.experiments import Experiment, Probe, together
from falsify.analysis.explanation.reduction import Part, SameSeed, reduce
from falsify.core.arrays import Array
from falsify.ev.disturbances import Disturbance
from falsify.ev.factors import Factor

FEWEST_STEPS = 20
"""Between the baseline and a failure. Steps are powers of ten, so there are up to ten times as many."""
MOST_ZOOMS = 3
"""Of the steps, when even the first one fails."""
STRETCHES = 12
"""The most into which a signal is cut, to find when it is needed."""
OFTEN = 0.3
"""Of the fresh seeds."""
MOST_LEVELS = 3
"""A signal that needs more stretches of time than this keeps its shape, and is only scaled."""


@dataclass(frozen=True)
class Condition:
    """A constant or a stretch of a signal, away from the baseline."""

    factor: Factor
    columns: Array
    relation: Literal["is", "at least", "at most", "between", "shaped"] = "is"
    """All but a `shaped` one have one value in all their columns."""
    until: float | None = None
    """The farthest value at which it was seen to fail."""

    @property
    def ordered(self) -> bool:
        return self.factor.variable.choices is None

    def put(self, point: Array, values: Array | float) -> Array:
        point = point.copy()
        point[self.columns] = values
        return point

    def split(self, point: Array, baseline: Array) -> list["Condition"]:
        """Into the stretches in which this point is off the baseline, and has one value."""
        columns = self.columns[point[self.columns] != baseline[self.columns]]
        stretches = _stretches(columns, point[columns]) if len(columns) else []
        if len(stretches) > MOST_LEVELS:
            return [Condition(self.factor, columns, "shaped")]
        return [Condition(self.factor, stretch) for stretch in stretches]


def _stretches(columns: Array, kinds: Array) -> list[Array]:
    """Neighbouring columns of one kind."""
    return np.split(columns, 1 + np.flatnonzero((np.diff(columns) > 1) | (np.diff(kinds) != 0)))


@dataclass(frozen=True)
class Bisection:
    """Every point that it returns was seen to fail with this seed."""

    probe: Probe
    baseline: Array
    seed: int
    shrinks: bool = True
    """If not, values are only rounded."""
    fresh: Sequence[int] = ()
    """Other seeds of a noisy system. They show whether a pass with more of a disturbance was only luck."""

    def least(self, point: Array, needed: Sequence[Condition]) -> Experiment[tuple[Array, list[Condition]]]:
        conditions = []
        for whole in needed:
            if whole.factor.spans:
                point = yield from self._shortened(point, whole)
                point = yield from self._levelled(point, whole)
            conditions += whole.split(point, self.baseline)
        # Each is shrunk with the others as they were. That is the answer unless they can make up for each other.
        ladders = yield from together(self._alone(point, condition) for condition in conditions)
        steps = max(map(len, ladders), default=1)
        towards = np.repeat(point[None], steps, axis=0)
        for condition, ladder in zip(conditions, ladders, strict=True):
            towards[:, condition.columns] = ladder[np.linspace(0, len(ladder) - 1, steps).round().astype(int)]
        if not (yield from self._fails(towards[0])):
            towards = towards[(yield from self._first_failing(towards)) :]
        point = towards[0]
        extents = (self._extent(point, condition, len(conditions) == 1) for condition in conditions)
        return point, (yield from together(extents))

    def _fails(self, point: Array) -> Experiment[bool]:
        return bool((yield from self.probe.read([point], self.seed)).broken[0])

    def _shortened(self, point: Array, signal: Condition) -> Experiment[Array]:
        """Without the stretches of time that it does not need. One lucky seed cannot show that it needs none."""
        stretches = [Part(x) for x in np.array_split(signal.columns, min(len(signal.columns), STRETCHES))]
        halves = [stretches[: len(stretches) // 2], stretches[len(stretches) // 2 :]]
        shorter = (yield from reduce(point, self.baseline, halves, SameSeed(self.probe, self.seed))).point
        return shorter if signal.split(shorter, self.baseline) else point

    def _levelled(self, point: Array, signal: Condition) -> Experiment[Array]:
        """With each stretch held at its peak, if that fails too. It is simpler to state."""
        moved = (point - self.baseline)[signal.columns]
        columns, level = signal.columns[moved != 0], point.copy()
        stretches = _stretches(columns, np.sign(moved[moved != 0]))
        if not signal.ordered or len(stretches) > MOST_LEVELS:
            return point
        for stretch in stretches:
            level[stretch] = point[stretch[np.abs(point - self.baseline)[stretch].argmax()]]
        return level if (yield from self._fails(level)) else point

    def _alone(self, point: Array, condition: Condition) -> Experiment[Array]:
        """Its values (steps, columns), from the least that fail up to the point's own."""
        start, own = self.baseline[condition.columns], point[condition.columns]
        if not condition.ordered:
            return own[None]
        if condition.relation == "shaped":
            ladder = own - np.linspace(1, 0, FEWEST_STEPS + 1)[:, None] * (own - start)
            ladder[0] = start
            return (yield from self._climb(point, condition, ladder.round() if _whole(condition) else ladder))
        found = own[None]
        for _ in range(MOST_ZOOMS):
            ladder = _ladder(condition, start[0], found[0, 0])[:, None].repeat(len(own), axis=1)
            failing = yield from self._climb(point, condition, ladder)
            found = np.concatenate([failing, found[1:]])
            if _whole(condition) or not self.shrinks or len(failing) < len(ladder) - 1:
                break
        return found

    def _climb(self, point: Array, condition: Condition, ladder: Array) -> Experiment[Array]:
        """The steps from the first that fails. If the baseline does too with this seed, only the last."""
        if not self.shrinks:
            rounded = condition.relation != "shaped" and not _whole(condition)
            ladder = ladder[[0, -2, -1] if rounded else [0, -1]]
        first = yield from self._first_failing(np.array([condition.put(point, step) for step in ladder]))
        return ladder[first or -1 :]

    def _first_failing(self, points: Array) -> Experiment[int]:
        """The last is known to fail. False position on the margins, and bisection whenever that is slow."""
        low, high = 0, len(points) - 1
        ends = yield from self.probe.read(points[[low, high]], self.seed)
        if ends.broken[0]:
            return 0
        (above, below), widths = ends.margin, [math.inf, math.inf]
        while (width := high - low) > 1:
            guided = above >= 0 > below and width <= widths[-2] / 2
            step = math.ceil(width * above / (above - below)) if guided else width // 2
            middle = low + min(max(step, 1), width - 1)
            broken, _, margin = yield from self.probe.read([points[middle]], self.seed)
            low, above, high, below = (
                (low, above, middle, margin[0]) if broken[0] else (middle, margin[0], high, below)
            )
            widths.append(width)
        return high

    def _extent(self, point: Array, condition: Condition, only: bool) -> Experiment[Condition]:
        """Whether it also fails halfway to the end of its range and there. Or else how far, if it is the `only` one."""
        if not condition.ordered or condition.relation == "shaped":
            return condition
        value, start = point[condition.columns[0]], self.baseline[condition.columns[0]]
        end = float(condition.factor.variable.box()[int(value > start)])
        if (end - value) * (value - start) <= 0:
            return condition
        halfway = round((value + end) / 2) if _whole(condition) else (value + end) / 2
        beyond = [condition.put(point, x) for x in (halfway, end)]
        further = yield from self.probe.read(beyond, self.seed)
        if further.broken.all() or (yield from self._often_fail(beyond, condition)):
            return replace(condition, relation="at least" if value > start else "at most", until=end)
        if not only or not self.shrinks:
            return condition
        ladder = _ladder(condition, end if further.broken[0] else halfway, value)
        until = ladder[(yield from self._first_failing(np.array([condition.put(point, x) for x in ladder])))]
        wider = (until - value) * (end - value) > 0
        return replace(condition, relation="between", until=until) if wider else condition

    def _often_fail(self, points: list[Array], condition: Condition) -> Experiment[bool]:
        if not self.fresh or not isinstance(condition.factor.variable, Disturbance):
            return False
        broken = (yield from self.probe.read(points, self.fresh)).broken.reshape(len(points), -1)
        return bool(np.all(broken.mean(axis=1) >= OFTEN))


def _whole(condition: Condition) -> bool:
    return condition.factor.variable.whole


def _ladder(condition: Condition, start: float, end: float) -> Array:
    """Round values from `start` to `end`, with both. Next to last is `end` rounded outwards, with one digit more."""
    digits = -math.floor(math.log10(abs(end - start) / FEWEST_STEPS))
    digits = min(digits, 0) if _whole(condition) else digits
    side, (low, high) = np.sign(end - start), sorted((start, end))
    steps = np.arange(math.floor(low * 10.0**digits), math.ceil(high * 10.0**digits) + 1)
    values = np.array([round(step * 10.0**-digits, digits) for step in steps.tolist()])
    inner = values[(low < values) & (values < high)][:: int(side)]
    if _whole(condition):
        return np.r_[start, inner, end]
    beyond = round(
        side * math.ceil(round(side * end * 10.0 ** (digits + 1), 6)) * 10.0 ** -(digits + 1), digits + 1
    )
    return np.r_[start, inner, beyond, end]
