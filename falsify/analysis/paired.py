"""Two versions of a system on the same scenarios and seeds: what the change mended, and what it broke."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from falsify.analysis import significance
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.problem import COST

BETTER, WORSE, NOT_SHOWN = "better", "worse", "not shown"
TAIL = 0.025


def unsafe(outcome: Array) -> Array:
    """A failure is not mended by making its simulation err, or its optimiser give up."""
    return (outcome != Outcome.PASSED) & (outcome != Outcome.UNAVOIDABLE)


def requirement_names(found: Evaluations) -> list[str]:
    return list(found.requirement_results()) or [COST]


class Verdicts(NamedTuple):
    """One version's, on one requirement. All are false where another failure ended the scenario too soon to tell."""

    passed: Array
    failed: Array
    unsafe: Array
    unavoidable: Array
    untested: Array
    """The bits of the premises that never held."""

    @classmethod
    def of(cls, found: Evaluations, name: str | None = None) -> Self:
        """Without a name, on all requirements together."""
        others, results = unsafe(found.outcome) & ~found.judged, found.requirement_results()
        passed, failed, untested = found.outcome == Outcome.PASSED, found.failed, np.zeros(len(found), int)
        if name in results:
            passed = found.judged & np.isin(results[name], ("passed", "vacuous"))
            failed, untested = failed & (results[name] == "failed"), found.untested_premises(name)
        return cls(passed, failed, failed | others, found.outcome == Outcome.UNAVOIDABLE, untested)

    def lapsed_in(self, other: Self) -> Array:
        """Failures that the other version passes only as a premise no longer holds."""
        return self.failed & other.passed & (other.untested & ~self.untested != 0)


@dataclass(frozen=True)
class Changes:
    """A flag for each scenario."""

    old: Verdicts
    new: Verdicts
    lapsed: Array

    @classmethod
    def between(cls, old: Evaluations, new: Evaluations, name: str | None = None) -> Self:
        names = [name] if name else old.requirement_results().keys() & new.requirement_results().keys()
        lapsed = np.zeros(len(old), dtype=bool)
        for each in names:
            lapsed |= Verdicts.of(old, each).lapsed_in(Verdicts.of(new, each))
        return cls(Verdicts.of(old, name), Verdicts.of(new, name), lapsed)

    @property
    def mended(self) -> Array:
        """Only a real pass mends."""
        return self.old.failed & self.new.passed & ~self.lapsed

    @property
    def broken(self) -> Array:
        return self.old.passed & self.new.unsafe

    @property
    def harm(self) -> Array:
        """1, 0 or -1. It treats the versions alike, so its mean is 0 if they are equally good."""
        return 1.0 * self.broken - (self.old.unsafe & self.new.passed)

    @property
    def gain(self) -> Array:
        """Minus the harm, but for passes that mend nothing."""
        return 1.0 * self.mended - self.broken


class Weights(NamedTuple):
    """Each scenario's probability under the prior, over that with which it was drawn."""

    each: Array
    """0 for one that was chosen in any other way. It then enters no test and no rate."""
    heaviest: float = 1.0
    """That any draw could have had."""

    @classmethod
    def equal(cls, count: int) -> Self:
        return cls(np.ones(count))

    def applied(self, values: Array) -> Array:
        return (self.each * values)[self.each > 0]

    def rate(self, flags: Array) -> float | None:
        return float(self.each @ flags / self.each.sum()) if self.each.any() else None


def verdicts(changes: Iterable[Changes], weights: Weights) -> list[str]:
    """Allowing for their number."""
    pairs = [(weights.applied(each.harm), weights.applied(each.gain)) for each in changes]
    harm, gain = ([pair[side] for pair in pairs] for side in (0, 1))
    worse = significance.shown(harm, [-each for each in harm], -weights.heaviest)
    better = significance.shown(gain, harm, -weights.heaviest)
    return np.select([worse, better], [WORSE, BETTER], NOT_SHOWN).tolist()


def compare(changes: Mapping[str, Changes], weights: Weights) -> dict[str, dict[str, Any]]:
    """The counts are of all scenarios. The verdict, the rates and their change are under the prior."""
    found = zip(changes.items(), verdicts(changes.values(), weights), strict=True)
    return {name: _figures(each, verdict, weights) for (name, each), verdict in found}


def _figures(changes: Changes, verdict: str, weights: Weights) -> dict[str, Any]:
    old, new = weights.rate(changes.old.failed), weights.rate(changes.new.failed)
    rise = weights.applied(1.0 * changes.new.failed - changes.old.failed)
    low, high = (sign * significance.lower_bound(sign * rise, -weights.heaviest, TAIL) for sign in (1, -1))
    return {
        "mended": int(changes.mended.sum()),
        "broken": int(changes.broken.sum()),
        "verdict": verdict,
        "p_worse": significance.p_value(weights.applied(changes.harm), -weights.heaviest),
        "p_better": significance.p_value(weights.applied(changes.gain), -weights.heaviest),
        "old_rate": old,
        "new_rate": new,
        "change": None if old is None or new is None else new - old,
        "low": max(low, -1.0),
        "high": min(high, 1.0),
    }
