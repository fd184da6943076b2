"""Folding an associative operation over sliding windows of any widths, in linear time.

Pair up neighbours: a window is then at most one odd sample at each end, and a window of pairs between them.
Both ends only move forward, so over n pairs there are at most 2n different windows, and the work halves at
each level. It takes nothing but gathers and the operation itself, so it serves NumPy and JAX, uneven time
stamps, and `until`, whose operation does not commute.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from falsify.core.arrays import Array

Element = tuple[Any, ...]
"""Arrays with time as their first axis."""
Combine = Callable[[Element, Element], Element]


class Windows:
    """The samples `first[i] <= j < stop[i]` for each i. Neither array may decrease."""

    def __init__(self, first: Array, stop: Array) -> None:
        # Index -1 is the identity, and each level ends with one empty window for the level above to use.
        self._levels: list[tuple[Array, Array, Array]] = []
        while len(first):
            filled = first < stop
            head = np.where(filled & (first & 1 == 1), first, -1)
            tail = np.where(filled & (stop & 1 == 1), stop - 1, -1)
            first, stop = (first + 1) >> 1, stop >> 1
            filled = first < stop
            new = filled.copy()
            new[1:] &= (first[1:] != first[:-1]) | (stop[1:] != stop[:-1])
            middle = np.where(filled, np.cumsum(new) - 1, -1)
            self._levels.append((np.append(head, -1), np.append(middle, -1), np.append(tail, -1)))
            first, stop = first[new], stop[new]

    def fold(self, xp: Any, combine: Combine, identity: Element, samples: Element) -> Element:
        """One row for each window. An empty one gets the `identity` of `combine`."""
        blank = tuple(xp.full((1, *samples[0].shape[1:]), value) for value in identity)
        pyramid = []
        for _ in self._levels:
            padded = tuple(map(xp.concatenate, zip(samples, blank, strict=True)))
            pyramid.append(padded)
            samples = combine(tuple(x[:-2:2] for x in padded), tuple(x[1:-1:2] for x in padded))
        folded = blank
        for head, middle, tail in reversed(self._levels):
            padded = pyramid.pop()
            folded = combine(combine(_take(padded, head), _take(folded, middle)), _take(padded, tail))
        return tuple(x[:-1] for x in folded)


def _take(element: Element, rows: Array) -> Element:
    return tuple(x.take(rows, axis=0) for x in element)
