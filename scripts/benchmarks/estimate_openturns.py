"""OpenTURNS's subset sampling on one rare event. Run by `estimate`, under the peer's own interpreter.

    python -m benchmarks.estimate_openturns PROBLEM BUDGET SEEDS

Prints [probability, low, high, simulations] for each seed, as JSON. Settings are the defaults, but for the
samples per level: the budget over the number of levels that the exact probability calls for.
"""

import json
import sys

import numpy as np
from benchmarks.estimate_problems import PROBLEMS, Points, RareEvent

OVERRUN = 3
"""It has no budget of its own. A run that spends this many budgets is stopped, and answers 0."""


def subset_sampling(event: RareEvent, per_level: int, budget: int, seed: int) -> list[float]:
    import openturns as ot

    spent, dim, black_box = 0, event.dim - event.noisy, event.black_box(seed)

    def margin(sample: Points) -> Points:
        nonlocal spent
        spent += len(sample)
        if spent > OVERRUN * budget:
            raise RuntimeError("out of simulations")
        return black_box(np.asarray(sample))[:, None]

    ot.Log.Show(ot.Log.NONE)
    ot.RandomGenerator.SetSeed(seed)
    function = ot.PythonFunction(dim, 1, func_sample=margin)
    output = ot.CompositeRandomVector(function, ot.RandomVector(ot.Normal(dim)))
    algorithm = ot.SubsetSampling(ot.ThresholdEvent(output, ot.Less(), 0.0))
    algorithm.setBlockSize(per_level // 10)
    algorithm.setMaximumOuterSampling(10)
    try:
        algorithm.run()
    except (RuntimeError, TypeError):  # TypeError is how its C++ exceptions arrive, as on a plateau
        return [0.0, 0.0, 0.0, spent]
    result = algorithm.getResult()
    probability, half = result.getProbabilityEstimate(), result.getConfidenceLength(0.95) / 2
    return [probability, probability - half, probability + half, spent]


def main(argv: list[str]) -> None:
    event, budget, seeds = PROBLEMS[argv[0]], int(argv[1]), int(argv[2])
    levels = int(np.ceil(-np.log10(event.exact())))
    per_level = 100 * round(budget / levels / 100)
    print(json.dumps([subset_sampling(event, per_level, budget, seed) for seed in range(seeds)]))


if __name__ == "__main__":
    main(sys.argv[1:])
