"""The margins of a formula's comparisons and flags, at each instant.

A test of a mode, such as `gear == 3`, is true or false and lends no margin, like an input in the output
robustness of Ferrere et al. (2019). They give it an infinite value. Here it lies just beyond every margin in
its trace, so that min and max still pass it over, and a robustness that it decides is finite.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import and_
from typing import Any

import numpy as np

from falsify.requirements.stl import formula as stl


@dataclass
class Atoms:
    """On signals of shape (time, ...)."""

    xp: Any
    """NumPy or `jax.numpy`."""
    formula: stl.Formula
    signals: Mapping[str, Any]
    threshold: float = 0.0
    rounded: Mapping[str, Any] = field(default_factory=dict)
    """The signals that came in less than double precision, each moved by as much as rounding may have."""

    def flag(self, node: stl.Flag, span: range) -> Any:
        return self.truth(self.xp.where(self.holds(node, span), 1.0, -1.0))

    def holds(self, node: stl.Flag, span: range) -> Any:
        return self.signals[node.name][span.start : span.stop] == (1 if node.label is None else node.label)

    def comparison(self, node: stl.Positive, span: range) -> Any:
        margin = self.difference(node, span)
        if node.equality:
            margin = -abs(margin)
        elif not node.optional:
            return margin
        tie = margin == 0
        mode = self._tests_mode(node, tie)
        if self.xp is np and not np.count_nonzero(mode):  # JAX cannot branch on values.
            return margin
        return self.xp.where(
            mode, self.truth(self.xp.where(tie, -1.0 if node.strict else 1.0, margin)), margin
        )

    def truth(self, distance: Any) -> Any:
        """Of this sign, and beyond every margin and the threshold. Its size still says how near a mode is."""
        return distance + self.xp.sign(distance) * self._beyond

    @cached_property
    def _beyond(self) -> Any:
        xp, widest = self.xp, 0.0
        for node in self.formula.walk():
            if isinstance(node, stl.Positive) and not node.equality and node.signals:
                size = abs(self._term(node.operands[0], slice(None), self.signals))
                widest = xp.maximum(widest, xp.where(xp.isfinite(size), size, 0).max(axis=0))
        return widest + abs(self.threshold)

    def _tests_mode(self, node: stl.Positive, tie: Any) -> Any:
        if node.equality:
            return node.optional or self.whole(node) | tie
        whole = self.whole(node)
        if self.xp is np and not np.count_nonzero(whole):
            return node.premise and tie
        # Where every signal is whole, nothing tells a gear from a speed, and only a tie gives up its margin.
        return (whole & ~self.whole(self.formula)) | (tie & (whole | node.premise))

    def whole(self, node: stl.Node) -> Any:
        """The traces in which the node reads nothing but whole numbers."""
        numbers = [self.signals[name] for name in node.signals if self.signals[name].dtype.kind != "U"]
        return reduce(and_, ((x == self.xp.rint(x)).all(axis=0) for x in numbers), np.True_)

    def difference(self, node: stl.Positive, span: range) -> Any:
        """Zero where the rounding of its signals accounts for it."""
        (term,), rows = node.operands, slice(span.start, span.stop)
        value = self._term(term, rows, self.signals)
        if not (narrow := [name for name in node.signals if name in self.rounded]):
            return value
        moved = (self._term(term, rows, {**self.signals, name: self.rounded[name]}) for name in narrow)
        return self.xp.where(abs(value) < sum(abs(other - value) for other in moved), 0.0, value)

    def _term(self, node: stl.Node, rows: slice, signals: Mapping[str, Any]) -> Any:
        if isinstance(node, stl.Number):
            return node.value
        if isinstance(node, stl.Signal):
            return signals[node.name][rows]
        assert isinstance(node, stl.Apply)
        function = getattr(self.xp, node.function)
        operands = [self._term(operand, rows, signals) for operand in node.operands]
        return function(*operands) if len(operands) == 1 else reduce(function, operands)
