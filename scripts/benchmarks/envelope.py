"""Whether the safe envelope's bound holds, and how much of the best box it covers, on planted defects.

Each problem is searched by `sampler=auto`, and its envelope is found from that run and its causes, as in `falsify
explain`. The budget is the envelope's alone.

The truth is a million labelled
draws. The best box is the largest whose failure rate on those draws is no higher than the envelope's own, so an
envelope gains nothing by letting failures in. It is found by differential evolution that is told the planted inputs
and sides, may limit any number of them, and shares no code with the envelope.

"Flaky" problems also fail anywhere in 1% of seeds. That counts against the bound, but not in comparing the boxes.
"""

import argparse
import itertools
import time
from typing import Any

import numpy as np
from benchmarks.common import table
from benchmarks.planted import CHOICES, HELD_OUT, TUNING, Planted, planted
from benchmarks.recall_measure import sampler
from scipy.optimize import differential_evolution

from falsify.analysis.explanation.causes import CauseSearch
from falsify.analysis.explanation.design import design_for
from falsify.analysis.explanation.envelope import find_envelope
from falsify.analysis.explanation.envelope.failures import Cause
from falsify.analysis.trials import TrialBudget
from falsify.commands.explain import FOR_CAUSES
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Results
from falsify.core.problem import Problem, noise_seeds
from falsify.core.system import System
from falsify.search.loop import Limits, search

DRAWS, BLOCK = 1_000_000, 50_000
CUTS = np.linspace(0, 0.7, 141)  # The shares of the prior that one side of the best box may cut off.
POPULATION, GENERATIONS = 60, 250
FLAKY = 0.01
KINDS = ("smooth", "noisy", "pass or fail", "noisy pass or fail")


class Flaky(System):
    stochastic = True

    def __init__(self, system: System) -> None:
        self.system, self.space, self.seconds = system, system.space, system.seconds

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        unlucky = np.array([np.random.default_rng(seed).random() < FLAKY for seed in noise_seed], bool)
        results = self.system.simulate(ev, noise_seed)
        return Results(np.where(unlucky, 1.0, results.cost))


