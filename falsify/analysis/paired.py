"""Two versions of a system on the same scenarios and seeds: what the change mended, and what it broke."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome

SIGNIFICANCE = 0.05


def unsafe(outcome: Array) -> Array:
    """A failure is not mended by making its simulation err, or its optimiser give up."""
    return (outcome != Outcome.PASSED) & (outcome != Outcome.UNAVOIDABLE)


class Changes(NamedTuple):
    mended: int
    broken: int

    @classmethod
    def between(cls, before: Array, after: Array) -> "Changes":
        """From each scenario's outcome under both versions."""
        mended = (before == Outcome.FAILED) & (after == Outcome.PASSED)
        return cls(int(np.sum(mended)), int(np.sum((before == Outcome.PASSED) & unsafe(after))))

    def verdict(self) -> str:
        """By McNemar's exact test, one-sided."""
        if not any(self) or binomtest(max(self), sum(self), alternative="greater").pvalue >= SIGNIFICANCE:
            return "not shown"
        return "better" if self.mended > self.broken else "worse"
