"""`falsify estimate` beside OpenTURNS's subset sampling, on rare events with exact probabilities.

Gives the relative RMSE, the share of 95% intervals that hold the exact value, the runs with another status
than `estimated`, the runs whose bound for everything is too low, and our own CPU time.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
from benchmarks.estimate_problems import DEVELOPMENT, HARD, HELD_OUT, HIDDEN, PROBLEMS, PUBLIC, RareEvent
from benchmarks.recall_measure import StandardNormal

from falsify.analysis.probability.estimator import Estimator
from falsify.analysis.probability.result import Estimate
from falsify.core.arrays import Array
from falsify.core.evaluations import Results
from falsify.core.problem import Problem
from falsify.core.space import Space
from falsify.core.system import System
from falsify.search.loop import Limits, search

SETS = {"public": PUBLIC, "development": DEVELOPMENT, "hard": HARD, "held-out": HELD_OUT, "hidden": HIDDEN}


class BlackBox(System):
    threshold, width = 0.0, 4096

    def __init__(self, event: RareEvent, seed: int) -> None:
        edge = np.full(event.dim - event.noisy, 3.0)
        self.space, self._margin = Space(-edge, edge), event.black_box(seed)

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        return Results(-self._margin(ev))


def ours(event: RareEvent, budget: int, seed: int) -> Estimate:
    return estimate(Problem(BlackBox(event, seed), StandardNormal(event.dim - event.noisy)), budget, seed)


def estimate(problem: Problem, budget: int, seed: int) -> Estimate:
    estimator = Estimator(problem, budget, seed)
    evaluations, _ = search(problem, estimator, Limits(budget))
    if evaluations is None or len(evaluations) < budget:
        raise KeyboardInterrupt
    return estimator.estimate(evaluations)


def scores(runs: Array, exact: float) -> tuple[float, float]:
    """The relative RMSE and the coverage of rows that begin with the probability, low and high."""
    error = np.sqrt(np.mean((runs[:, 0] / exact - 1) ** 2))
    return float(error), float(np.mean((runs[:, 1] <= exact) & (exact <= runs[:, 2])))


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark estimate", description=__doc__)
    parser.add_argument("problems", nargs="*", default=["public"], help=f"names, or {', '.join(SETS)}")
    parser.add_argument("--budget", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--openturns", type=Path, help="the interpreter of an environment with it and SciPy")
    options = parser.parse_args(argv)
    names = [name for word in options.problems for name in SETS.get(word, [word])]
    if unknown := set(names) - PROBLEMS.keys():
        parser.error(f"unknown problem {min(unknown)}; choose from {', '.join([*SETS, *PROBLEMS])}")

    header = ["Problem", "Exact", "RMSE", "Holds", "Unreliable", "Above the bound", "CPU s"]
    header += ["OpenTURNS RMSE", "Holds", "RMSE ratio"] if options.openturns else []
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for name in names:
        exact, began = PROBLEMS[name].exact(), time.process_time()
        runs = [ours(PROBLEMS[name], options.budget, seed) for seed in range(options.seeds)]
        seconds = (time.process_time() - began) / options.seeds
        error, holds = scores(np.array([[run.probability or 0, run.low, run.high] for run in runs]), exact)
        doubted = sum(run.status != "estimated" for run in runs)
        above = sum(exact > run.everything_high for run in runs)
        row = [
            name,
            f"{exact:.2e}",
            f"{error:.3f}",
            f"{holds:.0%}",
            str(doubted),
            str(above),
            f"{seconds:.1f}",
        ]
        if options.openturns:
            command = [options.openturns.absolute(), "-m", "benchmarks.estimate_openturns", name]
            command += [str(options.budget), str(options.seeds)]
            output = subprocess.check_output(command, cwd=Path(__file__).parents[1])
            peer_error, peer_holds = scores(np.array(json.loads(output)), exact)
            row += [f"{peer_error:.3f}", f"{peer_holds:.0%}", f"{error / peer_error:.2f}"]
        print(f"| {' | '.join(row)} |", flush=True)