class Truth:
    """The failures among a million draws. Inputs are independent, so a box's share is a product."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        assert isinstance(problem.system, Planted)
        self.system, failed = problem.system, []
        for _ in range(DRAWS // BLOCK):
            ev = problem.prior.decode(problem.prior.sample(rng, BLOCK))
            failed.append(ev[self.system.simulate(ev, noise_seeds(rng, BLOCK)).cost > 0])
        self.failed = np.concatenate(failed)

    def of(self, figures: dict[str, Any]) -> tuple[float, float]:
        """The share and the failure rate of an envelope, read from its JSON alone."""
        share, inside, names = 1.0, np.ones(len(self.failed), bool), self.system.space.names
        for name, (low, high) in figures["bounds"].items():
            share *= self._between(names.index(name), low, high)
            values = self.failed[:, names.index(name)]
            inside &= (low <= values) & (values <= high)
        for name, choices in figures["choices"].items():
            places = [CHOICES.index(choice) for choice in choices]
            share *= sum(self._between(names.index(name), place, place) for place in places)
            inside &= np.isin(self.failed[:, names.index(name)], places)
        return share, inside.sum() / (share * DRAWS)

    def best_share(self, rate: float, rng: np.random.Generator) -> float:
        defects = [list(zip(defect.columns, defect.sides, strict=True)) for defect in self.system.defects]
        sides = sorted(set(itertools.chain(*defects)))
        lost, kept = zip(*(self._cuts(*side) for side in sides), strict=True)
        same_input = np.array(
            [[column == each for column, _ in sides] for each in {side[0] for side in sides}]
        )

        def energy(x: Array) -> Array:
            """Minus the share of boxes (sides, n) within the rate, and above 0 for others. Below 0, x cuts nothing."""
            levels = x.clip(0).astype(int)
            share = (1 - same_input @ np.take_along_axis(np.array(lost), levels, 1)).clip(1e-9).prod(axis=0)
            inside = np.bitwise_and.reduce([bits[level] for bits, level in zip(kept, levels, strict=True)])
            excess = np.bitwise_count(inside).sum(axis=1) - rate * share * DRAWS * (1 + 1e-9)
            return np.where(excess > 0, excess / len(self.failed), -share)

        # It starts from the best ways to cut one input of each defect, each as little as will do, and from others.
        shapes = np.array([[side in cut for side in sides] for cut in itertools.product(*defects)], float)
        starts = []
        for shape in shapes:
            x = np.where(shape, len(CUTS) - 1.0, -1.0)
            for side in rng.permutation(np.flatnonzero(shape)):
                trials = np.where(np.arange(len(x))[:, None] == side, np.arange(len(CUTS)), x[:, None])
                x = trials[:, energy(trials).argmin()]
            starts.append(x)
        first = np.array(starts)[np.argsort(energy(np.transpose(starts)))[: POPULATION // 3]]
        ends = -len(CUTS) / 4, len(CUTS) - 1
        population = np.vstack([first, rng.uniform(*ends, (POPULATION - len(first), len(sides)))])
        best = differential_evolution(
            energy,
            [ends] * len(sides),
            maxiter=GENERATIONS,
            init=population,
            tol=1e-3,
            polish=False,
            vectorized=True,
            updating="deferred",
            rng=rng,
        )
        return max(-best.fun, 0.0)

    def _cuts(self, column: int, side: int) -> tuple[Array, Array]:
        """For each of `CUTS`: the share that it really loses, and a bit for each failure that it keeps."""
        space, values = self.system.space, self.failed[:, column]
        low, high, variable = space.low[column], space.high[column], space.inputs[column].variable
        if variable.choices:
            lost = np.where(CUTS > 0, self._between(column, side, side), 0)
            kept = (values != side) | (CUTS == 0)[:, None]
        else:
            width = high - low + variable.whole
            depths = np.floor(CUTS * width) if variable.whole else CUTS * width
            lost, kept = depths / width, (high - values if side > 0 else values - low) >= depths[:, None]
        return lost, np.packbits(np.pad(kept, ((0, 0), (0, -len(values) % 64))), axis=1).view(np.uint64)

    def _between(self, column: int, low: float, high: float) -> float:
        space = self.system.space
        variable = space.inputs[column].variable
        if variable.weights:
            return sum(variable.weights[int(low) : int(high) + 1]) / sum(variable.weights)
        return (high - low + variable.whole) / (space.high[column] - space.low[column] + variable.whole)


def causes_of(problem: Problem, known: Evaluations, seed: int) -> list[Cause]:
    trials = TrialBudget(FOR_CAUSES, problem.system.threshold, lambda done: None)
    design = design_for(problem, problem.prior.dim, {})
    found = CauseSearch(design, known, trials, np.random.default_rng(seed), True, True)
    found.run()
    return [(found.simulations.evaluation(cause.example).ev[0], cause.inputs) for cause in found.causes]


def measure(
    problem: Problem, truth: Truth, known: Evaluations, causes: list[Cause], seed: int, budget: int
) -> dict[str, float]:
    rng, began = np.random.default_rng([seed, budget]), time.process_time()
    figures = find_envelope(problem, known, budget, rng, lambda done: None, causes).figures()
    seconds, (share, rate) = time.process_time() - began, truth.of(figures)
    total = rate + FLAKY * (1 - rate) if isinstance(problem.system, Flaky) else rate
    best = truth.best_share(rate, rng)
    limited = {*figures["bounds"], *figures["choices"]}
    needed = set().union(*map(truth.system.needs, truth.system.defects))
    return {
        "holds": total <= figures["high"],
        "covers": share / max(best, share),
        "share": share,
        "share error": abs(share - figures["share"]),
        "rate": total,
        "high": figures["high"],
        "inputs": len(limited),
        "beaten": share > best + 0.001,
        "needless": bool(limited - needed),
        "seconds": seconds,
    }


def summary(runs: list[dict[str, float]]) -> list[object]:
    of = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    return [
        f"{of['holds'].sum()} of {len(runs)}",
        f"{of['covers'].mean():.0%}, {of['covers'].min():.0%}",
        f"{np.sum(of['covers'] >= 0.8)}",
        f"{of['beaten'].sum()}",
        f"{np.median(of['share']):.0%} ± {of['share error'].max():.1%}",
        f"{np.median(of['rate']):.3%}",
        f"{np.median(of['high']):.2%}",
        f"{of['inputs'].mean():.1f}",
        f"{of['needless'].sum()}",
        f"{of['seconds'].mean():.1f}",
    ]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark envelope", description=__doc__)
    parser.add_argument("--budgets", type=int, nargs="+", default=[500, 2000])
    parser.add_argument("--searched", type=int, default=500, help="the budget of the run before")
    parser.add_argument("--problems", type=int, default=40)
    parser.add_argument(
        "--tuning", action="store_true", help="use the seeds on which the method was developed"
    )
    parser.add_argument("--no-causes", action="store_true", help="give the envelope only the run")
    options = parser.parse_args(argv)

    runs: dict[tuple[int, str], list[dict[str, float]]] = {}
    for number, seed in enumerate((TUNING if options.tuning else HELD_OUT)[: options.problems]):
        problem, kind = planted(seed), KINDS[seed % len(KINDS)]
        truth = Truth(problem, np.random.default_rng([seed, 1]))
        if number % 5 == 4:
            problem, kind = Problem(Flaky(problem.system), problem.prior), "flaky"
        known, _ = search(problem, sampler("auto", problem, seed), Limits(options.searched))
        assert known is not None
        causes = [] if options.no_causes else causes_of(problem, known, seed)
        for budget in options.budgets:
            run = measure(problem, truth, known, causes, seed, budget)
            for group in (kind, "all"):
                runs.setdefault((budget, group), []).append(run)
    header = ["Budget", "Problems", "Bound holds", "Of the best box: mean, least", "Runs over 80%"]
    header += ["Larger than it", "Share, worst error", "True rate", "Bound", "Limited inputs"]
    header += ["Runs with a needless one", "CPU s"]
    table(header, [[*key, *summary(group)] for key, group in sorted(runs.items())])
