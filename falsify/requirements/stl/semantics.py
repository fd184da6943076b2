"""Robustness (Fainekos and Pappas, 2009; Donze and Maler, 2010), once for exact and for smooth arithmetic.

With W(i) the samples j >= i whose time lies in t_i + [a, b]:

    always[a,b] p      min over j in W(i) of p(j)
    eventually[a,b] p  max over j in W(i) of p(j)
    p until[a,b] q     max over j in W(i) of min(q(j), min over i <= k < j of p(k))

Where a window reaches past the end of the trace, only a lower and an upper bound are known. An unbounded
window ends with the trace: `always` holds unless it is seen to fail there, and `eventually` and `until` fail
unless they are seen to hold. A trace that has terminated has no sequel, so an obligation fails unless it is
seen to be met.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.requirements.stl import formula as stl
from falsify.requirements.stl.atoms import Atoms
from falsify.requirements.stl.windows import Element, Windows

# Stamps summed step by step, or stored as float32, miss the bound that they are meant to lie on.
_ROUNDING = 3e-7  # of the largest stamp: a few units in the last place of a float32
_MAX_SLACK = 0.01  # of the mean step


class TraceError(ValueError):
    """A trace that cannot be judged. The message says why, and what to change."""


@dataclass(frozen=True)
class Algebra:
    xp: Any
    """NumPy or `jax.numpy`."""
    top: float
    """The robustness of "true"."""
    margin: Callable[[Any, bool], Any]
    """The robustness of `x > 0` (strict) or of `x >= 0`."""
    minimum: Callable[[Any, Any], Any]
    maximum: Callable[[Any, Any], Any]
    least: Callable[[Any], Any]
    """Over the first axis, which stays."""

    def until(self, early: Element, late: Element) -> Element:
        """Join two stretches, each given as (always p, p until q)."""
        return self.minimum(early[0], late[0]), self.maximum(early[1], self.minimum(early[0], late[1]))


@dataclass
class Reach:
    """The windows of one operator at the instants where its value is needed."""

    instants: Array
    first: Array
    stop: Array
    cut: Array
    """Where the end of the trace leaves the value open."""

    @cached_property
    def inside(self) -> Windows:
        return Windows(self.first - self.first[0], self.stop - self.first[0])

    @cached_property
    def before(self) -> Windows:
        return Windows(self.instants - self.instants[0], self.first - self.instants[0])

    def starts(self, node: stl.Temporal, operand: int) -> Array:
        """Where the operator begins to read an operand. `until` reads its left one from the instant itself."""
        return self.instants if isinstance(node, stl.Until) and operand == 0 else self.first

    def span(self, node: stl.Temporal, operand: int) -> range:
        return range(self.starts(node, operand)[0], self.stop[-1])

    def read(self, node: stl.Temporal, operand: int, chosen: Array) -> Array:
        """For each sample of an operand's span, whether the operator reads it from one of the chosen instants."""
        span = self.span(node, operand)
        samples, counts = np.arange(span.start, span.stop), np.insert(np.cumsum(chosen, axis=0), 0, 0, axis=0)
        begun, ended = (
            np.searchsorted(ends, samples, "right") for ends in (self.starts(node, operand), self.stop)
        )
        return counts[begun] > counts[ended]


class Clock:
    """Time stamps, and the windows found on them so far. Traces with the same stamps share one."""

    def __init__(self, time: Array, finished: bool = True, terminated: bool = False) -> None:
        """If the trace was broken off, not finished, unbounded windows too reach past its end.

        If it has terminated, as an episode does in a terminal state, nothing could have followed.
        """
        time = np.array(time, dtype=float)
        if time.ndim != 1 or not len(time):
            raise TraceError(f"time must be a list of one or more time stamps, but has shape {time.shape}.")
        if not np.isfinite(time).all() or (time[1:] < time[:-1]).any():
            raise TraceError("The time stamps must be finite and must never go back.")
        self.time, self.finished, self.terminated = time, finished, terminated
        self.duration = float(time[-1] - time[0])
        self._slack = min(
            _ROUNDING * max(abs(time[0]), abs(time[-1])), _MAX_SLACK * self.duration / len(time)
        )
        self._reaches: dict[stl.Node, Reach] = {}

    def reused(self, time: Array, finished: bool, terminated: bool) -> "Clock":
        """This clock if it is the one for such a trace, or else a new one."""
        same = (finished, terminated) == (self.finished, self.terminated) and np.array_equal(time, self.time)
        return self if same else Clock(time, finished, terminated)

    def covers(self, horizon: float, instants: Any = 0) -> Any:
        return self.time[instants] + horizon <= self.time[-1] + self._slack

    def horizon(self, node: stl.Node) -> float:
        return node.terminal_horizon if self.terminated else node.horizon

    def ends(self, node: stl.Temporal) -> bool:
        """Whether the operator's window ends with the trace."""
        return self.finished and not node.bounded

    def reach(self, node: stl.Temporal, span: range) -> Reach:
        """A node is always needed over the same span, since it has one place in one formula."""
        if node not in self._reaches:
            instants = np.arange(span.start, span.stop)
            now = self.time[instants]
            first = np.maximum(np.searchsorted(self.time, now + (node.start - self._slack)), instants)
            stop = np.searchsorted(self.time, now + (node.end + self._slack), side="right")
            cut = ~self.covers(self.horizon(node) if self.ends(node) else node.end, instants)
            if len(empty := now[(first >= stop) & ~cut & self.covers(node.start, instants)]):
                raise TraceError(
                    f"No sample lies in the window [{node.start:g}, {node.end:g}] after time {empty[0]:g}. "
                    "Record samples more often, or widen the window."
                )
            if self.terminated and node.obligation and node.bounded:
                cut[:] = False
            self._reaches[node] = Reach(instants, first, stop, cut)
        return self._reaches[node]


