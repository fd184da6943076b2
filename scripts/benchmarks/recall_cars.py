"""Simulations to the first failure of each Chasing Cars requirement: successes / mean when successful."""

import argparse

import numpy as np
from benchmarks.common import problem_of, table
from benchmarks.recall_measure import sampler
from scipy.stats import gmean

from falsify.search.loop import Limits, search

# The fewest simulations among uniform sampling, PSY-TaLiRo and VerifAI, measured on another port of the model.
# None of them falsified CC4, and the figure for CCx is of 3 successes in 10.
BEST_TOOL = {"CC1": 107, "CC2": 56, "CC3": 17, "CC4": None, "CC5": 59, "CCx": 913}


def first_failures(requirement: str, name: str, seeds: int, budget: int) -> list[int]:
    """For each run that failed, its number of simulations."""
    problem = problem_of("system=chasing_cars", f"system.requirements=[{requirement}]", "workers=1")
    problem.system.prepare(False)
    runs = (
        search(problem, sampler(name, problem, seed), Limits(budget, stop_after=1))[0]
        for seed in range(seeds)
    )
    counts = [len(run) for run in runs if run and run.failed.any()]
    problem.system.close()
    return counts


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requirements", nargs="+", default=list(BEST_TOOL))
    parser.add_argument("--samplers", nargs="+", default=["auto"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--budget", type=int, default=1500)
    args = parser.parse_args(argv)
    rows, shares = [], []
    for requirement in args.requirements:
        counts = [first_failures(requirement, name, args.seeds, args.budget) for name in args.samplers]
        best = BEST_TOOL[requirement]
        cells = [f"{len(c)} / {np.mean(c):.0f}" if c else "0" for c in counts]
        rows.append([requirement, *cells, best or "none"])
        shares += [np.mean(counts[0]) / best] if best and counts[0] else []
    table(["Requirement", *args.samplers, "Best other tool"], rows)
    if shares:
        print(f"{args.samplers[0]} / best other tool: geometric mean {gmean(shares):.2f} over {len(shares)}.")
