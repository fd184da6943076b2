"""What the judge found of each scenario and each requirement."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from falsify.core.arrays import Array

_LAST_BIT = 62  # of an int64, below its sign


class Verdicts(NamedTuple):
    """Of n scenarios and k requirements. NaN marks what could not be judged."""

    cost: Array
    robustness: Array
    """(n, k)"""
    untested: Array
    """(n, k): a bit for each of the requirement's premises, set if it never held."""
    unseen: Array
    """(n, k): a bit for each text that the requirement compares a signal with, set if it never occurred."""
    messages: dict[int, str]
    """By row, for those whose cost is NaN."""
    shadowing: tuple[str, ...] = ()
    """The signals that were read from the simulator, though an input has the same name."""
    predicates: Mapping[str, Array] = {}
    """By requirement, its predicates over time, if they were asked for."""

    def put(self, rows: Array | slice, part: "Verdicts") -> None:
        self.cost[rows], self.robustness[rows] = part.cost, part.robustness
        self.untested[rows], self.unseen[rows] = part.untested, part.unseen
        for name, sampled in part.predicates.items():
            self.predicates[name][rows] = sampled
        for row, text in part.messages.items():
            self.messages[rows.start + row if isinstance(rows, slice) else int(rows[row])] = text

    def err(self, rows: slice, message: str) -> None:
        self.messages.update(dict.fromkeys(range(rows.start, rows.stop), message))


def as_bits(flags: Array) -> Array:
    """Rows of flags (n, m) as whole numbers. Those past the last bit share it."""
    return np.bitwise_or.reduce(flags << _places(flags.shape[1]), axis=1)


def always_set(bits: Array, count: int) -> Array:
    """Which of `count` flags are set in every row."""
    return (np.bitwise_and.reduce(bits) >> _places(count)) & 1 == 1


def _places(count: int) -> Array:
    return np.minimum(np.arange(count), _LAST_BIT)
