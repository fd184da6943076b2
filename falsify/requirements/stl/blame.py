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
    limit: float | None
    """The number that a lone signal is compared with."""


@dataclass
class _Recorded(Evaluation):
    values: dict[stl.Node, Array] = field(default_factory=dict)
    """Each node's robustness at every instant, and NaN where it was not needed."""

    def bound(self, node: stl.Node, span: range, upper: bool) -> Any:
        value = super().bound(node, span, upper)
        self.values[node] = np.full(len(self.clock.time), np.nan)
        self.values[node][span.start : span.stop] = value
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

    def causes(node: stl.Node, instants: Array, holds: bool, premise: bool) -> Iterator[Blame]:
        """Of the node's holding, or its not holding, at those of the instants where that is so."""
        instants = instants & ((-1 if holds else 1) * recorded.values[node] < -threshold)
        if not instants.any():
            return
        if isinstance(node, stl.Positive | stl.Flag):
            yield Blame(node.signals, instants, premise, _limit(node))
            return
        for place, operand in enumerate(node.operands):
            assumed = isinstance(node, stl.Implies) and place == 0
            within = _windows(clock, node, instants, place) if isinstance(node, stl.Temporal) else instants
            flipped = assumed or isinstance(node, stl.Not)
            yield from causes(operand, within, holds != flipped, premise or assumed)

    return list(causes(formula, np.arange(len(clock.time)) == 0, holds=False, premise=False))


def _windows(clock: Clock, node: stl.Temporal, instants: Array, place: int) -> Array:
    """The samples of an operand that the operator reads from any of these instants."""
    reach = clock.reach(node, range(0))  # The span is already known.
    span, read = reach.span(node, place), np.zeros_like(instants)
    read[span.start : span.stop] = reach.read(node, place, instants[reach.instants])
    return read


def _limit(node: stl.Node) -> float | None:
    match node.operands:
        case (stl.Apply(function="subtract", operands=(stl.Signal(), other) | (other, stl.Signal())),):
            match other:
                case stl.Number(value=value):
                    return value
                case stl.Apply(function="negative", operands=(stl.Number(value=value),)):
                    return -value
    return None
