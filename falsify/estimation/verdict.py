"""From the draws of a run, finished or not, to a probability and an interval."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome
from falsify.estimation.chains import is_unknown
from falsify.estimation.interval import binomial, effective_size, weighted

ENOUGH = 30
"""The effective number of weighted failures below which their spread cannot be judged."""
_MOST_MISSED = 0.4
_CONTRADICTION = 1e-5
"""How often plain draws may disagree with a right answer by chance."""
_EXCESS = 50
"""An unbiased estimate is this many times too large in at most one run in as many (Markov's inequality)."""


class Draws(NamedTuple):
    """The part that each simulation plays. Those that a search chose play none."""

    plain: Array
    """Whether it was an independent draw from the prior."""
    weight: Array
    """Prior over proposal if it counts towards the weighted estimate, else NaN."""


class CrossCheck(NamedTuple):
    """What is known against a proposal, apart from its own draws."""

    error: float
    """The relative standard error of the weights' normalising constants."""
    unseen: float
    """The share of regions that the searches seem to have left undiscovered."""
    earlier: float
    """The estimate from the independent draws before the count: far noisier, but as unbiased."""
    fluke: bool
    """Whether a failure was met that nothing near it resembles."""
    subset_probability: float | None
    subset_weights: Array
    """The weights that subset simulation's failures would have had under the proposal."""


@dataclass(frozen=True)
class Estimate:
    probability: float | None
    """Of a scenario that is known to fail. None if no draw that counts was one."""
    low: float
    high: float
    """Also holds if every scenario without a verdict is a failure."""
    plain_high: float
    """From the plain draws alone, so it also holds if the searches missed a region."""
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
        return _importance_sampling(
            outcome[counted], draws.weight[counted], check, plain, bool(is_unknown(outcome).any())
        )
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


def _importance_sampling(
    outcome: Array, weights: Array, check: CrossCheck, plain: Estimate, any_unknown: bool
) -> Estimate:
    """`plain` is from all the draws of the prior itself: much wider, but it rests on no assumption."""
    failing, unsure = weights[outcome == Outcome.FAILED], weights[is_unknown(outcome)]
    size, (low, high) = effective_size(failing), weighted(failing, len(weights), check.error)
    doubts = []
    if size < ENOUGH:
        doubts.append(f"the weighted failures are worth only {int(size)} equal ones, and {ENOUGH} are needed")
    least, most = binomial(int(plain.effective_failures), plain.draws, _CONTRADICTION)
    if least > high or most < low:
        doubts.append("the plain draws from the prior contradict it")
        low = min(low, plain.low)
    elif check.earlier > _EXCESS * high:
        doubts.append("an earlier draw failed where the estimate says that hardly any can")
    if check.fluke:
        doubts.append("a failure did not recur when approached, so chance alone may cause failures anywhere")
    # A failure heavier than any that was drawn lies where the proposal does not reach.
    missed = max(check.unseen, np.sum(check.subset_weights > failing.max()) / (len(check.subset_weights) + 1))
    if missed > _MOST_MISSED:
        doubts.append("the searches may well have missed regions that fail")

    unknown_low, unknown_high = binomial(round(plain.unknown_probability * plain.draws), plain.draws)
    if doubts:
        high = max(high, plain.high)
    elif (
        effective_size(unsure) >= ENOUGH
        and (bound := weighted(unsure, len(weights), check.error)[1]) > unknown_low
    ):
        high = high / (1 - missed) + bound
    else:
        high = high / (1 - missed) + (unknown_high if any_unknown else 0.0)
    return Estimate(
        probability=min(float(failing.sum() / len(weights)), 1.0),
        low=min(low, 1.0),
        high=min(float(high), 1.0),
        plain_high=plain.high,
        status="unreliable" if doubts else "estimated",
        method="importance sampling",
        method_reason=None,
        doubts=tuple(doubts),
        draws=len(weights),
        effective_failures=size,
        subset_simulation=check.subset_probability,
        unknown_probability=float(unsure.sum() / len(weights)),
        unavoidable_probability=float(weights[outcome == Outcome.UNAVOIDABLE].sum() / len(weights)),
    )
