"""Simulations to the first failure with a history of 500 random runs that all passed, and without one.

The history is a table of inputs and costs, and has no traces. With --stale it is from an older system, whose inputs
are each off by a twentieth of their range.
"""

import argparse
from collections.abc import Callable

import numpy as np
from benchmarks import loops, recall_measure
from benchmarks.common import table
from benchmarks.recall_problems import SYNTHETIC
from scipy.stats import gmean

from falsify.core.evaluations import Outcome
from falsify.core.problem import COST, History, Problem, WarmStarting, noise_seeds
from falsify.search.loop import Limits, search

RUNS, DRAWS = 500, 540
SHIFT = 0.125  # In latent units, which is a twentieth of a uniform input's range about its middle.


def problems(which: str) -> dict[str, Callable[[], Problem]]:
    held_out = which == "held-out"
    formulas = (name for name, each in SYNTHETIC.items() if each.held_out == held_out)
    return {name: lambda name=name: recall_measure.load(name).problem for name in formulas} | {
        name: lambda name=name: loops.problem(name) for name in loops.SETS[which].PROBLEMS
    }


def history_of(problem: Problem, seed: int, stale: bool) -> History:
    rng = np.random.default_rng([seed, 15])
    latent = problem.prior.sample(rng, DRAWS)
    shift = SHIFT * stale * rng.choice([-1, 1], problem.prior.dim)
    found = problem.evaluate(latent + shift, noise_seeds(rng, DRAWS))
    rows = np.flatnonzero(found.outcome == Outcome.PASSED)[:RUNS]
    return History(latent[rows], np.full(len(rows), -1), {COST: found.cost[rows]})


def first_failure(problem: Problem, seed: int, budget: int, history: History | None) -> int:
    """The budget, if there is none."""
    sampler = recall_measure.sampler("auto", problem, seed)
    if history and isinstance(sampler, WarmStarting):
        sampler.warm_start(history)
    return len(search(problem, sampler, Limits(budget, stop_after=1))[0] or ())


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", choices=list(loops.SETS), default="held-out")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--budget", type=int, default=600)
    parser.add_argument("--stale", action="store_true")
    args = parser.parse_args(argv)
    rows, ratios = [], []
    for name, build in problems(args.set).items():
        problem, seeds = build(), range(args.seeds)
        cold = np.mean([first_failure(problem, seed, args.budget, None) for seed in seeds])
        histories = (history_of(problem, seed, args.stale) for seed in seeds)
        warm = np.mean([first_failure(problem, seed, args.budget, h) for seed, h in enumerate(histories)])
        problem.system.close()
        ratios.append(warm / cold)
        rows.append([name, f"{cold:.1f}", f"{warm:.1f}", f"{ratios[-1]:.2f}"])
    table(["Problem", "Without a history", "With one", "Ratio"], rows)
    print(f"Geometric mean {gmean(ratios):.2f} over {len(ratios)} problems.")
