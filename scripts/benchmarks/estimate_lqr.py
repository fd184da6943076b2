"""`falsify estimate` on `system=lqr`, checked against a long run of plain Monte Carlo."""

import argparse

import numpy as np
from benchmarks.common import problem_of, table
from benchmarks.estimate import estimate

from falsify.analysis.probability.interval import binomial
from falsify.core.problem import noise_seeds

_BATCH = 10_000


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark estimate_lqr", description=__doc__)
    parser.add_argument("--thresholds", type=float, nargs="+", default=[200, 40_000])
    parser.add_argument("--budget", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--draws", type=int, default=500_000, help="of plain Monte Carlo")
    options = parser.parse_args(argv)

    problem, rng = problem_of("system=lqr"), np.random.default_rng(0)
    batches = (
        (problem.prior.sample(rng, _BATCH), noise_seeds(rng, _BATCH)) for _ in range(0, options.draws, _BATCH)
    )
    costs = np.concatenate([problem.evaluate(*batch).cost for batch in batches])
    rows = []
    for threshold in options.thresholds:
        hits, problem = (
            int(np.sum(costs > threshold)),
            problem_of("system=lqr", f"system.threshold={threshold}"),
        )
        results = {f"Monte Carlo, {len(costs):,} draws": (hits / len(costs), *binomial(hits, len(costs)))}
        for seed in range(options.seeds):
            run = estimate(problem, options.budget, seed)
            results[f"seed {seed}, {run.status}"] = (run.probability or 0, run.low, run.high)
        rows += [[f"{threshold:g}", name, *(f"{p:.3g}" for p in result)] for name, result in results.items()]
    table(["Threshold", "Run", "Probability", "From", "To"], rows)
