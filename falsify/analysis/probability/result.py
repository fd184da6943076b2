"""From the draws of a run, finished or not, to a probability and an interval."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from falsify.analysis.probability.interval import binomial, effective_size, weighted
from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome
from falsify.search.mcmc import is_unknown

ENOUGH = 30
"""The effective number of weighted failures below which their spread cannot be judged."""
MOST_MISSED = 0.4
"""The share of regions that may seem to be missing before raising the upper end is no remedy."""
BEYOND_CHANCE = 1e-5
"""Plain draws contradict an interval that they miss at this level, or by `OUTSIZED` at the usual 95%."""
EXCESS = 40
"""An unbiased estimate is this many times too large in at most 2.5% of runs (Markov's inequality)."""
OUTSIZED = 0.25
"""A share of the estimate that is too large to overlook, as when one scenario's weight would add it."""
LUCK = 0.1
"""What the searches met by luck should be likely enough to be met this many times on average."""


class Draws(NamedTuple):
    """The part that each simulation plays. Those that a search chose play none."""

    plain: Array
    """Whether it was an independent draw from the prior."""
    weight: Array
    """Prior over proposal if it counts towards the weighted estimate, else NaN."""
    near_hidden: Array
    """Whether it counts, and the nearest region that the searches found is narrow, with no sign of it in the cost."""


class CrossCheck(NamedTuple):
    """What is known against a proposal, apart from its own draws."""

    error: float
    """The relative standard error of the weights' normalising constants."""
    unseen: float
    """The share of regions that the searches seem to have left undiscovered."""
    earlier: float
    """The estimate from the independent draws before the count: far noisier, but as unbiased."""
    by_chance: bool
    """Whether a failure was met that nothing near it resembles."""
    subset_probability: float | None
    subset_low: float
    """The least that subset simulation allows. It may lose regions, so it sets no upper limit."""
    subset_weights: Array
    """The weights that subset simulation's failures would have had under the proposal."""
    heaviest_failure: float
    heaviest_unknown: float
    """The largest weights under the proposal of those met before the count: failures, and without a verdict."""
    hidden: bool
    """Whether a chain ended in a narrow region to which the cost does not lead."""


@dataclass(frozen=True)
class Estimate:
    probability: float | None
    """Of a scenario that is known to fail. None if no draw that counts was one."""
    low: float
    high: float
    """Also holds if every scenario without a verdict is a failure."""
    plain_high: float
    """From the plain draws alone, so it also holds if the searches missed a region."""
    regions_found_high: float
    """The upper bound for the regions that the searches found: `high`, named for what it covers."""
    everything_high: float
    """The upper bound for every failure, found or not: the larger of `high` and `plain_high`."""
    status: Literal["estimated", "upper bound", "unreliable"]
    method: Literal["monte carlo", "importance sampling"]
    method_reason: str | None
    """Why plain Monte Carlo was chosen, if it was."""
    doubts: tuple[str, ...]
    draws: int
    """The simulations that count towards the probability."""
    effective_failures: float
    subset_simulation: float | None
    unknown_probability: float
    unavoidable_probability: float


def conclude(outcome: Array, draws: Draws, check: CrossCheck | None, reason: str | None = None) -> Estimate:
    counted = ~np.isnan(draws.weight)
    plain = _monte_carlo(outcome[draws.plain], reason)
    if check and draws.weight[counted & (outcome == Outcome.FAILED)].any():
        return _importance_sampling(outcome, draws, check, plain)
    if plain.probability is None and np.any(outcome == Outcome.FAILED):
        return replace(plain, doubts=("failures were found, but none by a draw that can be weighed",))
    return plain


def _monte_carlo(outcome: Array, reason: str | None) -> Estimate:
    hits, unknown = int(np.sum(outcome == Outcome.FAILED)), int(is_unknown(outcome).sum())
    high = binomial(hits + unknown, len(outcome))[1]
    return Estimate(
        probability=hits / len(outcome) if hits else None,
        low=binomial(hits, len(outcome))[0],
        high=high,
        plain_high=high,
        regions_found_high=high,
        everything_high=high,
        status="estimated" if hits else "upper bound",
        method="monte carlo",
        method_reason=reason,
        doubts=(),
        draws=len(outcome),
        effective_failures=hits,
        subset_simulation=None,
        unknown_probability=unknown / len(outcome),
        unavoidable_probability=float(np.mean(outcome == Outcome.UNAVOIDABLE)),
    )


def _importance_sampling(outcome: Array, draws: Draws, check: CrossCheck, plain: Estimate) -> Estimate:
    """`plain` is from all the draws of the prior itself: much wider, but it rests on no assumption."""
    counted = ~np.isnan(draws.weight)
    count, failed = int(counted.sum()), counted & (outcome == Outcome.FAILED)
    failing, unsure = draws.weight[failed], draws.weight[counted & is_unknown(outcome)]
    size, (low, high) = effective_size(failing), weighted(failing, count, check.error)
    # A failure heavier than any that was drawn lies where the proposal does not reach.
    missed = max(check.unseen, np.sum(check.subset_weights > failing.max()) / (len(check.subset_weights) + 1))
    hidden_probability = draws.weight[failed & draws.near_hidden].sum() / count
    least, most = binomial(int(plain.effective_failures), plain.draws, BEYOND_CHANCE)
    contradicted = least > high or most < low or plain.low > (1 + OUTSIZED) * high
    too_few = size < ENOUGH
    checks = {
        f"the weighted failures are worth only {int(size)} equal ones, and {ENOUGH} are needed": too_few,
        "the plain draws from the prior contradict it": contradicted,
        "an earlier draw failed where the estimate says that hardly any can": (
            not contradicted and check.earlier > EXCESS * high
        ),
        "subset simulation gave a far higher probability": check.subset_low > high,
        "a failure was met where the counted draws hardly reach": (
            check.heaviest_failure > OUTSIZED * failing.sum()
        ),
        "a narrow region that the cost does not lead to was met, and is probably larger than was measured": (
            check.hidden and hidden_probability * np.sum(~counted) < LUCK
        ),
        "a failure did not recur when approached, so chance alone may cause failures anywhere": check.by_chance,
        "the searches may well have missed regions that fail": missed > MOST_MISSED,
    }
    doubts = tuple(doubt for doubt, raised in checks.items() if raised)
    if contradicted:
        low = min(low, plain.low)
    if doubts:
        high = max(high, plain.high)
    else:
        high /= 1 - missed
        if is_unknown(outcome).any():
            high += _unknown_high(unsure, count, check, plain)
    high = min(float(high), 1.0)
    return Estimate(
        probability=min(float(failing.sum() / count), 1.0),
        low=min(low, 1.0),
        high=high,
        plain_high=plain.high,
        regions_found_high=high,
        everything_high=max(high, plain.high),
        status="unreliable" if doubts else "estimated",
        method="importance sampling",
        method_reason=None,
        doubts=doubts,
        draws=count,
        effective_failures=size,
        subset_simulation=check.subset_probability,
        unknown_probability=float(unsure.sum() / count),
        unavoidable_probability=float(draws.weight[counted & (outcome == Outcome.UNAVOIDABLE)].sum() / count),
    )


def _unknown_high(weights: Array, count: int, check: CrossCheck, plain: Estimate) -> float:
    """A bound on the scenarios without a verdict: from their weights, unless other draws contradict those."""
    plain_low, plain_high = binomial(round(plain.unknown_probability * plain.draws), plain.draws)
    if effective_size(weights) < ENOUGH or check.heaviest_unknown > OUTSIZED * weights.sum():
        return plain_high
    high = weighted(weights, count, check.error)[1]
    return high if high > plain_low else plain_high
