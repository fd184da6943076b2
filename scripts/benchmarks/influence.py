"""How often the report marks an input that the model never reads, and how many of those that it does read.

Each problem is one of the recall benchmark's, with unread inputs added. One draw in 200 fails.
"""

import argparse
from dataclasses import replace

import numpy as np
from benchmarks.common import table
from benchmarks.recall_measure import Formula, StandardNormal, sampler
from benchmarks.recall_problems import SYNTHETIC

from falsify.analysis.influence import rank_inputs
from falsify.core.arrays import Array
from falsify.core.evaluations import Results
from falsify.core.problem import Problem, noise_seeds
from falsify.priors.declared import Uniform
from falsify.search.loop import Limits, search

PROBLEMS = ("himmelblau", "verdict", "noisy", "rings", "resonance")
UNREAD, STEP = 5, 1e-5


class Differenced(Formula):
    """With gradients by finite differences, for the chains."""

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        results, cost = super().simulate(ev, noise_seed), self.synthetic.cost
        if not gradient:
            return results
        slopes = [(cost(ev + step) - cost(ev - step)) / (2 * STEP) for step in STEP * np.eye(ev.shape[1])]
        return replace(results, gradient=np.nan_to_num(np.column_stack(slopes)))


def padded(name: str) -> Problem:
    read, rng = SYNTHETIC[name], np.random.default_rng(0)
    system = Differenced(replace(read, cost=lambda x: read.cost(x[:, : read.dim]), dim=read.dim + UNREAD))
    problem = Problem(system, StandardNormal(read.dim + UNREAD) if read.normal else Uniform(system.space))
    costs = problem.evaluate(problem.prior.sample(rng, 20_000), noise_seeds(rng, 20_000)).cost
    system.threshold = float(np.nanquantile(costs, 0.995))
    return problem


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark influence", description=__doc__)
    parser.add_argument("--samplers", nargs="+", default=["auto", "random", "ula1", "ula2", "mala"])
    parser.add_argument("--budget", type=int, default=800)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args(argv)

    rows = []
    for method in options.samplers:
        runs = []
        for name in PROBLEMS:
            problem, read = padded(name), SYNTHETIC[name].dim
            for seed in range(options.seeds):
                evaluations, _ = search(problem, sampler(method, problem, seed), Limits(options.budget))
                assert evaluations is not None
                judged = evaluations[evaluations.judged]
                found = rank_inputs({str(i): column for i, column in enumerate(judged.ev.T)}, judged)
                marked = np.array([int(influence.name) for influence in found if influence.clear])
                runs.append([np.any(marked >= read), np.any(marked < read), np.sum(marked < read) / read])
        wrong, right, share = np.sum(runs, axis=0)
        rows.append([method, len(runs), int(wrong), int(right), f"{share / len(runs):.0%}"])
    table(["Sampler", "Runs", "Mark an unread input", "Mark a read one", "Read inputs marked"], rows)
