"""Simulations to the first failure of closed loops: successes / mean, where a run with none counts as the budget.

    scripts/benchmark loops tuning --release PYTHON

The held-out problems are for judging a search once it has been tuned on the others.
The release's results are kept in the cache.
"""

import argparse
import hashlib
import inspect
import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from benchmarks import loops_held_out, loops_tuning
from benchmarks.common import environment, problem_of, table
from benchmarks.recall_measure import sampler
from scipy.stats import gmean

from falsify.core.cache import cache_folder
from falsify.core.problem import Problem
from falsify.search.loop import Limits, search

SETS = {"tuning": loops_tuning, "held-out": loops_held_out}
MODULES = {name: module for module in SETS.values() for name in module.PROBLEMS}

RELEASE_PROGRAM = """
import json, sys
import falsify

words, seeds = json.load(sys.stdin)
counts = []
for seed in seeds:
    run = falsify.run(*words, seed=seed, stop_after=1, report="brief", out=str(seed))
    failed = run.evaluations["failed"]
    counts.append(int(failed.argmax()) + 1 if failed.any() else None)
print(json.dumps(counts))
"""
"""It keeps to the public API, which every version has."""


def overrides(name: str) -> list[str]:
    module = MODULES[name]
    words = ["system=simulator", f"system.simulate='{module.__file__}:{name}'", "system.isolate=false"]
    return [*words, "workers=1", *(f"{key}={value}" for key, value in module.PROBLEMS[name].items())]


def problem(name: str) -> Problem:
    """Ready to simulate."""
    built = problem_of(*overrides(name))
    built.system.prepare(False)
    return built


def first_failures(name: str, seeds: Sequence[int], budget: int) -> list[int | None]:
    """For each seed, the simulations up to and including the first failure, or None if none failed."""
    built = problem(name)
    runs = [search(built, sampler("auto", built, seed), Limits(budget, stop_after=1))[0] for seed in seeds]
    built.system.close()
    return [len(run) if run and run.failed.any() else None for run in runs]


def release_first_failures(python: str, name: str, seeds: Sequence[int], budget: int) -> list[int | None]:
    """The same for the falsify of another interpreter."""
    module = MODULES[name]
    source = inspect.getsource(getattr(module, name))
    key = json.dumps(
        [_run(python, "import falsify; print(falsify.__version__)"), source, module.PROBLEMS[name]]
    )
    path = cache_folder() / "loops" / f"{name}-{budget}-{hashlib.sha256(key.encode()).hexdigest()[:12]}.json"
    counts = dict(json.loads(path.read_text())) if path.exists() else {}
    if missing := [seed for seed in seeds if seed not in counts]:
        printed = _run(python, RELEASE_PROGRAM, json.dumps([[*overrides(name), f"budget={budget}"], missing]))
        counts |= zip(missing, json.loads(printed.splitlines()[-1]), strict=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(list(counts.items())))
    return [counts[seed] for seed in seeds]


@cache
def _run(python: str, program: str, given: str = "") -> str:
    """What it prints. It runs in an empty folder, so that the interpreter imports its own falsify."""
    variables = environment(PYTHONPATH=str(Path(__file__).parents[1]))
    with tempfile.TemporaryDirectory() as folder:
        ended = subprocess.run(
            [python, "-c", program], input=given, cwd=folder, env=variables, capture_output=True, text=True
        )
    if ended.returncode:
        raise SystemExit(f"{python} ended with status {ended.returncode}:\n{ended.stderr}")
    return ended.stdout


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", choices=list(SETS), default="tuning")
    parser.add_argument("--problems", nargs="+", metavar="NAME")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--budget", type=int, default=1500)
    parser.add_argument("--release", metavar="PYTHON", help="an interpreter that has another falsify")
    args = parser.parse_args(argv)
    known = SETS[args.set].PROBLEMS
    if unknown := [name for name in args.problems or [] if name not in known]:
        parser.error(f"the {args.set} set has no {unknown[0]}. It has {', '.join(known)}.")
    if args.seeds < 1 or args.budget < 1:
        parser.error("--seeds and --budget must be at least 1.")
    python = args.release and shutil.which(args.release)
    if args.release and not python:
        parser.error(f"there is no interpreter {args.release}.")
    seeds, rows, ratios = range(args.first_seed, args.first_seed + args.seeds), [], []
    for name in args.problems or known:
        columns = [first_failures(name, seeds, args.budget)]
        if python:
            columns.append(release_first_failures(str(Path(python).absolute()), name, seeds, args.budget))
        means = [np.mean([count or args.budget for count in counts]) for counts in columns]
        cells = [
            f"{sum(map(bool, counts))} / {mean:.0f}" for counts, mean in zip(columns, means, strict=True)
        ]
        if python:
            ratios.append(means[0] / means[1])
            cells.append(f"{ratios[-1]:.2f}")
        rows.append([name, *cells])
    table(["Problem", "auto", *(["Release", "auto / release"] if python else [])], rows)
    if ratios:
        print(f"auto / release: geometric mean {gmean(ratios):.2f} over {len(ratios)}.")
