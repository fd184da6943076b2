"""How busy many workers are with run times that vary five-fold, and what the search loses by not waiting.

Busy is the share of the workers' time that went on simulating, from the start of a command's first simulation to the
end of its last, checks included. The simulator only sleeps, so a few cores stand in for many licences. On Dask each
thread loads the simulator when it first needs it, so there the time counts from when the last has done so.
"""

import argparse
import importlib.util
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

import numpy as np
from benchmarks.common import OUTSIDE, command, table
from benchmarks.planted import HELD_OUT, planted
from benchmarks.recall_measure import Formula, sampler
from benchmarks.recall_problems import Synthetic

from falsify.core.arrays import Array
from falsify.core.problem import Problem
from falsify.priors.declared import Uniform
from falsify.search.loop import Limits, search

MODEL = """
import os, random, time
def cost(x, seconds, margin, log):
    began = time.time()
    time.sleep(seconds * random.Random(x.tobytes()).uniform(1, 5))
    with open(log, "a") as times:
        print(began, time.time(), os.getpid(), file=times)
    return float(max(x[:3].sum() - 2.4, 0.1 - ((x[3:6] - 0.3) ** 2).sum() ** 0.5) - margin)
"""
COMMANDS = ("run", "estimate", "replay", "repair")
FOUR_DEFECTS = OUTSIDE / "cases/idle-workers/aeb.py"
BUDGETS = (100, 200, 400)


@contextmanager
def cluster(threads: int) -> Iterator[str]:
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    with LocalCluster(n_workers=1, threads_per_worker=threads, **local) as running:
        yield f"dask.scheduler={running.scheduler_address}"


def busy(log: Path, workers: int, dask: bool) -> str:
    began, ended, process = np.loadtxt(log).T
    log.unlink()
    start = max(began[process == each].min() for each in np.unique(process)) if dask else began.min()
    spent = np.sum(np.maximum(ended - np.maximum(began, start), 0))
    return f"{spent / workers / (ended.max() - start):.0%} of {len(began):,}"


def utilisation(workers: int, seconds: float, dask: bool, commands: list[str]) -> list[object]:
    with ExitStack() as stack:
        stack.enter_context(chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        Path("model.py").write_text(MODEL)
        log, cells = Path("times").absolute(), list[object]()
        system = {"name": "function", "cost": "model.py:cost", "low": [0] * 14, "high": [1] * 14}
        system["kwargs"] = {"seconds": seconds, "margin": 0.0, "log": str(log)}
        Path("falsify.yaml").write_text(json.dumps({"system": system, "report": "brief"}))
        where = stack.enter_context(cluster(workers)) if dask else f"workers={workers}"
        tuning = ["tune.margin=[0,1]", "rounds=1", f"effort={200 * workers}"]
        words = {
            "run": ["out=run"],
            "estimate": [],
            "replay": ["source=run"],
            "repair": ["source=run", *tuning],
        }
        for name in commands:
            command(name, where, *words[name], status=int(name == "replay"))
            cells.append(busy(log, workers, dask))
    return [f"{workers} on Dask" if dask else workers, *cells]


def defects_found(
    problem: Problem, margins: Callable[[Array], Array], seed: int, lookahead: int
) -> list[int]:
    auto = sampler("auto", problem, seed, "sampler.seconds=60")
    found, _ = search(problem, auto, Limits(max(BUDGETS), lookahead=lookahead))
    assert found
    return [int((margins(found.ev[:budget]) < 0).any(axis=0).sum()) for budget in BUDGETS]


def four_defects(seeds: int) -> Iterator[tuple[str, list[tuple[Problem, Callable[[Array], Array]]]]]:
    """The search sees one cost, and not which defect a failure is of."""
    if FOUR_DEFECTS.is_file():
        spec = importlib.util.spec_from_file_location("aeb", FOUR_DEFECTS)
        assert spec and spec.loader
        spec.loader.exec_module(aeb := importlib.util.module_from_spec(spec))
        system = Formula(Synthetic(lambda x: -aeb.margins(x).min(axis=1), len(aeb.NAMES), ""))
        yield "emergency braking", [(Problem(system, Uniform(system.space)), aeb.margins)] * seeds
    smooth = (problem for problem in map(planted, HELD_OUT[::4]) if len(problem.system.defects) == 4)
    yield (
        "planted",
        [(problem, problem.system.margins) for problem, _ in zip(smooth, range(seeds), strict=False)],
    )


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", choices=["busy", "defects"], default="busy")
    parser.add_argument("--workers", type=int, nargs="+", default=[16, 64])
    parser.add_argument("--seconds", type=float, default=0.2, help="of the quickest simulation")
    parser.add_argument("--dask", action="store_true")
    parser.add_argument(
        "--commands", nargs="+", choices=COMMANDS, default=COMMANDS, help="beginning with run"
    )
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=1000)
    args = parser.parse_args(argv)
    if args.what == "busy":
        rows = [utilisation(workers, args.seconds, args.dask, args.commands) for workers in args.workers]
        table(["Workers", *args.commands], rows)
        return
    rows = []
    for name, problems in four_defects(args.seeds):
        cases = list(enumerate(problems, args.first_seed))
        one, many = (
            np.mean([defects_found(*case, seed, ahead) for seed, case in cases], axis=0) for ahead in (0, 32)
        )
        rows.append([name, *(f"{b:.2f} / {a:.2f} = {b / a:.0%}" for a, b in zip(one, many, strict=True))])
    table(["Defects of four, with 16 workers / with one", *(f"In {budget}" for budget in BUDGETS)], rows)
