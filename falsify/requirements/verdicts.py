"""What the judge found of each scenario and each requirement."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from falsify.core.arrays import Array

_LAST_BIT = 62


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
    gradient: Array | None = None
    signals: dict[str, Array] | None = None
    """Of the first scenario, when asked for."""
    measures: Array | None = None
    """(n, measures), when asked for."""
    shadowing: tuple[str, ...] = ()
    """The signals that were read from the simulator, though an input has the same name."""
    drew: bool = False
    """Whether the simulator drew from a global random generator, when asked for."""

    @staticmethod
    def blank(count: int, requirements: int) -> "Verdicts":
        """Of scenarios that nothing is known of."""
        shape = (count, requirements)
        return Verdicts(
            np.full(count, np.nan), np.full(shape, np.nan), np.full(shape, -1), np.full(shape, -1), {}
        )

    def put(self, rows: Array | slice, part: "Verdicts") -> None:
        for column, values in zip(self[:4], part[:4], strict=True):
            column[rows] = values
        for row, text in part.messages.items():
            self.messages[rows.start + row if isinstance(rows, slice) else int(rows[row])] = text

    @staticmethod
    def concatenate(parts: Sequence["Verdicts"]) -> "Verdicts":
        first, ends = parts[0], np.cumsum([0, *(len(part.cost) for part in parts)]).tolist()
        whole = Verdicts.blank(ends[-1], first.robustness.shape[1])
        for rows, part in zip(map(slice, ends, ends[1:]), parts, strict=True):
            whole.put(rows, part)
        slopes = [part.gradient for part in parts if part.gradient is not None]
        return whole._replace(
            gradient=np.concatenate(slopes) if slopes else None,
            signals=first.signals,
            measures=_measures(parts),
            shadowing=first.shadowing,
        )


def _measures(parts: Sequence[Verdicts]) -> Array | None:
    """A part whose scenarios all erred has no measures."""
    if not (width := max((p.measures.shape[1] for p in parts if p.measures is not None), default=0)):
        return None
    return np.concatenate(
        [np.full((len(p.cost), width), np.nan) if p.measures is None else p.measures for p in parts]
    )


def as_bits(flags: Array) -> Array:
    """Rows of flags (n, m) as whole numbers. Those past the last bit share it."""
    return np.bitwise_or.reduce(flags << _places(flags.shape[1]), axis=1)


def always_set(bits: Array, count: int) -> Array:
    """Which of `count` flags are set in every row."""
    return (np.bitwise_and.reduce(bits) >> _places(count)) & 1 == 1


def _places(count: int) -> Array:
    return np.minimum(np.arange(count), _LAST_BIT)
