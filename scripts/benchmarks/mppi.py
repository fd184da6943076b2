"""Closed-loop MPPI simulations a second on each track, beside a plain JAX implementation at the same sizes."""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from benchmarks.common import OUTSIDE, environment, problem_of, table

from falsify.core.problem import Problem

SIZES = {"usual": (256, 20, 80), "AutoRally's": (1920, 100, 80)}
TRACKS = [OUTSIDE / "data/tracks"]
HEADER = ["Samples x horizon x steps", "Track", "Ours, /s", "Plain JAX, /s", "Ratio", "With gradient, /s"]


def tracks_in(path: Path) -> dict[str, Path]:
    """A track's file, or every table under a folder but the racing lines, which have no widths."""
    if path.is_file():
        return {path.stem: path}
    names = {file: str(file.relative_to(path).with_suffix("")) for file in sorted(path.rglob("*.csv"))}
    return {name: file for file, name in names.items() if "raceline" not in name}


def ours(problem: Problem, count: int, gradient: bool) -> float:
    """The whole of `System.simulate`: starts, exact collision checks and verdicts included."""
    ev = problem.prior.decode(problem.prior.sample(np.random.default_rng(0), count))
    problem.system.prepare(gradient)
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        problem.system.simulate(ev, np.arange(count), gradient)
        seconds.append(time.perf_counter() - began)
    return count / statistics.median(seconds)


def plain(script: Path, samples: int, horizon: int, steps: int, batches: list[int]) -> float:
    """At the best of these batch sizes, and without our XLA settings or with them, whichever is faster."""
    sizes = [f"--samples={samples}", f"--horizon={horizon}", f"--steps={steps}"]
    commands = [[sys.executable, str(script), f"--batch={batch}", *sizes] for batch in batches]
    return max(float(subprocess.check_output(c, env=env)) for c in commands for env in (environment(), None))


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--yardstick", type=Path, default=OUTSIDE / "bench/plain_mppi.py")
    parser.add_argument("--tracks", type=Path, nargs="*", default=TRACKS, help="files or folders")
    parser.add_argument("--count", type=int, default=128, help="simulations in a batch")
    parser.add_argument("--large", action="store_true", help="also at 1,920 samples and 100 steps ahead")
    options = parser.parse_args(argv)
    if empty := [path for path in options.tracks if path not in TRACKS and not tracks_in(path)]:
        parser.error(f"there is no track in {empty[0]}")
    tracks = {"oval": "null"} | {name: file for x in options.tracks for name, file in tracks_in(x).items()}
    rows = []
    for name, (samples, horizon, steps) in list(SIZES.items())[: 1 + options.large]:
        count = options.count if name == "usual" else max(options.count // 16, 2)
        yardstick = None
        if options.yardstick.is_file():
            yardstick = plain(
                options.yardstick, samples, horizon, steps, [max(count // part, 1) for part in (8, 4, 1)]
            )
        words = [f"controller.samples={samples}", f"controller.horizon={horizon}", f"system.steps={steps}"]
        for label, track in tracks.items():
            problem = problem_of("system=mppi", f"system.track={track}", *words)
            rate, with_gradient = ours(problem, count, False), ours(problem, count, True)
            beside = [f"{yardstick:.1f}", f"{rate / yardstick:.1f}"] if yardstick else ["-", "-"]
            rows.append(
                [f"{samples} x {horizon} x {steps}", label, f"{rate:.1f}", *beside, f"{with_gradient:.1f}"]
            )
    table(HEADER, rows)
