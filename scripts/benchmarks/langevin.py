"""Distinct failures of `sampler=ula2` and of `sampler=random`, at equal budgets and at equal time."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from benchmarks.common import OUTSIDE, problem_of, table
from benchmarks.paper import count_distinct, timed_search

from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.problem import Problem, noise_seeds

HELD_OUT = ("Austin", "Hockenheim", "Monza", "Silverstone", "Zandvoort")
"""The samplers were tuned on the oval, Spielberg and Oschersleben, with seeds from 100."""
VARIANTS = (
    "ev.count=0 disturbances.action_delay=[0,0.2] disturbances.friction=[0.6,1]",
    "system.opponent=true",
    "ev=sequence",
)
PAPER = {1: ("lqr", "brute_force", "brute_force", 1.4), 2: ("sqp", "brute_force_1", "brute_force_2", 2.6)}
"""By table: its system, brute force I and II, and the paper's ratio of ULA2's failure rate to that of I."""
SLICE = 100
"""Random draws between looks at the clock. The last slice counts whole, in favour of chance."""


def by_chance(problem: Problem, seed: int, budget: int, seconds: float) -> tuple[int, int]:
    """The distinct failures of draws from the prior, within the budget and within so much processor time."""
    rng, began = np.random.default_rng(seed), time.process_time()
    parts, in_time = list[Evaluations](), 0
    while (early := time.process_time() - began < seconds) or SLICE * len(parts) < budget:
        parts.append(problem.evaluate(problem.prior.sample(rng, SLICE), noise_seeds(rng, SLICE)))
        in_time += SLICE * early
    found = Evaluations.concatenate(parts)
    return count_distinct(problem, found[:budget]), count_distinct(problem, found[:in_time])


def compare(name: str, words: Sequence[str], seeds: int) -> list[str]:
    """Chains go first, so that what is compiled on demand counts towards their time."""
    problem = problem_of(*words)
    runs = [timed_search(problem, [*words, "sampler=ula2", f"seed={seed}"]) for seed in range(seeds)]
    chance = [by_chance(problem, seed, len(found), seconds) for seed, (found, seconds) in enumerate(runs)]
    counts = [count_distinct(problem, found) for found, _ in runs]
    return [
        name,
        f"{np.mean(counts):.1f} ({min(counts)} to {max(counts)})",
        *(f"{mean:.1f}" for mean in np.mean(chance, axis=0)),
        f"{np.mean([seconds for _, seconds in runs]):.1f}",
        f"{np.mean([found.count(Outcome.UNAVOIDABLE) / len(found) for found, _ in runs]):.0%}",
    ]


def against_the_paper(number: int, seeds: int) -> list[object]:
    system, first, second, ratio = PAPER[number]
    problem, runs = problem_of(f"+table{number}=ula2"), {}
    for method in {"ula2", first, second}:
        words = [f"+table{number}={method}"]
        own = problem_of(*words) if method == "brute_force_1" else problem
        runs[method] = [timed_search(own, [*words, f"seed={seed}"])[0] for seed in range(seeds)]
    rates = {method: np.mean([run.failed.mean() for run in found]) for method, found in runs.items()}
    counts = [np.mean([count_distinct(problem, run) for run in runs[method]]) for method in ("ula2", second)]
    return [system, f"{rates['ula2'] / rates[first]:.2f} ({ratio})", *(f"{count:.0f}" for count in counts)]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ("races", "paper", "defaults", "variants")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts[:2])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--tracks", type=Path, default=OUTSIDE / "data/tracks/f1tenth")
    options = parser.parse_args(argv)
    chosen, cases = options.parts, {}
    if "races" in chosen:
        files = {name: options.tracks / name / f"{name}_centerline.csv" for name in HELD_OUT}
        cases["The oval"] = ["system=mppi"]
        cases |= {name: ["system=mppi", f"system.track={x}"] for name, x in files.items() if x.is_file()}
    if "defaults" in chosen:
        cases |= {f"`system={name}`": [f"system={name}"] for name in ("lqr", "sqp")}
    if "variants" in chosen:
        cases |= {f"`{words}`": ["system=mppi", *words.split()] for words in VARIANTS}
    if cases:
        table(
            [
                "Distinct failures",
                "ULA2",
                "Random, equal budget",
                "Random, equal time",
                "Processor, s",
                "Unavoidable",
            ],
            [compare(name, words, options.seeds) for name, words in cases.items()],
        )
    if "paper" in chosen:
        table(
            [
                "The paper's case",
                "Failure rate over brute force I (paper)",
                "Distinct, ULA2",
                "Brute force II",
            ],
            [against_the_paper(number, options.seeds) for number in PAPER],
        )
