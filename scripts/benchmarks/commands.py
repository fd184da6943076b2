"""Every command, system, prior and sampler through the command line: cold, warm, and at ten times the size."""

import argparse
import contextlib
import itertools
import tempfile
from pathlib import Path

import numpy as np
from benchmarks.common import command, table

RUN = "run analysis.budget=0"
LQR, MPPI = f"{RUN} system=lqr", f"{RUN} system=mppi"
BOX = "system=function system.cost=model.py:cost system.low=[0,0,0,0,0,0] system.high=[1,1,1,1,1,1]"
CASES = {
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
    "estimate": (f"estimate {BOX} budget=N", 20_000, 200_000),
    "suite": ("suite source=found count=N", 50, 500),
    "replay": ("replay source=foundN", 1000, 10_000),
    "compare": ("compare source=sweepN", 10, 100),
    "deploy": ("deploy source=found target=f1tenth count=N", 2, 20),
    "repair": ("repair source=found1000 rounds=1 effort=N", 10_000, 100_000),
}
"""The words, with N for the size; the usual size; and ten times it."""
SOURCES = {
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


def measure(name: str, size: int | None, out: str) -> tuple[float, float]:
    words = CASES[name][0].split()
    write_inputs(name, size or 0)
    for word in SOURCES.keys() & words:
        if not Path(word.removeprefix("source=").replace("N", str(size))).exists():
            command(*SOURCES[word].replace("N", str(size)).split(), FALSIFY_CACHE="cache-sources")
    words = [word.replace("N", str(size)) for word in words]
    expected = {"mistake": 2, "replay": 1}.get(name, 0)
    return command(*words, f"out={out}", status=expected, FALSIFY_CACHE=f"cache-{name}")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    rows, numbers = [], itertools.count()
    names = parser.parse_args(argv).cases or CASES
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("model.py").write_text(MODEL)
        for name in names:
            _, usual, large = CASES[name]
            sizes = [usual, usual, large][: 3 if large else 2]
            timed = [measure(name, size, f"out{next(numbers)}") for size in sizes]
            cells = [f"{seconds:.{1 + (seconds < 1)}f}" for seconds, _ in timed]
            larger = [cells[2], f"{timed[2][1]:.2f}"] if large else ["-", "-"]
            size = f"{usual:,}" if usual else "-"
            rows.append([name, size, *cells[:2], f"{max(timed[0][1], timed[1][1]):.2f}", *larger])
            print(*rows[-1], flush=True)
    table(["Case", "Size", "Cold, s", "Warm, s", "GB", "Ten times, s", "GB"], rows)
