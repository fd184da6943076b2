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
    failing: dict[stl.Node, Array] = field(default_factory=dict)
    """Where each node's upper bound fails and where its negation's does, shape (2, time), as far as they were needed.

    If only one bound was needed, it stands for both.
    """

    def bound(self, node: stl.Node, span: range, upper: bool) -> Any:
        value = super().bound(node, span, upper)
        sides = (0 if upper else 1,) if node in self.failing else (0, 1)
        failing = self.failing.setdefault(node, np.zeros((2, len(self.clock.time)), dtype=bool))
        for side in sides:
            failing[side, span.start : span.stop] = (-value if side else value) < -self.atoms.threshold
        return value


def blame(
    formula: stl.Formula, signals: Mapping[str, Array], threshold: float = 0.0, clock: Clock | None = None
) -> list[Blame]:
    """For one trace with its `time`, which has failed: its robustness is below minus the threshold.

    If it would not have failed with a sequel, it has terminated, and the obligations that it left open are blamed.
    The `clock` that it was judged on saves finding the windows again.
    """
    used = {name: as_signal(signals[name]) for name in formula.signals}
    atoms, time = Atoms(np, formula, used, threshold, rounded(signals)), signals["time"]
    clock = clock.reused(time, finished=True, terminated=False) if clock else Clock(time)
    return _blame(atoms, clock) or _blame(atoms, Clock(time, terminated=True))


def _blame(atoms: Atoms, clock: Clock) -> list[Blame]:
    formula, recorded = atoms.formula, _Recorded(EXACT, clock, atoms)
    with np.errstate(all="ignore"):
        recorded.bound(formula, range(1), upper=True)

    def causes(node: stl.Node, asked: Array, premise: bool) -> Iterator[Blame]:
        """Of the node's failing (first row) and holding (second), at the instants asked where that is so."""
        asked = asked & recorded.failing[node]
        if not asked.any():
            return
        if isinstance(node, stl.Positive | stl.Flag):
            yield Blame(node.signals, asked[0] | asked[1], premise, node)
            return
        for place, operand in enumerate(node.operands):
            assumed = isinstance(node, stl.Implies) and place == 0
            yield from causes(operand, _passed_on(clock, node, asked, place), premise or assumed)

    start = np.zeros((2, len(clock.time)), dtype=bool)
    start[0, 0] = True
    return list(causes(formula, start, premise=False))


def _passed_on(clock: Clock, node: stl.Node, asked: Array, place: int) -> Array:
    """Where an operand's failing and holding may be the cause of the node's."""
    flipped, read = asked[::-1], np.zeros(asked.shape, dtype=bool)
    match node:
        case stl.Not() | stl.Implies() if place == 0:
            return flipped
        case stl.Iff():
            return asked | flipped
        case stl.Edge():
            now, before = (asked, flipped) if isinstance(node, stl.Rise) else (flipped, asked)
            read[:, :-1] = before[:, 1:]
            return now | read
        case stl.Modal():
            reach = clock.reach(node, range(0))  # The span is already known.
            span = reach.span(node, place)
            for side, chosen in enumerate(asked[:, reach.instants[0] : reach.instants[-1] + 1]):
                if chosen.any():
                    read[side, span.start : span.stop] = reach.read(node, place, chosen)
            return read
    return asked
