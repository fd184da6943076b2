"""Robustness (Fainekos and Pappas, 2009; Donze and Maler, 2010), once for exact and for smooth arithmetic.

With W(i) the samples j >= i whose time lies in t_i + [a, b]:

    always[a,b] p      min over j in W(i) of p(j)
    eventually[a,b] p  max over j in W(i) of p(j)
    p until[a,b] q     max over j in W(i) of min(q(j), min over i <= k < j of p(k))
    p unless[a,b] q    max(p until[a,b] q, always[0,b] p)

`historically`, `once` and `since` are the first three with time reversed. The window of `next` and `prev` is the
neighbouring sample. Nothing came before the trace, so a window that lies there is true or false by no margin.

Where a window reaches past the end of the trace, only a lower and an upper bound are known. An unbounded
window ends with the trace: `always` holds unless it is seen to fail there, and `eventually` and `until` fail
unless they are seen to hold. A trace that has terminated has no sequel, so an obligation fails unless it is
seen to be met. At the last sample, `next` is open like any bounded window, and `s_next` is false.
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

    def since(self, early: Element, late: Element) -> Element:
        return self.until(late, early)


@dataclass
class Reach:
    """The windows of one operator at the instants where its value is needed."""

    instants: Array
    first: Array
    stop: Array
    cut: Array
    """Where the end of the trace leaves the value open."""
    void: Array
    """Where the window lies outside the trace, and no sample can come to fill it."""

    @cached_property
    def inside(self) -> Windows:
        return Windows(self.first - self.first[0], self.stop - self.first[0])

    @cached_property
    def before(self) -> Windows:
        """From each instant up to its window."""
        return Windows(self.instants - self.instants[0], self.first - self.instants[0])

    @cached_property
    def after(self) -> Windows:
        """From each window in the past up to and including its instant."""
        return Windows(self.stop - self.first[0], self.instants + 1 - self.first[0])

    def limits(self, node: stl.Modal, operand: int) -> tuple[Array, Array]:
        """Where the operator begins and stops reading an operand. A left one is read from the instant itself."""
        if operand == len(node.operands) - 1:
            return self.first, self.stop
        return (self.first, self.instants + 1) if node.past else (self.instants, self.stop)

    def span(self, node: stl.Modal, operand: int) -> range:
        first, stop = self.limits(node, operand)
        return range(first[0], stop[-1])

    def read(self, node: stl.Modal, operand: int, chosen: Array) -> Array:
        """For each sample of an operand's span, whether the operator reads it from one of the chosen instants."""
        span = self.span(node, operand)
        if len(chosen) == 1:
            return chosen.repeat(len(span), axis=0)
        counts = np.zeros((len(chosen) + 1, *chosen.shape[1:]), dtype=np.intp)
        chosen.cumsum(axis=0, out=counts[1:])
        begun, ended = (
            np.bincount(ends - span.start, minlength=len(span))[: len(span)].cumsum()
            for ends in self.limits(node, operand)
        )
        return counts.take(begun, axis=0) > counts.take(ended, axis=0)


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
        self._latests: dict[stl.Node, float] = {}

    def reused(self, time: Array, finished: bool, terminated: bool) -> "Clock":
        """This clock if it is the one for such a trace, or else a new one."""
        same = (finished, terminated) == (self.finished, self.terminated) and np.array_equal(time, self.time)
        return self if same else Clock(time, finished, terminated)

    def covers(self, horizon: float, instants: Any = 0) -> Any:
        return self.time[instants] + horizon <= self.time[-1] + self._slack

    def decides(self, node: stl.Node, instants: Any = 0) -> Any:
        """Whether the trace goes on for long enough. If it has terminated, no obligation is waited for."""
        return self.time[instants] <= self._latest(node) + self._slack

    def settles(self, node: stl.Node, instant: int = 0) -> bool:
        """Whether the two bounds are sure to be equal up to this instant."""
        return self.finished and not self.terminated and bool(self.decides(node, instant))

    def _latest(self, node: stl.Node) -> float:
        """The last time at which the trace decides the node."""
        if not node.temporal:
            return float(self.time[-1])
        if node not in self._latests:
            latest = min(map(self._latest, node.operands))
            if isinstance(node, stl.Temporal) and not self._closes(node):
                latest -= node.lookahead
            elif isinstance(node, stl.Step) and not node.past:
                reached = self.time[self.time <= latest + self._slack]
                if len(reached) < len(self.time) or not self._closes(node):
                    latest = reached[reached < reached[-1:]].max(initial=-np.inf)
            self._latests[node] = latest
        return self._latests[node]

    def _closes(self, node: stl.Temporal | stl.Step) -> bool:
        """Whether the operator waits for no sample beyond the trace."""
        strong = self.finished and isinstance(node, stl.StrongNext)
        return node.past or strong or (self.terminated and node.obligation)

    def ends(self, node: stl.Modal) -> bool:
        """Whether the operator's window ends with the trace."""
        return self.finished and isinstance(node, stl.Temporal) and not node.past and not node.bounded

    def reach(self, node: stl.Modal, span: range) -> Reach:
        """A node is always needed over the same span, since it has one place in one formula."""
        if node not in self._reaches:
            self._reaches[node] = self._reach(node, np.arange(span.start, span.stop))
        return self._reaches[node]

    def _reach(self, node: stl.Modal, instants: Array) -> Reach:
        nowhere = np.zeros(len(instants), dtype=bool)
        if isinstance(node, stl.Temporal):
            first, stop, cut = self._window(node, instants)
        elif isinstance(node, stl.Step):
            neighbours = instants + (-1 if node.past else 1)
            first, stop = np.clip([neighbours, neighbours + 1], 0, len(self.time))
            cut = first == stop
        else:
            return Reach(instants, np.maximum(instants - 1, 0), instants + 1, nowhere, nowhere)
        if not self._closes(node):
            return Reach(instants, first, stop, cut, nowhere)
        # The left operand of `unless` is read even if the window is empty.
        void = nowhere if isinstance(node, stl.Unless) else first >= stop
        unbounded = isinstance(node, stl.Temporal) and not node.bounded
        return Reach(instants, first, stop, cut if unbounded else nowhere, void)

    def _window(self, node: stl.Temporal, instants: Array) -> tuple[Array, Array, Array]:
        """The `first`, `stop` and `cut` of a `Reach`."""
        now = self.time[instants]
        low, high = (-node.end, -node.start) if node.past else (node.start, node.end)
        first = np.searchsorted(self.time, now + (low - self._slack))
        stop = np.searchsorted(self.time, now + (high + self._slack), side="right")
        if node.past:
            stop, cut = np.minimum(stop, instants + 1), np.zeros(len(now), dtype=bool)
            within = stop > 0
        else:
            first = np.maximum(first, instants)
            cut = ~(self.decides(node, instants) if self.ends(node) else self.covers(node.end, instants))
            within = ~cut & self.covers(node.start, instants)
        if len(empty := now[(first >= stop) & within]):
            raise TraceError(
                f"No sample lies in the window [{node.start:g}, {node.end:g}] {'before' if node.past else 'after'} "
                f"time {empty[0]:g}. Record samples more often, or widen the window."
            )
        return first, stop, cut


