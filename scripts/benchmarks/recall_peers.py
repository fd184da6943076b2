"""Other tools' searches, each run by an interpreter that has that tool and need not have falsify.

Each tool starts again until the budget is spent.
"""

from typing import Any

from benchmarks.peer_client import Margins, Rows, answer, normal

# `flat` makes all failures equally good, so that a minimiser wanders among them, or starts again, instead
# of refining one. That is not the tools' default, and often doubles their recall.
SETTINGS: dict[str, list[dict[str, Any]]] = {
    "cma": [
        {"population": population, "flat": flat, "patience": patience}
        for population in (1, 3)
        for flat, patience in ((False, 10**6), (True, 1), (True, 10), (True, 10**6))
    ],
    "psy-taliro": [
        {"flat": False, "stop": False},
        {"flat": True, "stop": False},
        {"flat": False, "stop": True},
    ],
    "openturns": [
        {"samples": samples, "quantile": quantile}
        for samples, quantile in ((100, 0.1), (200, 0.1), (400, 0.1), (500, 0.1), (150, 0.5))
    ],
}


def cma(margins: Margins, dim: int, seed: int, population: int, flat: bool, patience: int) -> None:
    import cma
    import numpy as np

    options = {"bounds": [0, 1], "seed": seed, "verbose": -9, "popsize_factor": population}
    if flat:
        options |= {"tolflatfitness": patience, "tolfun": 0, "tolfunhist": 0}
    else:
        options |= {"tolx": 1e-2}
    strategy = cma.CMAEvolutionStrategy(np.random.default_rng(seed).random(dim), 0.3, options)
    while not strategy.stop():
        points = strategy.ask()
        values = margins([normal(point) for point in points])
        strategy.tell(points, [max(value, 0.0) for value in values] if flat else values)


def psy_taliro(margins: Margins, dim: int, seed: int, flat: bool, stop: bool) -> None:
    from staliro.optimizers import DualAnnealing, ObjFunc
    from staliro.signals import Interval

    class Robustness(ObjFunc):
        def eval_sample(self, sample: Any) -> float:
            (value,) = margins([normal(sample.values)])
            return max(value, 0.0) if flat else value

    params = DualAnnealing.Params(seed=seed, budget=10**6, input_bounds=[Interval(0, 1)] * dim)
    DualAnnealing(min_cost=0.0 if stop else None).optimize(Robustness(), params)


def openturns(margins: Margins, dim: int, seed: int, samples: int, quantile: float) -> None:
    import openturns as ot

    ot.Log.Show(ot.Log.NONE)
    ot.RandomGenerator.SetSeed(seed)
    model = ot.PythonFunction(dim, 1, func_sample=lambda z: [[m] for m in margins([list(p) for p in z])])
    event = ot.ThresholdEvent(ot.CompositeRandomVector(model, ot.RandomVector(ot.Normal(dim))), ot.Less(), 0)
    search = ot.SubsetSampling(event)
    search.setConditionalProbability(quantile)
    search.setMaximumOuterSampling(1)
    search.setBlockSize(samples)
    search.run()


def _run(simulate: Margins, tool: str, dim: int, seed: int, budget: int, **settings: Any) -> None:
    search = {"cma": cma, "psy-taliro": psy_taliro, "openturns": openturns}[tool]
    left = budget

    def margins(points: Rows) -> list[float]:
        nonlocal left
        if left <= 0:
            raise StopIteration
        left -= len(points)
        return simulate(points)

    start = 0
    while left > 0:
        start, before = start + 1, left
        try:
            search(margins, dim, 1000 * seed + start, **settings)
        except Exception:
            # OpenTURNS wraps our signal in its own error, and also gives up on a plateau: start again.
            if left == before:
                raise


if __name__ == "__main__":
    answer(_run)
