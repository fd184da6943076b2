"""A Python racer with a lidar: a default run and six exports, beside another version of falsify.

Both versions get the same words, and each has a cache of its own, which short runs fill before anything is timed.
"""

import argparse
import contextlib
import csv
import itertools
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import FALSIFY, SPIELBERG, environment, table

RACER = """import numpy as np


def bearing(scan, angles, width):
    ranges = np.minimum(scan, 4.0)
    free = ranges.copy()
    for edge in np.flatnonzero(np.abs(np.diff(ranges)) > 0.3):
        near = min(ranges[edge], ranges[edge + 1])
        hidden = np.abs(angles - angles[edge]) < np.arctan2(width, near)
        free[hidden] = np.minimum(free[hidden], near)
    return angles[np.argmax(free * np.cos(angles / 2))]


class ForTheGym:
    def process_lidar(self, ranges):
        return 3.0, 0.6 * bearing(ranges, np.linspace(-2.35, 2.35, len(ranges)), 0.31)


class Mine:
    def __init__(self, setup):
        self.car, self.speed = setup.vehicle, float(setup.course.speed.max())

    def reset(self, seen):
        return None

    def step(self, memory, seen):
        steer = 0.6 * bearing(seen["scan"], seen["scan_angles"], self.car.width)
        return (steer, 3 * (self.speed - seen["vx"])), None
"""
"""Follow the gap: each jump in the ranges hides the beams that would pass within the car's width of it."""
RUN = "run system=mppi system.vehicle=f1tenth"
RACERS = {
    "step": "controller=my.py:Mine controller.range=10 system.speed=3",
    "process_lidar": "controller=my.py:ForTheGym",
}
"""Only today's version runs the second, which takes five times as many steps."""
SEARCH = ("analysis.budget=0", "report=brief")
TRACKS = {"spielberg": [f"system.track={SPIELBERG}"], "oval": []}
WORK = ("run", "search", "deploy")
_FOLDERS = (f"out{number}" for number in itertools.count())


def timed(program: str, cache: str, *words: str) -> tuple[Path, float, float]:
    """The command's folder, its wall seconds, and the CPU seconds of all its processes."""
    out, before, began = Path(next(_FOLDERS)), os.times(), time.perf_counter()
    variables = environment(FALSIFY_CACHE=str(Path(cache).absolute()))
    subprocess.run([program, *words, f"out={out}"], env=variables, stdout=subprocess.DEVNULL, check=True)
    wall, after = time.perf_counter() - began, os.times()
    return (
        out,
        wall,
        after.children_user + after.children_system - before.children_user - before.children_system,
    )


def found(run: Path) -> str:
    summary = json.loads((run / "summary.json").read_text())
    return f"{summary['failures']} failures, {summary['distinct_failures']} distinct"


def exported(folder: Path) -> str:
    roles = [row["role"] for row in csv.DictReader((folder / "exports.csv").read_text().splitlines())]
    return f"{roles.count('failure')} failures, {roles.count('control')} controls"


def measure(program: str, cache: str, run: list[str], work: list[str]) -> Iterator[tuple[float, float, str]]:
    """The wall seconds, the CPU seconds and the findings of each kind of `work`."""
    short = ("analysis.trials=10",) if "run" in work else SEARCH
    source, *_ = timed(program, cache, *run, "budget=40", *short)
    for kind in work:
        if kind == "deploy":
            deploy = "deploy", f"source={source}", "target=f1tenth"
            timed(program, cache, *deploy, "count=1", "trials=10")
            folder, wall, cpu = timed(program, cache, *deploy, "count=6")
            yield wall, cpu, exported(folder)
        else:
            source, wall, cpu = timed(program, cache, *run, *(SEARCH if kind == "search" else ()))
            yield wall, cpu, found(source)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark python_racer", description=__doc__)
    parser.add_argument(
        "--release", type=Path, help="the `falsify` executable of the version to compare with"
    )
    parser.add_argument(
        "--tracks", nargs="+", choices=TRACKS, default=["spielberg" if SPIELBERG.exists() else "oval"]
    )
    parser.add_argument("--racers", nargs="+", choices=RACERS, default=list(RACERS))
    parser.add_argument("--beams", nargs="+", type=int, default=[108])
    parser.add_argument(
        "--work", nargs="+", choices=WORK, default=["run", "deploy"], help="deploy needs run or search"
    )
    options = parser.parse_args(argv)
    work = [kind for kind in WORK if kind in options.work]
    if work == ["deploy"]:
        parser.error("deploy needs run or search, whose failures it exports")
    versions = {"today": FALSIFY} | ({"release": str(options.release.absolute())} if options.release else {})
    rows = []
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("my.py").write_text(RACER)
        for racer, track, beams in itertools.product(options.racers, options.tracks, options.beams):
            run = [*RUN.split(), *RACERS[racer].split(), *TRACKS[track], f"controller.beams={beams}"]
            names = list(versions) if racer == "step" else ["today"]
            measured = [list(measure(versions[name], f"cache-{name}", run, work)) for name in names]
            for kind, *each in zip(work, *measured, strict=True):
                cells = [cell for wall, cpu, what in each for cell in (f"{wall:.1f}", f"{cpu:.1f}", what)]
                gains = [f"{old[part] / each[0][part]:.1f}" for old in each[1:] for part in (0, 1)]
                rows.append([racer, track, beams, kind, *cells, *gains])
                print(*rows[-1], flush=True)
    header = ["Racer", "Track", "Beams", "Work"]
    header += [f"{name.capitalize()}: {part}" for name in versions for part in ("wall, s", "CPU, s", "found")]
    header += ["Times as fast", "In CPU time"] if options.release else []
    table(header, [row + [""] * (len(header) - len(row)) for row in rows])