@dataclass
class Evaluation:
    """Robustness on signals of shape (time, ...)."""

    algebra: Algebra
    clock: Clock
    atoms: Atoms
    batch: tuple[int, ...] = ()
    premises: dict[stl.Node, Any] = field(default_factory=dict, init=False)
    """The robustness of each premise met, over its span."""

    def bound(self, node: stl.Node, span: range, upper: bool) -> Any:
        """The upper or lower bound at each instant of the span. They are equal where the trace suffices."""
        algebra = self.algebra
        shape = (len(span), *self.batch)
        if not span:
            return algebra.xp.zeros(shape)
        match node:
            case stl.Positive(strict=strict):
                margin = algebra.margin(self.atoms.comparison(node, span), strict)
                return algebra.xp.broadcast_to(margin, shape)
            case stl.Flag():
                return algebra.margin(self.atoms.flag(node, span), True)
            case stl.Not(operands=(operand,)):
                return -self.bound(operand, span, not upper)
            case stl.And() | stl.Or():
                join = algebra.minimum if isinstance(node, stl.And) else algebra.maximum
                return reduce(join, (self.bound(operand, span, upper) for operand in node.operands))
            case stl.Implies(operands=(premise, conclusion)):
                held = self.premises[premise] = self.bound(premise, span, not upper)
                return algebra.maximum(-held, self.bound(conclusion, span, upper))
        assert isinstance(node, stl.Temporal)
        reach = self.clock.reach(node, span)
        universal = isinstance(node, stl.Always)
        inner = universal if self.clock.ends(node) else upper
        if isinstance(node, stl.Until):
            value, best_case = self._until(node, reach, inner)
        else:
            value, best_case = self._extreme(node, reach, inner), algebra.top
        column = (-1, *[1] * len(self.batch))
        if self.clock.terminated and node.obligation:
            empty = (reach.first >= reach.stop).reshape(column)
            missed = algebra.margin(self.atoms.truth(1.0 if universal else -1.0), True)
            value = algebra.xp.where(empty, missed, value)
        if upper == universal or not reach.cut.any():
            return value
        if self.clock.ends(node):
            best_case = algebra.top
        return algebra.xp.where(reach.cut.reshape(column), -best_case if universal else best_case, value)

    def _extreme(self, node: stl.Temporal, reach: Reach, upper: bool) -> Any:
        algebra = self.algebra
        values = self.bound(node.operands[0], reach.span(node, 0), upper)
        universal = isinstance(node, stl.Always)
        if len(reach.instants) == 1 and len(values):
            return algebra.least(values) if universal else -algebra.least(-values)
        return self._fold(reach.inside, values, universal)

    def _fold(self, windows: Windows, values: Any, least: bool) -> Any:
        algebra = self.algebra
        join, identity = (algebra.minimum, algebra.top) if least else (algebra.maximum, -algebra.top)
        return windows.fold(algebra.xp, lambda a, b: (join(a[0], b[0]),), (identity,), (values,))[0]

    def _until(self, node: stl.Until, reach: Reach, upper: bool) -> tuple[Any, Any]:
        """Its value on the samples seen, and the most that it could become with more of them."""
        algebra = self.algebra
        hold, goal = (self.bound(x, reach.span(node, i), upper) for i, x in enumerate(node.operands))
        samples = (hold[reach.first[0] - reach.instants[0] :], goal)
        held, met = reach.inside.fold(algebra.xp, algebra.until, (algebra.top, -algebra.top), samples)
        best_case = algebra.maximum(met, held)
        if node.start == 0:
            return met, best_case
        waited = self._fold(reach.before, hold, least=True)
        return algebra.minimum(waited, met), algebra.minimum(waited, best_case)
