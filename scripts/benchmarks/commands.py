"""Every command, system, prior and sampler, cold and warm, alone or beside another version of falsify.

The first five cases are whole runs with default settings. Most other runs leave out the analysis.
"""

import argparse
import contextlib
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from benchmarks.common import FALSIFY, command, environment, table

RUN = "run analysis.budget=0"
LQR, MPPI = f"{RUN} system=lqr", f"{RUN} system=mppi"
STARTER = "run config=starter/falsify.yaml system.simulate=starter/model.py:simulate"
BOX = "system=function system.cost=model.py:cost system.low=[0,0,0,0,0,0] system.high=[1,1,1,1,1,1]"
CASES = {
    "headline": ("run system=mppi sampler=ula2", None, None),
    "starter": (STARTER, None, None),
    "whole_lqr": ("run system=lqr", None, None),
    "whole_mppi": ("run system=mppi", None, None),
    "whole_random": ("run system=mppi sampler=random", None, None),
    "ten": (f"{STARTER} budget=10 report=brief", None, None),
    "help": ("--help", None, None),
    "mistake": ("run sampler.chians=3", None, None),
    "init": ("init", None, None),
    "mppi": (f"{MPPI} budget=N", 500, 5000),
    "lqr": (f"{LQR} budget=N", 1000, 10_000),
    "sqp": (f"{RUN} system=sqp budget=N", 600, 6000),
    "acc": (f"{RUN} system=acc budget=N", 1000, 10_000),
    "game": (f"{RUN} system=acc sampler=game budget=N", 1000, 10_000),
    "chasing_cars": (f"{RUN} system=chasing_cars budget=N", 1000, 10_000),
    "function": (f"{RUN} {BOX} budget=N", 1000, 10_000),
    "random": (f"{LQR} sampler=random budget=N", 10_000, 100_000),
    "ula1": (f"{LQR} sampler=ula1 prior=parametric budget=N", 1000, 10_000),
    "mala": (f"{LQR} sampler=mala prior=fourier budget=N", 1000, 10_000),
    "chains": (f"{LQR} sampler=ula2 budget=10000 sampler.chains=N", 10, 100),
    "obstacles": (f"{MPPI} sampler=random prior=uniform budget=200 ev.count=N", 2, 20),
    "large_mppi": (f"{MPPI} sampler=ula2 controller.samples=1920 controller.horizon=100 budget=N", 20, None),
    "opponent": (f"{MPPI} ev=sequence prior=fourier budget=N", 200, 2000),
    "track": (f"{MPPI} budget=200 system.track=trackN.csv", 400, 4000),
    "trace": (f"{RUN} config=traceN.yaml sampler=random", 1000, 10_000),
    "rows": (f"{RUN} system=acc sampler=game prior.data=logN.csv", 100_000, 1_000_000),
    "inputs": (f"{RUN} config=inputsN.yaml budget=40", 1000, 10_000),
    "estimate": (f"estimate {BOX} budget=N", 20_000, 200_000),
    "suite": ("suite source=found count=N", 50, 500),
    "replay": ("replay source=foundN", 1000, 10_000),
    "compare": ("compare source=sweepN", 10, 100),
    "deploy": ("deploy source=found target=f1tenth count=N", 2, 20),
    "repair": ("repair source=found1000 rounds=1 effort=N", 10_000, 100_000),
    "sweep": (f"{RUN} -m system=lqr prior=fourier budget=200 seed=range(N)", 4, 40),
    "explain": ("explain source=started budget=N", 1000, 10_000),
    "diff": ("diff system=lqr prior=fourier new.controller.lateral_weight=4 budget=N", 500, 5000),
    "check": ("check logs=logsN system.requirements='always(x<2)'", 100, 1000),
    "ask": ("ask system.inputs={speed:[5,30]} count=N", 2, 20),
    "lap": ("lap system=mppi laps=N", 1, 10),
}
"""The words, with N for the size; the usual size; and ten times it."""
NOT_IN_0_1 = ("explain", "diff", "check", "ask", "lap")
SOURCES = {
    "config=starter/falsify.yaml": "init out=starter",
    "source=started": f"{RUN} {BOX} budget=200 out=started",
    "source=foundN": f"{LQR} prior=fourier budget=N out=foundN",
    "source=found1000": f"{LQR} prior=fourier budget=1000 out=found1000",
    "source=found": f"{LQR} prior=fourier budget=5000 out=found",
    "source=sweepN": f"{RUN} -m {BOX} sampler=random seed=range(N) out=sweepN",
}
MODEL = """import numpy as np

def cost(x):
    return float(np.sin(5 * x[0]) * x[1] + x[2] * x[3] - (x[4] - x[5]) ** 2 - 1.6)

def simulate(pull, damping, samples):
    time = np.linspace(0, 20, samples)
    return {"time": time, "x": pull * np.exp(-damping * time) * np.cos(3 * time)}
"""
TRACE = """system:
  name: simulator
  simulate: model.py:simulate
  kwargs: {samples: N}
  inputs: {pull: [0, 2], damping: [0.1, 1]}
  requirements: always[0,10] (x > 1 -> eventually[0,3] always[0,2] abs(x) < 1)
"""
CALLS = """import contextlib, inspect, io, sys, time
import falsify

name, out, *words = sys.argv[1:]
function = falsify.sweep if "-m" in words else getattr(falsify, name)
given = dict(word.split("=", 1) for word in words if word != "-m")
parameters = inspect.signature(function).parameters.values()
first = [given.pop(p.name, None) for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
words = [given["source"]] if name == "compare" else [f"{key}={value}" for key, value in given.items()]
for call in range(2):
    began = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        function(*first, *words, out=f"{out}-{call}")
print(time.perf_counter() - began)
"""
"""Prints the seconds of a second call from Python, as in a notebook."""
NO_FUNCTION = ("help", "mistake", "init", "ask")


