"""From the draws of a run, finished or not, to a probability and an interval."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from falsify.analysis.probability.events import Events
from falsify.analysis.probability.interval import binomial, effective_size, weighted
from falsify.analysis.probability.targeting import Design
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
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
PRECISE = 0.02
"""A relative standard error beyond which more counted draws are not worth having."""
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

    def first(self, count: int) -> "Draws":
        return Draws(*(column[:count] for column in self))


class CrossCheck(NamedTuple):
    """What is known against a proposal, apart from its own draws."""

    error: float
    """The relative standard error of the weights' normalising constants."""
    unseen: float
    """The share of regions that the searches seem to have left undiscovered."""
    earlier: float
    """The estimate from the independent draws before the count: far noisier, but as unbiased."""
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
class Probability:
    """Of one of the `Events`."""

    probability: float | None
    """Of a scenario that is known to fail. None if no draw that counts was one."""
    low: float
    high: float
    """Also holds if every scenario without a verdict is a failure."""
    everything_high: float
    """The upper bound for every failure, whether or not its region was found."""


@dataclass(frozen=True)
class Estimate(Probability):
    plain_high: float
    """From the plain draws alone."""
    regions_found_high: float
    """The upper bound for the regions that the searches found: `high`, named for what it covers."""
    covers: Literal["everything", "regions found"]
    """What `high` is a bound on."""
    status: Literal["estimated", "upper bound", "unreliable"]
    method: Literal["monte carlo", "importance sampling"]
    method_reason: str | None
    """Why plain Monte Carlo was chosen, if it was."""
    doubts: tuple[str, ...]
    draws: int
    """The simulations that count towards the probability."""
    plain_draws: int
    effective_failures: float
    subset_simulation: float | None
    unknown_probability: float
    unavoidable_probability: float
    requirements: dict[str, Probability]


def conclude(
    evaluations: Evaluations, draws: Draws, basis: Design | CrossCheck | None, reason: str | None = None
) -> Estimate:
    """`basis` is what the draws that are not plain were planned with, once they are."""
    plain = _monte_carlo(evaluations[draws.plain], reason)
    if isinstance(basis, Design) and len(evaluations) > basis.plain:
        return _targeted(evaluations, basis, plain)
    if isinstance(basis, CrossCheck) and np.nansum(draws.weight[evaluations.failed]):
        return _rare(evaluations, draws, basis, plain)
    if plain.probability is None and evaluations.failed.any():
        return replace(plain, doubts=("failures were found, but none by a draw that can be weighed",))
    return plain


def monte_carlo_interval(estimate: Estimate, simulations: int) -> tuple[float, float]:
    """What so many plain draws would report, if as many failed or had no verdict as this estimate expects."""
    failed = estimate.probability or 0.0
    possible = min(failed + estimate.unknown_probability, 1.0)
    return binomial(failed * simulations, simulations)[0], binomial(possible * simulations, simulations)[1]


def draws_wanted(evaluations: Evaluations, draws: Draws, check: CrossCheck, left: int) -> int:
    """How many of the simulations that are left should follow the first counted draws of a rare failure.

    The others do more as plain draws, which alone bound what the searches missed.
    """
    weights = draws.weight[~np.isnan(draws.weight)]
    failing = np.nan_to_num(draws.weight[evaluations.failed])
    if not failing.any():
        return 0
    plain = _monte_carlo(evaluations[draws.plain], None)
    if _rare(evaluations, draws, check, plain, growth=1 + left / len(weights)).doubts:
        return 0
    if is_unknown(evaluations.outcome).any():
        return left  # Their region needs measuring too.
    relative_variance = 1 / effective_size(failing) - 1 / len(weights)
    return int(np.clip(len(weights) * (relative_variance / PRECISE**2 - 1), 0, left))


def _for_everything(
    evaluations: Evaluations, weights: Array, interval: Callable[[Array, int], tuple[float, float, float]]
) -> Estimate:
    """As Monte Carlo's, where every draw counts. `interval` is for the draws in which an event happened."""
    events, each = Events.of(evaluations), []
    for event, (failed, unknown) in enumerate(zip(events.failed.T, events.unknown.T, strict=True)):
        probability, low, high = interval(failed, event)
        if unknown.any():
            high = max(high, interval(failed | unknown, event)[2])
        each.append(Probability(probability if failed.any() else None, low, high, high))
    return Estimate(
        **vars(each[0]),
        plain_high=each[0].high,
        regions_found_high=each[0].high,
        covers="everything",
        status="estimated" if evaluations.failed.any() else "upper bound",
        method="monte carlo",
        method_reason=None,
        doubts=(),
        draws=len(evaluations),
        plain_draws=len(evaluations),
        effective_failures=effective_size(weights[evaluations.failed]),
        subset_simulation=None,
        unknown_probability=float(np.average(events.unknown[:, 0], weights=weights)),
        unavoidable_probability=float(
            np.average(evaluations.outcome == Outcome.UNAVOIDABLE, weights=weights)
        ),
        requirements=dict(zip(evaluations.requirement_results(), each[1:], strict=True)),
    )


