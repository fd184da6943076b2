"""Each stated limit of size, at the limit and just past it, under a cap on memory.

At a limit, the command must run with a small budget or be refused. Past it, it must be refused at once. Memory and
seconds are the resident size and the processor time of all its processes. One that takes too much of either is ended.
The case `workers` is refused only on a machine that is too small for it, and exceeds the cap on any other.
"""

import argparse
import contextlib
import itertools
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from benchmarks.common import FALSIFY, environment, table

REFUSED = 2
STALLED = 1800  # Seconds on the clock.
RUN = "run analysis.budget=0"
FUNCTION, SIMULATOR = f"{RUN} config=function.yaml", f"{RUN} config=simulator.yaml"
LQR, MPPI, SQP = (
    f"{RUN} system={name} prior={prior} budget=2"
    for name, prior in (("lqr", "fourier"), ("mppi", "uniform"), ("sqp", "uniform"))
)
CHAINS = "sampler=ula2 sampler.chains=2"
JAX = "system.backend=jax"
LARGEST_MPPI = "controller.samples=16384 controller.horizon=500"

CASES: dict[str, tuple[str, int | None]] = {
    "inputs": (f"{FUNCTION} budget=40 ev.points=N", 100_000),
    "inputs-traces": (f"{SIMULATOR} budget=40 ev.points=N", 100_000),
    "budget": (f"{FUNCTION} ev.points=1 time_limit=1 budget=N", 100_000_000),
    "chains": (f"{FUNCTION} {JAX} sampler=ula2 budget=40 sampler.chains=N", 100_000),
    "batch": (f"{FUNCTION} budget=40 sampler.chains=N", 100_000),
    "lookahead": (f"{FUNCTION} budget=40 lookahead=N", 1_000_000),
    "workers": (f"{FUNCTION} budget=4 workers=N", 1024),
    "requirements": (f"{RUN} config=requirementsN.yaml budget=40", 200),
    "formula": (f"{RUN} config=formulaN.yaml budget=40", 100_000),
    "corners": (f"{RUN} config=cornersN.yaml budget=40", 10_000),
    "trace": (f"{RUN} system=chasing_cars budget=4 system.step=0.015625 ev.duration=N", 15_625),
    "path": (f"{LQR} ev.points=N", 10_000),
    "path-gradient": (f"{LQR} {CHAINS} ev.points=N", 2000),
    "terms": (f"{LQR} prior.terms=N", 32),
    "obstacles": (f"{MPPI} ev.count=N", 200),
    "samples": (f"{MPPI} controller.samples=N", 16_384),
    "horizon": (f"{MPPI} controller.horizon=N", 500),
    "steps": (f"{MPPI} system.steps=N", 10_000),
    "beams": (f"{MPPI} controller=follow_the_gap controller.beams=N", 4096),
    "track-length": (f"{MPPI} system.track=lengthN.csv", 10_000),
    "track-points": (f"{MPPI} system.track=pointsN.csv", 1_000_000),
    "sqp-steps": (f"{SQP} system.steps=N", 200),
    "sqp-obstacles": (f"{SQP} ev.count=N", 200),
    "game-steps": (f"{RUN} config=game.yaml budget=4 system.nodes=21 system.dt=0.001 system.horizon=N", 10),
    "game-nodes": (f"{RUN} config=game.yaml budget=4 system.horizon=0.05 system.nodes=N", 3194),
    "trials": ("ask config=function.yaml sampler=random count=N", 100_000),
    "batch-values": (f"{FUNCTION} ev.points=100000 budget=40 sampler.chains=N", 100),
    "chain-values": (f"{FUNCTION} {JAX} ev.points=100000 budget=300 sampler=ula2 sampler.chains=N", 100),
    "trial-values": ("ask config=function.yaml sampler=random ev.points=100000 count=N", 100),
    "inputs*budget": (f"{FUNCTION} ev.points=100000 time_limit=1 budget=100000000", None),
    "path*batch": (f"{LQR} ev.points=10000 sampler.chains=100000", None),
    "samples*horizon": (f"{MPPI} {LARGEST_MPPI}", None),
    "samples*horizon*obstacles": (f"{MPPI} {LARGEST_MPPI} ev.count=200", None),
    "samples*horizon*gradient": (f"{MPPI} {LARGEST_MPPI} {CHAINS}", None),
    "samples*steps*gradient": (f"{MPPI} controller.samples=16384 system.steps=10000 {CHAINS}", None),
    "beams*obstacles": (f"{MPPI} controller=follow_the_gap controller.beams=4096 ev.count=200", None),
    "sqp-steps*obstacles": (f"{SQP} system.steps=200 ev.count=200", None),
}
"""The words, with N for the size, and the limit. Those without one put several limits together."""
CASES |= {
    f"10000-{system}-{sampler}-{budget}": (
        f"run config={system}.yaml ev.points=10000 sampler={sampler} budget={budget} {backend}",
        None,
    )
    for system, budget in itertools.product(("function", "simulator"), (40, 1000))
    for sampler, backend in (("auto", ""), ("random", ""), ("ula2", JAX))
}