@dataclass
class Evaluation:
    """Robustness on signals of shape (time, ...)."""

    algebra: Algebra
    clock: Clock
    atoms: Atoms
    batch: tuple[int, ...] = ()
    premises: dict[stl.Node, Any] = field(default_factory=dict, init=False)
    """The robustness of each premise met, over its span."""
    _shared: dict[tuple[stl.Node, bool], Any] = field(default_factory=dict, init=False)

    def bound(self, node: stl.Node, span: range, upper: bool) -> Any:
        """The upper or lower bound at each instant of the span. They are equal where the trace suffices."""
        algebra = self.algebra
        shape = (len(span), *self.batch)
        if not span:
            return algebra.xp.zeros(shape)
        match node:
            case stl.Positive(strict=strict):
                margin = algebra.margin(self.atoms.comparison(node, span), strict)
                return margin if np.shape(margin) == shape else algebra.xp.broadcast_to(margin, shape)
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
            case stl.Iff():
                p, q = (self._signs(operand, span, upper) for operand in node.operands)
                return algebra.minimum(algebra.maximum(p[1], q[0]), algebra.maximum(p[0], q[1]))
        assert isinstance(node, stl.Modal)
        reach = self.clock.reach(node, span)
        if isinstance(node, stl.Edge):
            return self._edge(node, reach, upper)
        inner = node.universal if self.clock.ends(node) else upper
        # The value on the samples seen, and the furthest that more of them could move it.
        furthest = -algebra.top if node.universal else algebra.top
        if isinstance(node, stl.Since):
            value = self._since(node, reach, inner)
        elif isinstance(node, stl.Until | stl.Unless):
            strong, weak = self._until(node, reach, inner)
            value, other = (weak, strong) if node.universal else (strong, weak)
            furthest = furthest if self.clock.ends(node) else other
        else:
            value = self._extreme(node, reach, inner)
        if reach.void.any():
            truth = algebra.margin(self.atoms.truth(1.0 if node.universal else -1.0), True)
            value = self._where(reach.void, truth, value)
        if upper == node.universal or not reach.cut.any():
            return value
        return self._where(reach.cut, furthest, value)

    def _where(self, instants: Array, there: Any, elsewhere: Any) -> Any:
        return self.algebra.xp.where(instants.reshape(-1, *[1] * len(self.batch)), there, elsewhere)

    def _signs(self, node: stl.Node, span: range, upper: bool) -> tuple[Any, Any]:
        """The bound of p and of `not p`. They are kept, or each level of nesting would double the work."""
        sides = (True, True) if self.clock.settles(node, span[-1]) else (upper, not upper)
        for side in sides:
            if (node, side) not in self._shared:
                self._shared[node, side] = self.bound(node, span, side)
        return self._shared[node, sides[0]], -self._shared[node, sides[1]]

    def _edge(self, node: stl.Edge, reach: Reach, upper: bool) -> Any:
        signs = self._signs(node.operands[0], reach.span(node, 0), upper)
        new, old = signs if isinstance(node, stl.Rise) else signs[::-1]
        before = self._where(reach.instants == 0, self.algebra.top, old[reach.first - reach.first[0]])
        return self.algebra.minimum(new[reach.instants - reach.first[0]], before)

    def _extreme(self, node: stl.Modal, reach: Reach, upper: bool) -> Any:
        algebra = self.algebra
        values = self.bound(node.operands[0], reach.span(node, 0), upper)
        if len(reach.instants) == 1 and len(values):
            return algebra.least(values) if node.universal else -algebra.least(-values)
        return self._fold(reach.inside, values, node.universal)

    def _fold(self, windows: Windows, values: Any, least: bool) -> Any:
        algebra = self.algebra
        join, identity = (algebra.minimum, algebra.top) if least else (algebra.maximum, -algebra.top)
        return windows.fold(algebra.xp, lambda a, b: (join(a[0], b[0]),), (identity,), (values,))[0]

    def _since(self, node: stl.Since, reach: Reach, upper: bool) -> Any:
        algebra = self.algebra
        hold, goal = (self.bound(x, reach.span(node, i), upper) for i, x in enumerate(node.operands))
        samples = (hold[: len(goal)], goal)
        _, met = reach.inside.fold(algebra.xp, algebra.since, (algebra.top, -algebra.top), samples)
        return met if node.start == 0 else algebra.minimum(self._fold(reach.after, hold, least=True), met)

    def _until(self, node: stl.Temporal, reach: Reach, upper: bool) -> tuple[Any, Any]:
        """`until` and `unless` on the samples seen. With more of them, both lie between the two."""
        algebra = self.algebra
        hold, goal = (self.bound(x, reach.span(node, i), upper) for i, x in enumerate(node.operands))
        samples = (hold[reach.first[0] - reach.instants[0] :], goal)
        held, met = reach.inside.fold(algebra.xp, algebra.until, (algebra.top, -algebra.top), samples)
        best_case = algebra.maximum(met, held)
        if node.start == 0:
            return met, best_case
        waited = self._fold(reach.before, hold, least=True)
        return algebra.minimum(waited, met), algebra.minimum(waited, best_case)
