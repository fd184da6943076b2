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
            read = None if matters is None else reach.read(node, place, matters)
            yield from tested(evaluation, operand, reach.span(node, place), read)
    else:
        for operand in node.operands:
            yield from tested(evaluation, operand, span, matters)
