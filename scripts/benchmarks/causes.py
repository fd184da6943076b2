"""Whether `falsify explain` names exactly the inputs that planted defects need, and what that costs.

Each problem of `planted.py` is searched, and its failures are explained. Under "drawn anew" every change of an input
draws other noise, as in a chaotic system. Under "unseeded" the system does not repeat itself at all.
"""

import argparse
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
from benchmarks.common import table
from benchmarks.planted import HELD_OUT, TUNING, Planted
from benchmarks.recall_measure import sampler

from falsify.analysis.explanation.causes import CauseSearch
from falsify.analysis.explanation.design import design_for
from falsify.analysis.explanation.wording import figures
from falsify.analysis.trials import TrialBudget
from falsify.core.arrays import Array
from falsify.core.evaluations import Results
from falsify.core.problem import Problem, noise_seeds
from falsify.priors.declared import Declared
from falsify.search.loop import Limits, search


class DrawnAnew(Planted):
    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        seeds = [zlib.crc32(row.tobytes(), seed) for row, seed in zip(ev, noise_seed.tolist(), strict=True)]
        return super().simulate(
            ev, np.array([np.random.default_rng(s).integers(2**31) for s in seeds], np.uint32)
        )


class Unseeded(Planted):
    def __init__(self, seed: int, noisy: bool, flat: bool) -> None:
        super().__init__(seed, noisy, flat)
        self._rng = np.random.default_rng(seed)

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        return super().simulate(ev, noise_seeds(self._rng, len(ev)))


KINDS: dict[str, Callable[[int], Planted]] = {
    "smooth": lambda seed: Planted(seed, noisy=False, flat=False),
    "pass or fail": lambda seed: Planted(seed, noisy=False, flat=True),
    "noisy": lambda seed: Planted(seed, noisy=True, flat=False),
    "noisy, pass or fail": lambda seed: Planted(seed, noisy=True, flat=True),
    "noise drawn anew": lambda seed: DrawnAnew(seed, noisy=True, flat=seed % 2 == 1),
    "unseeded": lambda seed: Unseeded(seed, noisy=True, flat=seed % 2 == 1),
}


def measure(system: Planted, method: str, searched: int, budget: int, seed: int) -> Counter[str]:
    problem = Problem(system, Declared(system.space))
    known, _ = search(problem, sampler(method, problem, seed), Limits(searched))
    assert known is not None
    trials, rng = TrialBudget(budget, system.threshold, lambda _: None), np.random.default_rng([seed, 1])
    causes = CauseSearch(
        design_for(problem, problem.prior.dim), known, trials, rng, not isinstance(system, Unseeded)
    )
    causes.run()
    found = figures(causes)
    named = [(cause["requirement"], frozenset(cause["needs"])) for cause in found["causes"]]
    planted = [(defect.requirement, frozenset(system.needs(defect))) for defect in system.defects]
    acting = (system.margins(known.ev[known.failed]) < 0).any(axis=0)
    met = {defect for defect, acts in zip(planted, acting, strict=True) if acts}
    return Counter(
        runs=1,
        causes=len(named),
        exact=sum(cause in planted for cause in named),
        duplicates=len(named) - len(set(named)),
        unread=any(needs & system.unread for _, needs in named),
        met=len(met),
        recalled=len(met.intersection(named)),
        own=sum(cause["simulations"] for cause in found["causes"]),
        simulations=found["simulations"],
        failures=found["failures"],
        unexplained=found["unexplained"],
    )


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark causes", description=__doc__)
    parser.add_argument("--problems", type=int, default=50, help="of each kind")
    parser.add_argument("--sampler", default="auto")
    parser.add_argument("--searched", type=int, default=1000, help="the budget of each search")
    parser.add_argument("--budget", type=int, default=1000, help="for the causes: half of explain's default")
    parser.add_argument(
        "--tuning", action="store_true", help="use the tuning problems, not the held-out ones"
    )
    options = parser.parse_args(argv)

    totals: dict[str, Counter[str]] = defaultdict(Counter)
    seeds = iter(TUNING if options.tuning else HELD_OUT)
    for kind, build in KINDS.items():
        for seed in (next(seeds) for _ in range(options.problems)):
            totals[kind] += measure(build(seed), options.sampler, options.searched, options.budget, seed)
    totals["all"] = sum(totals.values(), Counter[str]())
    header = [
        "Problems",
        "Causes",
        "Exact",
        "Simulations each",
        "With sorting the failures",
        "Runs naming an unread input",
    ]
    table(
        [*header, "Defects met that get a cause", "Duplicates", "Failures explained"],
        [
            [
                kind,
                x["causes"],
                f"{x['exact'] / x['causes']:.1%}",
                round(x["own"] / x["causes"]),
                round(x["simulations"] / x["causes"]),
                f"{x['unread']} of {x['runs']}",
                f"{x['recalled'] / x['met']:.1%}",
                x["duplicates"],
                f"{1 - x['unexplained'] / x['failures']:.0%}",
            ]
            for kind, x in totals.items()
        ],
    )
