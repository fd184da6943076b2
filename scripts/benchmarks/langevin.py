"""Distinct failures of `sampler=ula2` and of `sampler=random`, at equal budgets and at equal time."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from benchmarks.common import OUTSIDE, problem_of, table
from benchmarks.paper import count_distinct, timed_search

from falsify.analysis.distinct import distinct
from falsify.cases.racing.system import Race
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


def by_chance(problem: Problem, seed: int, budget: int, seconds: float) -> tuple[Evaluations, Evaluations]:
    """Draws from the prior, within the budget and within so much processor time."""
    rng, began = np.random.default_rng(seed), time.process_time()
    parts, in_time = list[Evaluations](), 0
    while (early := time.process_time() - began < seconds) or SLICE * len(parts) < budget:
        parts.append(problem.evaluate(problem.prior.sample(rng, SLICE), noise_seeds(rng, SLICE)))
        in_time += SLICE * early
    found = Evaluations.concatenate(parts)
    return found[:budget], found[:in_time]


def count_arrangements(problem: Problem, found: Evaluations) -> float:
    """The failures of a race that are distinct wherever on the lap they lie, with lengths in widths of the track."""
    race, ev = problem.system, found.ev[found.failed]
    if not isinstance(race, Race) or race.moving or ev.shape[1:] != (2, 2):
        return np.nan
    if not len(ev):
        return 0
    track = race.course.track
    place = track.locate(ev)
    ahead = (np.diff(track.station_at(place.position)) + track.length / 2) % track.length - track.length / 2
    offsets = np.where(ahead > 0, place.offset, place.offset[:, ::-1])
    return len(distinct(np.hstack([offsets, np.abs(ahead)]) / track.width))


def compare(name: str, words: Sequence[str], seeds: int) -> list[str]:
    """Chains go first, so that what is compiled on demand counts towards their time."""
    problem = problem_of(*words)
    runs = [timed_search(problem, [*words, "sampler=ula2", f"seed={seed}"]) for seed in range(seeds)]
    chance = [by_chance(problem, seed, len(found), seconds) for seed, (found, seconds) in enumerate(runs)]
    chains, (by_budget, by_time) = [found for found, _ in runs], zip(*chance, strict=True)
    counts = [count_distinct(problem, found) for found in chains]
    shapes = [np.mean([count_arrangements(problem, x) for x in each]) for each in (chains, by_budget)]
    return [
        name,
        f"{np.mean(counts):.1f} ({min(counts)} to {max(counts)})",
        *(f"{np.mean([count_distinct(problem, x) for x in draws]):.1f}" for draws in (by_budget, by_time)),
        "-" if np.isnan(shapes).any() else " / ".join(f"{count:.1f}" for count in shapes),
        f"{np.mean([seconds for _, seconds in runs]):.1f}",
        f"{np.mean([found.count(Outcome.UNAVOIDABLE) / len(found) for found in chains]):.0%}",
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
                "Arrangements, ULA2 / random at equal budget",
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
