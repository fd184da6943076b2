"""`falsify estimate` beside plain Monte Carlo at the same small budget: how wide intervals are, and if they hold.

Monte Carlo's width is random, so there are two comparisons. "Width" divides each run's width by the exact mean width
of the Clopper-Pearson interval at the true probability, averages over a problem's seeds, and gives the median problem.
"Worst run" divides instead by the width that Monte Carlo would report for the same estimate, which takes out the luck
of the draws, and gives the greatest of all runs. The truth of a planted problem comes from `DRAWS` plain draws.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from benchmarks.estimate import BlackBox, estimate
from benchmarks.estimate_problems import MODERATE
from benchmarks.planted import HELD_OUT, TUNING, planted
from benchmarks.recall_measure import StandardNormal
from scipy import special, stats

from falsify.analysis.probability.events import Events
from falsify.core.arrays import Array
from falsify.core.problem import Problem, noise_seeds

DRAWS, CHUNK = 1_000_000, 50_000
PLANTED = ("smooth", "noisy", "pass-fail", "noisy-pass-fail")
"""In the order in which `planted` takes turns."""
Case = tuple[Callable[[int], Problem], Array]
"""A problem by the seed of its run, and the probability of each of its events."""


def width(hits: Array | float, budget: int) -> Array:
    """Of the Clopper-Pearson interval. The hits need not be whole."""
    low = special.betaincinv(np.maximum(hits, 1e-9), budget - hits + 1, 0.025)
    return special.betaincinv(hits + 1, np.maximum(budget - hits, 1e-9), 0.975) - low


def mean_width(probability: float, budget: int) -> float:
    hits = np.arange(budget + 1)
    return float(stats.binom.pmf(hits, budget, probability) @ width(hits, budget))


def truth(problem: Problem) -> Array:
    rng = np.random.default_rng(2**40)
    draws = (problem.prior.sample(rng, CHUNK) for _ in range(DRAWS // CHUNK))
    return np.mean([Events.of(problem.evaluate(x, noise_seeds(rng, CHUNK))).failed.mean(0) for x in draws], 0)


def cases(family: str, seeds: range, count: int) -> Iterator[Case]:
    if family in MODERATE:
        event = MODERATE[family]
        prior = StandardNormal(event.dim - event.noisy)
        yield lambda seed: Problem(BlackBox(event, seed), prior), np.array([event.exact()])
    else:
        for seed in seeds[PLANTED.index(family) :: len(PLANTED)][:count]:
            problem = planted(seed)
            yield partial(lambda same, _: same, problem), truth(problem)


def measure(problem: Problem, exact: Array, budget: int, seed: int) -> Array:
    """For each event: whether its interval holds, and its width beside Monte Carlo's mean and like width."""
    result = estimate(problem, budget, seed)
    return np.array(
        [
            (
                each.low <= p <= each.high,
                (each.high - each.low) / mean_width(p, budget),
                (each.high - each.low) / width((each.probability or 0) * budget, budget),
            )
            for each, p in zip([result, *result.requirements.values()], exact, strict=True)
        ]
    )


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark estimate_width", description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of {', '.join([*PLANTED, *MODERATE])}; all by default")
    parser.add_argument("--budgets", type=int, nargs="+", default=[300, 1000, 2000])
    parser.add_argument("--problems", type=int, default=8, help="of each planted family")
    parser.add_argument("--runs", type=int, default=24, help="for each family and budget, over its problems")
    parser.add_argument("--tuning", action="store_true", help="the problems and seeds used for tuning")
    options = parser.parse_args(argv)
    if unknown := set(options.families) - {*PLANTED, *MODERATE}:
        parser.error(f"unknown family {min(unknown)}")
    seeds = TUNING if options.tuning else HELD_OUT
    print("| Family | Budget | Holds | Width | Worst run | Requirements hold | Width | Worst | CPU s |")
    print(f"|{'---|' * 9}")
    for family in options.families or [*PLANTED, *MODERATE]:
        problems = list(cases(family, seeds, options.problems))
        for budget in options.budgets:
            began, runs = time.process_time(), []
            for index, (problem, exact) in enumerate(problems):
                own = seeds[index :: len(problems)][: max(options.runs // len(problems), 1)]
                runs.append(np.array([measure(problem(seed), exact, budget, seed) for seed in own]))
            holds, ratio, like = np.array([run[:, 0] for run in runs]).T
            each = np.vstack([run[:, 1:].reshape(-1, 3) for run in runs])
            cells = [family, f"{budget:,}", f"{holds.sum():.0f} of {holds.size}"]
            cells += [f"{x:.2f}" for x in (np.median(ratio.mean(axis=0)), like.max())]
            cells += (
                [f"{each[:, 0].mean():.0%}", f"{np.median(each[:, 1]):.2f}", f"{each[:, 2].max():.2f}"]
                if len(each)
                else ["", "", ""]
            )
            print(f"| {' | '.join(cells)} | {(time.process_time() - began) / holds.size:.1f} |", flush=True)
