"""Tables I to III of Parashar et al. (2024), the same at equal time, and what `start_from` saves."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from benchmarks import paper_figures
from benchmarks.common import RECKLESS, command, problem_of, table
from scipy import stats

from falsify.analysis.distinct import distinct
from falsify.commands.assemble import build_sampler
from falsify.config.checking import read_settings
from falsify.config.compose import compose
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem
from falsify.search.loop import Limits, search
from falsify.store.run_folder import RunFolder

_OBSTACLES = ("brute_force_1", "brute_force_2", "projected", "ula1", "ula2")
CRASHES = ("system=mppi", RECKLESS, "system.requirements.progress=null")
"""The paper counts crashes alone."""
METHODS = {1: ("brute_force", "ula1", "ula2"), 2: _OBSTACLES, 3: _OBSTACLES}
METRICS = {"failure_rate": ".3f", "mean_cost": ".3g", "max_cost": ".3g", "dispersion": ".3g"}


def interval(values: list[float], style: str) -> str:
    """The mean, and half of its 95% interval over seeds."""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{float(format(np.mean(values), style)):g} ± {float(format(half, '.2g')):g}"


def count_distinct(problem: Problem, found: Evaluations) -> int:
    return len(distinct(problem.system.space.unit(found.ev[found.failed])))


def timed_search(problem: Problem, words: list[str]) -> tuple[Evaluations, float]:
    """Processor time, unlike the clock, does not depend on what else the machine is doing."""
    settings = read_settings(compose(words))
    sampler = build_sampler(settings, problem)
    problem.system.prepare(sampler.uses_gradient)
    began = time.process_time()
    found = search(problem, sampler, Limits(settings.budget))[0]
    assert found is not None
    return found, time.process_time() - began


def repeat_table(number: int, folder: Path, seeds: int) -> dict[str, list[Evaluations]]:
    methods = METHODS[number]
    if not folder.exists():
        command("run", "-m", f"+table{number}={','.join(methods)}", f"seed=range({seeds})", f"out={folder}")
    jobs = {m: [folder / str(row * seeds + seed) for seed in range(seeds)] for row, m in enumerate(methods)}
    runs = {method: [RunFolder(job).read_evaluations() for job in jobs[method]] for method in methods}
    problem, budget, rows = problem_of(f"+table{number}=ula2"), len(runs["ula2"][0]), []
    for method in methods:
        summaries = [json.loads((job / "summary.json").read_text()) for job in jobs[method]]
        cells = [interval([summary[key] for summary in summaries], style) for key, style in METRICS.items()]
        rows.append(
            [method, *cells, interval([count_distinct(problem, r[:budget]) for r in runs[method]], ".0f")]
        )
    table(
        [
            f"Table {'I' * number}",
            "Failure rate",
            "Mean cost",
            "Max cost",
            "Dispersion",
            f"Distinct in {budget}",
        ],
        rows,
    )
    return runs


def equal_time(number: int, runs: dict[str, list[Evaluations]], seeds: int) -> None:
    """Brute force gets as many simulations as fit in the time that ULA2 takes for the paper's budget."""

    def measure(method: str, *words: str) -> tuple[Problem, Evaluations, float]:
        problem = problem_of(f"+table{number}={method}")
        timed_search(problem, [f"+table{number}={method}", "budget=30"])
        return problem, *timed_search(problem, [f"+table{number}={method}", *words])

    problem, found, seconds = measure("ula2")
    rows = [
        [m, len(found), interval([count_distinct(problem, r) for r in runs[m]], ".0f")]
        for m in ("ula1", "ula2")
    ]
    for method in [name for name in METHODS[number] if name.startswith("brute")]:
        problem, found, took = measure(method)
        budget = int(len(found) * seconds / took)
        words = [f"+table{number}={method}", f"budget={budget}"]
        counts = [
            count_distinct(problem, timed_search(problem, [*words, f"seed={s}"])[0]) for s in range(seeds)
        ]
        rows.append([method, budget, interval(counts, ".0f")])
    table(
        [f"Table {'I' * number} in {seconds:.1f} s of processor time", "Simulations", "Distinct failures"],
        rows,
    )


def warm_start(seeds: int) -> None:
    """Three obstacles on the oval, afresh or from the failures of an earlier search with two."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        command(
            "run",
            *CRASHES,
            "sampler=random",
            "budget=1000",
            "seed=99",
            "analysis.budget=0",
            f"out={scratch}/two",
        )
        for sampler, budget in (("random", 200), ("ula2", 100)):
            for start in ("null", f"{scratch}/two"):
                words = [
                    *CRASHES,
                    "ev.count=3",
                    f"sampler={sampler}",
                    f"budget={budget}",
                    f"start_from={start}",
                ]
                problem = problem_of(*words)
                found = [timed_search(problem, [*words, f"seed={seed}"])[0] for seed in range(seeds)]
                first = [run.failed.argmax() + 1 if run.failed.any() else budget for run in found]
                rates, counts = (
                    [run.failed.mean() for run in found],
                    [count_distinct(problem, run) for run in found],
                )
                cells = [interval(first, ".1f"), interval(rates, ".2f"), interval(counts, ".0f")]
                rows.append([sampler, budget, "afresh" if start == "null" else "from two", *cells])
    table(
        ["Sampler", "Budget", "Start", "Simulations to the first failure", "Failure rate", "Distinct"], rows
    )


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, nargs="*", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--extra-seeds", type=int, default=5, help="for equal time and start_from; 0 skips them"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("outputs/paper"), help="sweeps found here are used again"
    )
    parser.add_argument("--figures", type=Path, help="a folder to draw the figures into")
    options = parser.parse_args(argv)
    for number in options.tables:
        runs = repeat_table(number, options.out / f"table{number}", options.seeds)
        if options.extra_seeds:
            equal_time(number, runs, options.extra_seeds)
        if options.figures:
            paper_figures.draw(number, runs, options.figures)
    if options.extra_seeds and 3 in options.tables:
        warm_start(options.extra_seeds)