def _monte_carlo(evaluations: Evaluations, reason: str | None) -> Estimate:
    def interval(happened: Array, _: int) -> tuple[float, float, float]:
        return float(happened.mean()), *binomial(int(happened.sum()), len(happened))

    return replace(_for_everything(evaluations, np.ones(len(evaluations)), interval), method_reason=reason)


def _targeted(evaluations: Evaluations, design: Design, plain: Estimate) -> Estimate:
    estimate = _for_everything(evaluations, design.weights(len(evaluations)), design.interval)
    return replace(estimate, method="importance sampling", plain_high=plain.high, plain_draws=plain.draws)


def _rare(
    evaluations: Evaluations, draws: Draws, check: CrossCheck, plain: Estimate, growth: float = 1
) -> Estimate:
    """`plain` is from all the draws of the prior itself: much wider, but it rests on no assumption.

    The doubts are those that would remain with `growth` times as many counted draws.
    """
    outcome, counted = evaluations.outcome, ~np.isnan(draws.weight)
    count, failed = int(counted.sum()), counted & (outcome == Outcome.FAILED)
    failing, unsure = draws.weight[failed], draws.weight[counted & is_unknown(outcome)]
    size, (low, high) = effective_size(failing), weighted(failing, count, check.error)
    # A failure heavier than any that was drawn lies where the proposal does not reach.
    missed = max(check.unseen, np.sum(check.subset_weights > failing.max()) / (len(check.subset_weights) + 1))
    hidden_probability = draws.weight[failed & draws.near_hidden].sum() / count
    least, most = binomial(int(plain.effective_failures), plain.draws, BEYOND_CHANCE)
    contradicted = least > high or most < low or plain.low > (1 + OUTSIZED) * high
    too_few = size * growth < ENOUGH
    checks = {
        f"the weighted failures are worth only {int(size)} equal ones, and {ENOUGH} are needed": too_few,
        "the plain draws from the prior contradict it": contradicted,
        "an earlier draw failed where the estimate says that hardly any can": (
            not contradicted and check.earlier > EXCESS * high
        ),
        "subset simulation gave a far higher probability": check.subset_low > high,
        "a failure was met where the counted draws hardly reach": (
            check.heaviest_failure > OUTSIZED * failing.sum() * growth
        ),
        "a narrow region that the cost does not lead to was met, and is probably larger than was measured": (
            check.hidden and hidden_probability * np.sum(~counted) < LUCK
        ),
        "the searches may well have missed regions that fail": missed > MOST_MISSED,
    }
    doubts = tuple(doubt for doubt, raised in checks.items() if raised)
    measured_high = high
    if contradicted:
        low = min(low, plain.low)
    if doubts:
        high = plain.high if low < plain.high else max(high, plain.high)
    else:
        high /= 1 - missed
        if is_unknown(outcome).any():
            high += _unknown_high(unsure, count, check, plain)
    high = min(float(high), 1.0)

    def requirement(broken: Array, unknown: Array, by_plain: Probability) -> Probability:
        """The searches follow the worst requirement, so what they may have missed could belong to any."""
        weights, possible = draws.weight[failed & broken], draws.weight[failed & (broken | unknown)]
        own_low = weighted(weights, count, check.error)[0] if weights.any() else 0.0
        own_high = high
        if doubts:
            own_high = max(by_plain.high, own_low)
        elif effective_size(possible) >= ENOUGH:
            own_high = min(high, weighted(possible, count, check.error)[1] + high - measured_high)
        return Probability(
            min(float(weights.sum() / count), own_high) or None,
            min(own_low, low),
            own_high,
            max(own_high, by_plain.high),
        )

    events = Events.of(evaluations)
    return Estimate(
        probability=min(float(failing.sum() / count), high),
        low=min(low, 1.0),
        high=high,
        plain_high=plain.high,
        regions_found_high=high,
        everything_high=max(high, plain.high),
        covers="everything" if high >= plain.high else "regions found",
        status="unreliable" if doubts else "estimated",
        method="importance sampling",
        method_reason=None,
        doubts=doubts,
        draws=count,
        plain_draws=plain.draws,
        effective_failures=size,
        subset_simulation=check.subset_probability,
        unknown_probability=float(unsure.sum() / count),
        unavoidable_probability=float(draws.weight[counted & (outcome == Outcome.UNAVOIDABLE)].sum() / count),
        requirements={
            name: requirement(events.failed[:, event], events.unknown[:, event], by_plain)
            for event, (name, by_plain) in enumerate(plain.requirements.items(), start=1)
        },
    )


def _unknown_high(weights: Array, count: int, check: CrossCheck, plain: Estimate) -> float:
    """A bound on the scenarios without a verdict: from their weights, unless other draws contradict those."""
    plain_low, plain_high = binomial(round(plain.unknown_probability * plain.draws), plain.draws)
    if effective_size(weights) < ENOUGH or check.heaviest_unknown > OUTSIZED * weights.sum():
        return plain_high
    high = weighted(weights, count, check.error)[1]
    return high if high > plain_low else plain_high