SIGNAL = "ev: {name: signal, signals: {u: [-1, 1]}, duration: 1}\n"
FILES = {
    "function.yaml": "system: {name: function, cost: 'model.py:cost'}\n" + SIGNAL,
    "simulator.yaml": "system: {name: simulator, simulate: 'model.py:simulate', requirements: always y < 1}\n"
    + SIGNAL,
    "game.yaml": """system:
  {name: game, dynamics: 'game.py:dynamics', margin: 'game.py:margin', states: {gap: [-2, 30], speed: [-2, 12]},
   control: {accel: [-4, 2]}, disturbance: {wind: [-1, 1]}}
controller: game.py:brake
""",
    "game.py": """import jax.numpy as jnp

def dynamics(state, control, disturbance):
    return jnp.stack([-state[1], control[0] + disturbance[0]])

def margin(state):
    return state[0]

def brake(state):
    return -4.0
""",
    "model.py": """import numpy as np

def cost(u):
    return u.values.sum() / len(u.values) ** 0.5 - 0.9

def simulate(u):
    y = u.values.cumsum() / len(u.values) ** 0.5
    return {"time": np.linspace(0, 1, len(y)), "y": y}

def place(x, y):
    return x + y - 1.3
""",
}


class Ended(NamedTuple):
    how: str
    seconds: float
    gigabytes: float
    last_line: str


def write_input(case: str, size: int) -> None:
    def requirements(text: str) -> str:
        return FILES["simulator.yaml"].replace("always y < 1", text)

    def loop(points: int, length: float) -> np.ndarray:
        angle = np.linspace(0, 2 * np.pi, points, endpoint=False)
        return length / (2 * np.pi) * np.column_stack([np.cos(angle), np.sin(angle)])

    if case == "requirements":
        text = requirements(str([f"always y < {1 + k / size}" for k in range(size)]))
    elif case == "formula":
        terms = [f"always y < {1 + k / size:.6f}" for k in range(size // 26)]
        text = requirements(repr(" and ".join(f"({term})" for term in terms).ljust(size - 7) + "and 0<1"))
    elif case == "corners":
        text = "system: {name: function, cost: 'model.py:place', inputs: {x: [-1, 1], y: [-1, 1]}, region: "
        text += f"{loop(size, 6).round(7).tolist()}}}"
    elif case.startswith("track"):  # It is a metre wide.
        line = loop(size, 400) if case == "track-points" else loop(20_000, size)
        rows, header = np.column_stack([line, np.full_like(line, 0.5)]), "x_m,y_m,w_tr_right_m,w_tr_left_m"
        return np.savetxt(f"{case.removeprefix('track-')}{size}.csv", rows, "%.7f", ",", header=header)
    else:
        return None
    Path(f"{case}{size}.yaml").write_text(text)


def watch(words: list[str], cap: float, seconds: float) -> Ended:
    began, peak, how, spent = time.monotonic(), 0.0, "", dict[int, float]()
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen([FALSIFY, *words], env=environment(), stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family) / 1e9)
                spent |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
                if peak > cap or sum(spent.values()) > seconds or time.monotonic() - began > STALLED:
                    how = "over the cap" if peak > cap else "still running"
                    for member in reversed(family):
                        member.kill()
            time.sleep(0.1)
        output.seek(0)
        lines = output.read().strip().splitlines() or [""]
    how = how or {0: "ran", REFUSED: "refused"}.get(process.returncode, f"status {process.returncode}")
    return Ended(how, sum(spent.values()), peak, lines[-1])


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--cap", type=float, default=4.0, help="in GB")
    parser.add_argument("--seconds", type=float, default=300.0, help="of processor time for a command")
    args, rows, broken, numbers = parser.parse_args(argv), [], [], itertools.count()
    if unknown := [case for case in args.cases if case not in CASES]:
        parser.error(f"there is no case {unknown[0]}.")

    def attempt(case: str, size: int) -> Ended:
        write_input(case, size)
        words = [word.replace("N", str(size)) for word in CASES[case][0].split()]
        ended = watch([*words, f"out=out{next(numbers)}"], args.cap, args.seconds)
        print(case, size or "", f"{ended.how}, {ended.seconds:.1f} s, {ended.gigabytes:.2f} GB.", end=" ")
        print("" if ended.how == "ran" else ended.last_line, flush=True)
        return ended

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, text in FILES.items():
            Path(name).write_text(text)
        for case in args.cases or CASES:
            limit = CASES[case][1]
            at = attempt(case, limit or 0)
            past = attempt(case, limit + 1) if limit else None
            if at.how not in ("ran", "refused") or (past and past.how != "refused"):
                broken.append(case)
            cells = [past.how, f"{past.seconds:.1f}"] if past else ["-", "-"]
            size = f"{limit:,}" if limit else "-"
            rows.append([case, size, at.how, f"{at.seconds:.1f}", f"{at.gigabytes:.2f}", *cells])
    table(["Case", "Limit", "At it", "s", "GB", "Past it", "s"], rows)
    if broken:
        raise SystemExit(f"Neither ran nor refused as stated: {', '.join(broken)}.")
