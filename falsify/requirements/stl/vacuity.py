"""Which implications a trace has tested: antecedent failure, after Beer et al. (2001)."""

from collections.abc import Iterator

import numpy as np

from falsify.core.arrays import Array
from falsify.requirements.stl import formula as stl
from falsify.requirements.stl.semantics import Evaluation


def tested(evaluation: Evaluation, node: stl.Node, span: range, matters: Array | None) -> Iterator[Array]:
    """For each of the node's premises, whether it held at an instant at which the formula needed it.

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
        judged = np.count_nonzero(clock.covers(clock.horizon(node), slice(span.start, span.stop)))
        yield held[: judged or None].any(axis=0)
        yield from tested(evaluation, premise, span, matters)
        yield from tested(evaluation, conclusion, span, held)
    elif isinstance(node, stl.Temporal):
        reach = clock.reach(node, span)
        for place, operand in enumerate(node.operands):
            first = reach.instants if isinstance(node, stl.Until) and place == 0 else reach.first
            read = None if matters is None else _within(matters, first, reach.stop)
            yield from tested(evaluation, operand, range(first[0], reach.stop[-1]), read)
    else:
        for operand in node.operands:
            yield from tested(evaluation, operand, span, matters)


def _within(chosen: Array, first: Array, stop: Array) -> Array:
    """For each sample from the first window to the last, whether it lies in a chosen window."""
    samples = np.arange(first[0], stop[-1])
    counts = np.insert(np.cumsum(chosen, axis=0), 0, 0, axis=0)
    return counts[np.searchsorted(first, samples, "right")] > counts[np.searchsorted(stop, samples, "right")]
