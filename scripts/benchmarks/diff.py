"""How often `falsify diff` trips on versions that are equally good, and how often it catches 1% becoming 3%.

A problem has 10 to 30 inputs and 3 to 5 requirements, each broken by a defect of 1 to 4 inputs. In a regression, the
first requirement goes from 1% to 3% and the second from 8% to 2%, so the total improves. Each of the others is
either untouched or fails as often as before in another place. Noise is independent between the versions.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from benchmarks.common import table
from benchmarks.planted import HELD_OUT, NOISE, SHAPES, TUNING, Defect

from falsify.analysis.difference.experiment import Experiment
from falsify.analysis.difference.pair import Pair, sides
from falsify.analysis.paired import WORSE, Changes, Weights, compare, verdicts
from falsify.core.arrays import Array
from falsify.core.evaluations import Results
from falsify.core.problem import Problem, noise_seeds
from falsify.core.system import System
from falsify.ev.inputs import Inputs
from falsify.priors.declared import Declared

CALIBRATION = 100_000
"""Draws that set a defect's level. A rate of 1% is then right to 0.03%."""
REGRESSIONS = ("grows", "moves")
EQUALS = ("same place", "other places", "old one hidden")
"""In the last, the old version's margins give no warning, so models can find only what the new one breaks."""


class Version(System):
    space: Inputs
    seconds = 1e-4

    def __init__(self, space: Inputs, defects: list[Defect], noise: float, salt: int, flat: bool) -> None:
        self.space, self.defects, self.noise, self.salt, self.flat = space, defects, noise, salt, flat
        self.stochastic = bool(noise)

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        margins = np.array([defect.margin(self.space, ev) for defect in self.defects])
        if self.noise:
            streams = (np.random.default_rng([seed, self.salt]) for seed in noise_seed.tolist())
            margins += self.noise * np.transpose([rng.standard_normal(len(margins)) for rng in streams])
        margins, details = np.where(margins < 0, -1.0, 1.0) if self.flat else margins, {}
        for defect, margin in zip(self.defects, margins, strict=True):
            details[f"robustness.{defect.requirement}"] = margin
            details[f"result.{defect.requirement}"] = np.where(margin < 0, "failed", "passed")
        return Results(-margins.min(axis=0), details=details)


def versions(kind: str, seed: int, noisy: bool, flat: bool) -> Pair:
    rng, noise = np.random.default_rng([seed, 3]), NOISE * noisy
    space = Inputs.declare(**{f"x{k}": [0, 1] for k in range(rng.integers(10, 31))})
    usable = len(space.inputs) * 2 // 3
    draws, jitter = rng.random((CALIBRATION, usable)), noise * rng.standard_normal(CALIBRATION)

    def planted(name: str, rate: float, like: Defect | None = None) -> Defect:
        columns = tuple(rng.choice(usable, rng.integers(1, 5), replace=False).tolist())
        signs = tuple(rng.choice([-1, 1], len(columns)).tolist())
        defect = like or Defect(name, str(rng.choice(list(SHAPES))), columns, signs, 0.0)
        return replace(defect, level=float(np.quantile(defect.score(space, draws) + jitter, 1 - rate)))

    def defects() -> Iterator[tuple[Defect, Defect]]:
        for k in range(rng.integers(3, 6)):
            before = after = rng.uniform(0.01, 0.05)
            moved = kind != "same place" and (kind in EQUALS or rng.random() < 0.5)
            if kind in REGRESSIONS and k < 2:
                (before, after), moved = ((0.01, 0.03), (0.08, 0.02))[k], kind == "moves" and k == 0
            yield (old := planted(f"R{k}", before)), planted(f"R{k}", after, None if moved else old)

    old, new = map(list, zip(*defects(), strict=True))
    hidden = flat or kind == "old one hidden"
    names = [defect.requirement for defect in old]
    return Pair(Version(space, old, noise, 0, hidden), Version(space, new, noise, 1, flat), names)


def measure(kind: str, seed: int, noisy: bool, flat: bool, budget: int) -> dict[str, float]:
    pair = versions(kind, seed, noisy, flat)
    experiment = Experiment(pair, prior := Declared(pair.space), budget, seed, lambda done: None)
    experiment.run()
    rng = np.random.default_rng(seed)
    plain = sides(Problem(pair, prior).evaluate(prior.sample(rng, budget), noise_seeds(rng, budget)))
    ours = verdicts(experiment.changes().values(), experiment.weights)
    theirs = verdicts((Changes.between(*plain, name) for name in pair.names), Weights.equal(budget))
    counted = slice(1 if kind in REGRESSIONS else None)
    first, truth = compare(experiment.changes(), experiment.weights)["R0"], 0.02 * (kind in REGRESSIONS)
    defects = (defect for version in pair.versions for defect in version.defects)
    read = {pair.space.names[column] for defect in defects for column in defect.columns}
    return {
        "diff": WORSE in ours[counted],
        "plain": WORSE in theirs[counted],
        "holds": first["low"] <= truth <= first["high"],
        "located": bool(experiment.locations.get(("R0", "broken"))),
        "unread": any(where.keys() - read for where in experiment.locations.values()),
    }


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="for each row; every second one is noisy")
    parser.add_argument("--budget", type=int, default=500)
    parser.add_argument("--kinds", nargs="+", default=[*REGRESSIONS, *EQUALS], choices=REGRESSIONS + EQUALS)
    parser.add_argument("--flat", action="store_true", help="margins only say passed or failed")
    parser.add_argument("--tuning", action="store_true", help="use the problems that it was developed on")
    arguments = parser.parse_args(words)
    seeds, rows = (TUNING if arguments.tuning else HELD_OUT)[: arguments.runs], []
    for kind in arguments.kinds:
        runs = [measure(kind, seed, seed % 2 == 1, arguments.flat, arguments.budget) for seed in seeds]
        ours, *others = np.array([list(run.values()) for run in runs]).T
        rows.append([kind, *(f"{x.mean():.0%}" for x in (ours, ours[::2], ours[1::2], *others))])
    header = ["Versions", "Trips", "Without noise", "With noise", "Plain draws alone", "Interval holds"]
    table([*header, "Names an input", "Names an unread one"], rows)
