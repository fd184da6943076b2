"""Which instants of which signals make a requirement fail: after Ferrere, Maler and Nickovic (2015)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.requirements.stl import formula as stl
from falsify.requirements.stl.atoms import Atoms
from falsify.requirements.stl.exact import EXACT, as_signal, rounded
from falsify.requirements.stl.semantics import Clock, Evaluation


class Blame(NamedTuple):
    """One comparison's part in a violation."""

    signals: tuple[str, ...]
    instants: Array
    """For each sample, whether it is among the causes."""
    premise: bool
    """Whether it only made the requirement apply."""
    comparison: stl.Node


@dataclass
class _Recorded(Evaluation):
    values: dict[stl.Node, Array] = field(default_factory=dict)
    """Each node's upper bound and its negation's, shape (time, 2), and NaN where they were not needed.

    If only one bound was needed, it stands for both.
    """

    def bound(self, node: stl.Node, span: range, upper: bool) -> Any:
        value = super().bound(node, span, upper)
        rows = slice(span.start, span.stop)
        if node not in self.values:
            self.values[node] = np.full((len(self.clock.time), 2), np.nan)
            self.values[node][rows] = np.column_stack([value, -value])
        self.values[node][rows, 0 if upper else 1] = value if upper else -value
        return value


def blame(formula: stl.Formula, signals: Mapping[str, Array], threshold: float = 0.0) -> list[Blame]:
    """For one trace with its `time`, which has failed: its robustness is below minus the threshold.

    If it would not have failed with a sequel, it has terminated, and the obligations that it left open are blamed.
    """
    used = {name: as_signal(signals[name]) for name in formula.signals}
    atoms, time = Atoms(np, formula, used, threshold, rounded(signals)), signals["time"]
    return _blame(atoms, Clock(time)) or _blame(atoms, Clock(time, terminated=True))


def _blame(atoms: Atoms, clock: Clock) -> list[Blame]:
    formula, threshold, recorded = atoms.formula, atoms.threshold, _Recorded(EXACT, clock, atoms)
    with np.errstate(all="ignore"):
        recorded.bound(formula, range(1), upper=True)

    def causes(node: stl.Node, asked: Array, premise: bool) -> Iterator[Blame]:
        """Of the node's failing (first column) and holding (second), at the instants asked where that is so."""
        asked = asked & (recorded.values[node] < -threshold)
        if not asked.any():
            return
        if isinstance(node, stl.Positive | stl.Flag):
            yield Blame(node.signals, asked[:, 0] | asked[:, 1], premise, node)
            return
        for place, operand in enumerate(node.operands):
            assumed = isinstance(node, stl.Implies) and place == 0
            yield from causes(operand, _passed_on(clock, node, asked, place), premise or assumed)

    start = np.zeros((len(clock.time), 2), dtype=bool)
    start[0, 0] = True
    return list(causes(formula, start, premise=False))


def _passed_on(clock: Clock, node: stl.Node, asked: Array, place: int) -> Array:
    """Where an operand's failing and holding may be the cause of the node's."""
    flipped, read = asked[:, ::-1], np.zeros_like(asked)
    match node:
        case stl.Not() | stl.Implies() if place == 0:
            return flipped
        case stl.Iff():
            return asked | flipped
        case stl.Edge():
            now, before = (asked, flipped) if isinstance(node, stl.Rise) else (flipped, asked)
            read[:-1] = before[1:]
            return now | read
        case stl.Modal():
            reach = clock.reach(node, range(0))  # The span is already known.
            span = reach.span(node, place)
            read[span.start : span.stop] = reach.read(node, place, asked[reach.instants])
            return read
    return asked
