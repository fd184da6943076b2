"""Exact robustness of many traces at once, in NumPy, whose sign is the verdict, and their vacuity."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.requirements.stl import formula as stl
from falsify.requirements.stl.atoms import Atoms
from falsify.requirements.stl.semantics import Algebra, Clock, Evaluation, TraceError

TIE = 1e-300
"""A tie has robustness -TIE under `>` and +TIE under `>=`, so that even then the sign is the truth value."""

_BLOCK = 1 << 15  # samples evaluated together: few enough to stay in the processor's cache
_LISTED = 60  # names of signals in a message
EXACT = Algebra(
    xp=np,
    top=np.inf,
    margin=lambda x, strict: x - TIE if strict else x + TIE,
    minimum=np.minimum,
    maximum=np.maximum,
    least=lambda x: x.min(axis=0, keepdims=True),
)


class SignalError(TraceError):
    """The formula does not fit the signals: the fault is in the requirement, not in one simulation."""


class Robustness(NamedTuple):
    """Of n traces. The bounds differ only if the traces are shorter than the formula's horizon."""

    lower: Array
    upper: Array
    untested: Array
    """(n, premises): whether each of `Formula.premises` never held where it mattered."""


def robustness(
    formula: stl.Formula, clock: Clock, signals: Mapping[str, Array], threshold: float = 0.0
) -> Robustness:
    """Signals have shape (n, time). A trace with a NaN or an infinity in one that is read gets NaN.

    A trace fails below minus the threshold. What is true or false by no margin is put clear of that line.
    """
    check_names(formula, signals)
    given = {name: signals[name] for name in formula.signals}
    used = {name: as_signal(values) for name, values in given.items()}
    _check_kinds(formula, used)
    count = len(used[formula.signals[0]])
    untested = np.empty((count, len(formula.premises)), dtype=bool)
    result = Robustness(np.empty(count), np.empty(count), untested)
    complete = clock.settles(formula)
    size = max(1, _BLOCK // len(clock.time))
    with np.errstate(all="ignore"):
        for start in range(0, count, size):
            rows = slice(start, start + size)
            block = {name: values[rows].T for name, values in used.items()}
            narrow = rounded({name: values[rows].T for name, values in given.items()})
            atoms = Atoms(np, formula, block, threshold, narrow)
            evaluation = Evaluation(EXACT, clock, atoms, result.lower[rows].shape)
            lower = evaluation.bound(formula, range(1), upper=False)[0]
            for column, held in enumerate(_tested(evaluation, formula, range(1), None)):
                untested[rows, column] = ~held
            upper = lower if complete else evaluation.bound(formula, range(1), upper=True)[0]
            broken = np.isnan(lower) | np.isnan(upper)
            for values in block.values():
                if values.dtype.kind == "f":
                    broken |= ~np.isfinite(values).all(axis=0)
            result.lower[rows] = np.where(broken, np.nan, lower)
            result.upper[rows] = np.where(broken, np.nan, upper)
    return result


def _tested(evaluation: Evaluation, node: stl.Node, span: range, matters: Array | None) -> Iterator[Array]:
    """For each of the node's premises, whether it held at an instant at which the formula needed it.

    If not, the trace is vacuous: antecedent failure, after Beer et al. (2001).
    `matters` has shape (span, traces), and is None where no premise further out has ruled out an instant.
    """
    clock = evaluation.clock
    if not node.premises:
        return
    if not span:
        yield from (np.zeros(evaluation.batch, dtype=bool) for _ in node.premises)
    elif isinstance(node, stl.Implies):
        premise, conclusion = node.operands
        held = evaluation.premises[premise] > 0
        if matters is not None:
            held &= matters
        judged = np.count_nonzero(clock.decides(node, slice(span.start, span.stop)))
        yield held[: judged or None].any(axis=0)
        yield from _tested(evaluation, premise, span, matters)
        yield from _tested(evaluation, conclusion, span, held)
    elif isinstance(node, stl.Modal):
        reach = clock.reach(node, span)
        for place, operand in enumerate(node.operands):
            read = None if matters is None else reach.read(node, place, matters)
            yield from _tested(evaluation, operand, reach.span(node, place), read)
    else:
        for operand in node.operands:
            yield from _tested(evaluation, operand, span, matters)


def check_names(formula: stl.Formula, known: Collection[str]) -> None:
    for name in formula.signals:
        if name not in known:
            listed = ", ".join(list(known)[:_LISTED]) + (", ..." if len(known) > _LISTED else "")
            hint = " Test a flag as `crashed` or `not crashed`." if name.lower() in ("true", "false") else ""
            raise SignalError(f"There is no signal '{name}'. The known ones are: {listed}.{hint}")


def as_signal(values: Array) -> Array:
    # Unsigned integers would wrap round in a difference, and float32 would swallow TIE.
    return values if values.dtype.kind == "U" else values.astype(float, copy=False)


def rounded(signals: Mapping[str, Array]) -> dict[str, Array]:
    """Those of less than double precision, moved halfway to the next number that their type can hold."""
    return {
        name: (values.astype(float) + np.nextafter(values, values.dtype.type(0))) / 2
        for name, values in signals.items()
        if values.dtype.kind == "f" and values.itemsize < 8
    }


def _check_kinds(formula: stl.Formula, signals: Mapping[str, Array]) -> None:
    for node in formula.leaves:
        values = signals[node.name]
        labelled = isinstance(node, stl.Flag) and node.label is not None
        if labelled and values.dtype.kind != "U":
            raise SignalError(f"'{node.name}' holds numbers, so it cannot be compared with text.")
        if not labelled and values.dtype.kind == "U":
            raise SignalError(f"'{node.name}' holds text. Compare it with text: {node.name} == 'something'.")
        if isinstance(node, stl.Flag) and not labelled and np.any(np.abs(values * (values - 1)) > 0):
            raise SignalError(f"'{node.name}' is not true or false. Compare it, as in {node.name} > 0.")
