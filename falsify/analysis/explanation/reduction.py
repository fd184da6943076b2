"""Delta debugging (Zeller and Hildebrandt, 2002): which parts of a scenario can be put back to a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import stdtr

from falsify.analysis.explanation.experiments import Experiment, Probe, Readings, together
from falsify.core.arrays import Array

LOOKS = (5, 10, 20, 40, 80, 160, 320)
"""The numbers of fresh seeds after which a comparison may be decided."""
GLANCE = 3
"""Graded margins may decide it after this many already."""
LEVEL = 5e-4
"""Of each look. A run makes dozens, and should name an input by chance less than once in a hundred."""
AS_OFTEN = 0.8
"""A scenario that fails this share as often as another still has what makes that one fail."""
ENOUGH_FAILURES, ENOUGH_MARGINS = 15, 40
"""A difference that so many failures, or so many graded margins, do not show is too small to name."""
FUTILE = 2.0
"""A comparison of graded margins ends once its p-value exceeds this over the number of seeds: 0.2 after ten, and 0.1
after twenty. It would hardly reach `LEVEL` by `ENOUGH_MARGINS`."""


class Answer(NamedTuple):
    same: bool | None
    """Whether the changed scenario still does what the original does. None if it has no verdict."""
    margin: float = 0.0
    """Less is better."""


class Oracle(Protocol):
    def __call__(self, original: Array, changed: Array) -> Experiment[Answer]: ...


def _facing(readings: Readings, failing: bool) -> Readings:
    """A pass is shrunk as a failure is, with the verdicts swapped."""
    return readings if failing else Readings(readings.kept, readings.broken, -readings.margin)


@dataclass(frozen=True)
class SameSeed:
    """For a system that repeats itself. It cannot tell an input that matters from one that draws other noise."""

    probe: Probe
    seed: int
    failing: bool = True

    def __call__(self, original: Array, changed: Array) -> Experiment[Answer]:
        same, other, margin = _facing((yield from self.probe.read([changed], self.seed)), self.failing)
        return Answer(bool(same[0]) if same[0] or other[0] else None, margin[0])


@dataclass(frozen=True)
class FreshSeeds:
    """A sequential paired t-test on the margins and on the verdicts, with the same fresh seeds for both scenarios."""

    probe: Probe
    seeds: Array
    failing: bool = True

    def __call__(self, original: Array, changed: Array) -> Experiment[Answer]:
        for count in (GLANCE, *LOOKS):
            both = _facing(
                (yield from self.probe.read([original, changed], self.seeds[:count])), self.failing
            )
            margins = both.margin.reshape(2, count)
            paired = np.isfinite(margins).all(axis=0)
            if paired.sum() <= count / 2:
                if count == GLANCE:
                    continue
                return Answer(None)
            broken = both.broken.reshape(2, count)[:, paired].astype(int)
            before, after = broken.sum(axis=1)
            change = margins[1, paired] - margins[0, paired]
            graded = len(np.unique(margins[0, paired])) > max(count / 2, 2)
            if (before >= LOOKS[0] and after >= AS_OFTEN * before) or (graded and not change.any()):
                break
            enough = len(change) >= LOOKS[0]
            if (graded or enough) and _p_value(change) < LEVEL:
                return Answer(False)
            if enough and _p_value(broken[0] - broken[1]) < LEVEL:
                return Answer(False)
            halved = 2 * after < before and count <= ENOUGH_MARGINS
            futile = count >= ENOUGH_MARGINS or (count >= LOOKS[1] and _p_value(change) > FUTILE / count)
            if before >= ENOUGH_FAILURES or (graded and futile and not halved):
                break
        return Answer(True, change.mean())


def _p_value(change: Array) -> float:
    """Of a one-sided t-test that the mean is above zero. It is 1 if the mean is not."""
    if (mean := change.mean()) <= 0:
        return 1.0
    error = change.std(ddof=1) / np.sqrt(len(change))
    return float(stdtr(len(change) - 1, -mean / error)) if error else 0.0


class Part(NamedTuple):
    columns: Array
    weight: float = 1.0
    """How likely it is to be needed, beside the others. It only decides the order of the trials."""


class Reduced(NamedTuple):
    point: Array
    needed: list[Part]
    """Putting back any one of these changes the verdict. Or none can go back alone, and all together change it."""
    untested: list[Part]
    """Putting back one of these breaks a constraint, or gives no verdict."""


def put_back(point: Array, baseline: Array, parts: Sequence[Part]) -> Array:
    point = point.copy()
    for part in parts:
        point[part.columns] = baseline[part.columns]
    return point


def reduce(point: Array, baseline: Array, blocks: list[list[Part]], oracle: Oracle) -> Experiment[Reduced]:
    """Puts back whole blocks of parts where it can, and halves the others, until no single part can be put back."""
    blocks = [block for block in blocks if block]
    singles: list[list[Part]] = []
    while True:
        # Parts that were needed are tried again at the end, since what they were needed for may have gone.
        last, blocks = not blocks, blocks or singles
        answers = yield from together(oracle(point, put_back(point, baseline, block)) for block in blocks)
        tried = list(zip(answers, blocks, strict=True))
        spare = [block for answer, block in sorted(tried, key=lambda x: x[0].margin) if answer.same]
        if last and not spare:
            needed, untested = (
                [x for answer, (x,) in tried if answer.same is kind] for kind in (False, None)
            )
            jointly = (
                (yield from oracle(point, put_back(point, baseline, untested))) if untested else Answer(None)
            )
            if jointly.same is False and not needed:
                return Reduced(point, untested, [])
            if not jointly.same:
                return Reduced(point, needed, untested)
            point, blocks, singles = put_back(point, baseline, untested), [], [[part] for part in needed]
            continue
        left = [block for answer, block in tried if not answer.same]
        singles = ([] if last else singles) + [block for block in left if len(block) == 1]
        blocks = [half for block in left if len(block) > 1 for half in _halves(block)]
        count = len(spare)
        while count > 1 and not (yield from oracle(point, _without(point, baseline, spare[:count]))).same:
            count //= 2
        point = _without(point, baseline, spare[:count])
        blocks += spare[count:]


def _without(point: Array, baseline: Array, blocks: Sequence[Sequence[Part]]) -> Array:
    return put_back(point, baseline, [part for block in blocks for part in block])


def _halves(block: list[Part]) -> tuple[list[Part], list[Part]]:
    """Of about the same weight."""
    weights = np.cumsum([part.weight for part in block])
    cut = 1 + int(np.argmin(np.abs(weights[:-1] - weights[-1] / 2)))
    return block[:cut], block[cut:]
