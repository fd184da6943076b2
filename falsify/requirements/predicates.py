"""A formula's predicates over time, and from them a distance to violation that guides a search.

Robustness is a poor guide. Its min and max let a predicate in large units mask one in small units, and a mode has no
margin at all. So the simulator's side reduces each predicate to a few numbers, and the search divides those by their
spread. Verdicts never come from here.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.requirements.stl import formula as stl
from falsify.requirements.stl.atoms import Atoms
from falsify.requirements.stl.exact import as_signal
from falsify.requirements.stl.semantics import Algebra, Clock, Evaluation

BINS = 64
"""The stretches of time that a trace is reduced to."""
MODE_GAP = 3.0
"""How far from holding a mode in a premise counts when it does not hold, in spreads of a numeric predicate."""
FAR = 1e12
"""The distance, squared, of what no change could violate."""

ADDITIVE = Algebra(
    xp=np,
    top=FAR,
    margin=lambda x, strict: x * np.abs(x),
    minimum=lambda a, b: np.minimum(a, b) + np.minimum(np.maximum(a, b), 0),
    maximum=lambda a, b: np.maximum(a, b) + np.maximum(np.minimum(a, b), 0),
    least=lambda x: np.maximum(x.min(axis=0, keepdims=True), 0) + np.minimum(x, 0).sum(axis=0, keepdims=True),
)
"""On signed squares. To break `p or q`, both must break, so their distances add (Claessen et al., 2018)."""


class Predicate(NamedTuple):
    node: stl.Positive | stl.Flag
    polarity: int
    """1 if the formula gains by its being true, and -1 if by its being false."""
    least: bool
    """Whether the nearest temporal operator heeds its least value, or else its greatest."""

    @property
    def mode(self) -> bool:
        return isinstance(self.node, stl.Flag) or self.node.equality


class Predicates:
    def __init__(self, formula: stl.Formula) -> None:
        self.formula = formula
        self.members: list[Predicate] = []
        self._places: dict[str, int] = {}
        self._skeleton = self._extract(formula, polarity=1, least=True, assumed=False)
        temporal = (node for node in formula.walk() if isinstance(node, stl.Temporal))
        self._horizon = formula.horizon if all(node.bounded for node in temporal) else np.inf

    def __len__(self) -> int:
        return len(self.members)

    def blank(self, count: int) -> Array:
        return np.full((count, 1 + len(self), BINS), np.nan, np.float32)

    def sample(self, time: Array, signals: Mapping[str, Array], threshold: float) -> Array:
        """From signals (n, time), each bin's start and then each predicate's margin in it: (n, 1 + predicates, BINS).

        The first start is the trace's first stamp. The others count from it, or single precision might not tell them
        apart. A trace with fewer samples repeats its last bin.
        """
        origin = time[0]
        time = time[: np.searchsorted(time, origin + self._horizon) + 1] - origin
        starts = np.arange(len(time))
        if len(time) > BINS:
            starts = np.unique(np.searchsorted(time, np.linspace(0, time[-1], BINS)).clip(max=len(time) - 1))
        columns = {name: as_signal(signals[name][:, : len(time)]).T for name in self.formula.signals}
        atoms, sampled = Atoms(np, self.formula, columns), self.blank(len(signals[self.formula.signals[0]]))
        bins = np.arange(BINS).clip(max=len(starts) - 1)
        sampled[:, 0] = np.r_[origin, time[starts][bins[1:]]]
        with np.errstate(all="ignore"):
            for place, member in enumerate(self.members, 1):
                margin = _margin(member, atoms, time, len(sampled), threshold)
                extreme = np.minimum if member.least else np.maximum
                sampled[:, place] = extreme.reduceat(margin, starts)[bins].T
        return sampled

    def distance(self, time: Array) -> "Distance":
        """For predicates that are given at these times.

        They stop at the horizon, if there is one. A window that reaches past it must not be left open.
        """
        clock = Clock(time, terminated=self._horizon < np.inf)
        return Distance(_widened(self._skeleton, np.diff(time).max(initial=0)), clock)

    def _extract(self, node: Any, polarity: int, least: bool, assumed: bool) -> stl.Formula:
        """The formula with a flag in place of each predicate, named by its place among the `members`."""
        if isinstance(node := _unfolded(node), stl.Positive | stl.Flag):
            member = Predicate(node, polarity, least)
            if member.mode:  # One series serves all its uses, and keeps even a pulse of one sample.
                member = member._replace(least=False)
            key = repr(node.operands or node) + ("" if member.mode else f"{polarity}{least}")
            if (place := self._places.setdefault(key, len(self))) == len(self):
                self.members.append(member)
            return stl.Flag((), str(place), "assumed" if assumed and member.mode else None)
        alternative = isinstance(node, stl.Or if polarity > 0 else stl.And)
        operands = []
        for place, operand in enumerate(node.operands):
            premise = isinstance(node, stl.Implies) and place == 0
            if isinstance(node, stl.Temporal):
                least = place == 0 if len(node.operands) == 2 else node.universal
            flip = premise or isinstance(node, stl.Not)
            inner = -polarity if flip else polarity
            operands.append(self._extract(operand, inner, least != flip, assumed or premise or alternative))
        return replace(node, operands=tuple(operands))


@dataclass(frozen=True)
class Distance:
    skeleton: stl.Formula
    clock: Clock

    def __call__(self, margins: Array) -> Array:
        """From margins (n, predicates, time) in their spreads, how far each trace is from violation, or beyond it."""
        atoms: Any = _Margins(margins.transpose(1, 2, 0))
        evaluation = Evaluation(ADDITIVE, self.clock, atoms, (len(margins),))
        square = evaluation.bound(self.skeleton, range(1), upper=True)[0]
        return np.sign(square) * np.sqrt(np.abs(square))


class _Margins(NamedTuple):
    values: Array

    def truth(self, sign: float) -> float:
        return sign * MODE_GAP

    def flag(self, node: stl.Flag, span: range) -> Array:
        values = self.values[int(node.name), span.start : span.stop]
        return values + MODE_GAP * np.sign(values) if node.label else values


def elapsed(sampled: Array) -> Array:
    """For what `Predicates.sample` gave, the time from the trace's start to each bin's: (n, BINS)."""
    return np.where(np.arange(BINS) > 0, sampled[:, 0], 0)


def _unfolded(node: stl.Formula) -> stl.Formula:
    """`abs(x) < y` as `x < y and -x < y`, since a model predicts x better than its size."""
    if isinstance(node, stl.Positive) and not node.equality:
        sides = node.operands[0].operands
        for place, side in enumerate(sides):
            if isinstance(side, stl.Apply) and side.function == "abs":
                parts = []
                for signed in (side.operands[0], stl.Apply(side.operands, "negative")):
                    pair = (sides[0], signed) if place else (signed, sides[1])
                    parts.append(replace(node, operands=(stl.Apply(pair, "subtract"),)))
                return (stl.And if place else stl.Or)(tuple(parts))
    return node


def _widened(node: Any, step: float) -> Any:
    """A copy in which every window holds a sample. A widened one ends with a trace that has terminated."""
    node = replace(node, operands=tuple(_widened(operand, step) for operand in node.operands))
    if isinstance(node, stl.Temporal) and node.start:
        return replace(node, end=max(node.end, node.start + step), obligation=True)
    return node


def _margin(member: Predicate, atoms: Atoms, time: Array, count: int, threshold: float) -> Array:
    node, span, shape = member.node, range(len(time)), (len(time), count)
    if isinstance(node, stl.Flag):
        return _time_margin(atoms.holds(node, span), time)
    margin = np.broadcast_to(atoms.difference(node, span), shape)
    if node.equality:
        miss = np.abs(margin).min(axis=0)
        return _time_margin(margin == 0, time) - miss / (1 + miss)
    # Between whole numbers, a tie is half a step from the other verdict.
    tie = (margin == 0) & atoms.whole(node)
    return np.where(tie, -0.5 if node.strict else 0.5, margin) + member.polarity * threshold


def _time_margin(holds: Array, time: Array) -> Array:
    """Time robustness (Donze and Maler, 2010): the share of the trace until a truth value (time, n) next changes.

    After its last change it is 1, and rises with the time since. If there is none, it is 2.
    """
    share = (time / (time[-1] or 1))[:, None]
    changes = np.diff(holds, axis=0, prepend=holds[:1])
    ahead = np.minimum.accumulate(np.where(changes, share, np.inf)[::-1])[::-1]
    until = np.vstack([ahead[1:], np.full_like(ahead[:1], np.inf)]) - share
    since = share - np.maximum.accumulate(np.where(changes, share, -np.inf))
    return np.where(holds, 1, -1) * np.where(np.isfinite(until), until, 1 + np.minimum(since, 1))