def write_inputs(name: str, size: int) -> None:
    rng = np.random.default_rng(size)
    if name == "track":  # A wavy loop of about that many metres.
        angle = np.linspace(0, 2 * np.pi, 3 * size, endpoint=False)
        loop = (size / 7 + 2.5 * np.sin(size // 30 * angle) + 4 * np.sin(3 * angle)) * np.exp(1j * angle)
        rows = np.column_stack([loop.real, loop.imag, np.full((len(loop), 2), 1.1)])
        np.savetxt(f"track{size}.csv", rows, delimiter=",", header="x_m,y_m,w_tr_right_m,w_tr_left_m")
    elif name == "rows":
        time = np.arange(size) / 10
        speed = 18 + sum(4 * np.sin(time / period) for period in rng.uniform(4, 60, 4))
        rows = np.column_stack([time, speed])
        np.savetxt(f"log{size}.csv", rows, "%.3f", ",", header="time,speed [m/s]", comments="")
    elif name == "trace":
        Path(f"trace{size}.yaml").write_text(TRACE.replace("N", str(size)))
    elif name == "inputs":
        system = {"name": "function", "cost": "model.py:cost", "low": [0] * size, "high": [1] * size}
        Path(f"inputs{size}.yaml").write_text(json.dumps({"system": system}))
    elif name == "check":
        Path(f"logs{size}").mkdir(exist_ok=True)
        for log in range(size):
            rows = np.column_stack([np.arange(1000) / 100, rng.random(1000)])
            np.savetxt(f"logs{size}/{log}.csv", rows, "%.4f", ",", header="time,x", comments="")


class Version:
    """An installed falsify, with a folder and caches of its own."""

    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder = program, folder
        self.outs = (f"out{number}" for number in itertools.count())
        self.distinct: object = "-"
        """The distinct failures of the last command, if it was a search."""
        folder.mkdir()
        (folder / "model.py").write_text(MODEL)

    def words(self, name: str, size: int | None) -> list[str]:
        """Also makes what the command reads."""
        words = CASES[name][0].split()
        write_inputs(name, size or 0)
        for word in SOURCES.keys() & words:
            if not Path(word.partition("=")[2].replace("N", str(size))).exists():
                source = SOURCES[word].replace("N", str(size)).split()
                command(*source, program=self.program, FALSIFY_CACHE="cache-sources")
        return [word.replace("N", str(size)) for word in words]

    def measure(self, name: str, size: int | None) -> tuple[float, float]:
        with contextlib.chdir(self.folder):
            out, expected = next(self.outs), {"mistake": 2, "replay": 1}.get(name, 0)
            words, cache = [*self.words(name, size), f"out={out}"], f"cache-{name}"
            measured = command(*words, status=expected, program=self.program, FALSIFY_CACHE=cache)
            summary = Path(out, "summary.json")
            found = json.loads(summary.read_text()) if summary.exists() else {}
            self.distinct = found.get("distinct_failures", "-")
            return measured

    def call(self, name: str, size: int | None) -> float:
        with contextlib.chdir(self.folder):
            function, *words = self.words(name, size)
            python = Path(self.program).with_name("python")
            script = [python, "-c", CALLS, function, next(self.outs), *words]
            return float(subprocess.check_output(script, env=environment(FALSIFY_CACHE=f"cache-{name}")))


def seconds(value: float) -> str:
    return f"{value:.{1 + (value < 3)}f}"


def row(name: str, versions: list[Version], options: argparse.Namespace) -> list[str]:
    """The versions take turns, and a cell has the other's figure in brackets."""
    _, usual, large = CASES[name]

    def cell(figures: list[str]) -> str:
        return figures[0] + "".join(f" ({figure})" for figure in figures[1:] if figure != "-")

    cold = [version.measure(name, usual) for version in versions]
    turns = [[version.measure(name, usual) for version in versions] for _ in range(options.repeats)]
    warm = [statistics.median(taken for taken, _ in times) for times in zip(*turns, strict=True)]
    cells = [name, f"{usual:,}" if usual else "-", cell([seconds(taken) for taken, _ in cold])]
    cells += [cell([*map(seconds, warm)]), f"{warm[1] / warm[0]:.2f}" if warm[1:] else "-"]
    cells += [cell([f"{size:.2f}" for _, size in cold]), cell([str(x.distinct) for x in versions])]
    if options.python:
        cells.append("-" if name in NO_FUNCTION else seconds(versions[0].call(name, usual)))
    if options.large:
        larger = [version.measure(name, large) for version in versions if large]
        cells += [cell([seconds(taken) for taken, _ in larger] or ["-"])]
        cells += [cell([f"{size:.2f}" for _, size in larger] or ["-"])]
    return cells


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark commands", description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument(
        "--release", type=Path, help="the `falsify` command of version 0.1.0, to compare with"
    )
    parser.add_argument("--repeats", type=int, default=1, help="warm runs, of which the median counts")
    parser.add_argument("--python", action="store_true", help="also a second call from Python")
    parser.add_argument("--large", action="store_true", help="also at ten times the size")
    options = parser.parse_args(argv)
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"unknown case {min(unknown)}")
    programs = [FALSIFY, *([str(options.release.absolute())] if options.release else [])]
    with tempfile.TemporaryDirectory() as scratch:
        versions = [Version(program, Path(scratch, str(n))) for n, program in enumerate(programs)]
        rows = []
        for name in options.cases or CASES:
            rows.append(row(name, versions[:1] if name in NOT_IN_0_1 else versions, options))
            print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    header = ["Case", "Size", "Cold, s", "Warm, s", "Times as fast", "GB", "Distinct failures"]
    table(header + ["From Python, s"] * options.python + ["Ten times, s", "GB"] * options.large, rows)
