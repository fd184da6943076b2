"""A user's own function through the command line: our overhead, our memory, and the gain from two workers.

With --cars: how often random inputs fail each Chasing Cars requirement, at the step and at half of it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from falsify.config.checking import read_settings
from falsify.config.compose import compose

COSTS = """
import time

def cheap(x):
    return x[..., 0] + x[..., 1] - 1.955  # one scenario in 1,000 fails

def busy(x):
    end = time.process_time() + 0.05
    while time.process_time() < end:
        pass
    return -1.0

def waiting(x):
    time.sleep(0.05)
    return -1.0
"""
DIMENSIONS = 10


def run(cost: str, budget: int, *words: str) -> dict[str, Any]:
    """The run's summary, with the wall time, CPU time and peak memory of all its processes together."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "my.py").write_text(COSTS)
        box = [f"system.low={[0] * DIMENSIONS}", f"system.high={[1] * DIMENSIONS}"]
        command = [
            Path(sys.executable).with_name("falsify"),
            "run",
            "system=function",
            "sampler=random",
            "out=run",
        ]
        command += [f"system.cost=my.py:{cost}", f"budget={budget}", *box, *words]
        began, used, peaks = time.perf_counter(), sum(os.times()[2:4]), {}
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            try:
                for member in [process, *process.children(recursive=True)]:
                    peaks[member.pid] = max(peaks.get(member.pid, 0), member.memory_info().rss)
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.05 if cost == "cheap" else 0.5)
        measured = {
            "wall": time.perf_counter() - began,
            "cpu": sum(os.times()[2:4]) - used,
            "bytes": sum(peaks.values()),
        }
        return json.loads(Path(folder, "run/summary.json").read_text()) | measured


def overhead() -> None:
    print(f"| `sampler=random`, {DIMENSIONS} inputs | Simulations | Search, us | Command, CPU us | Memory |")
    print("|---|---|---|---|---|")
    for label, budget, words in [
        ("Vectorised", 1_000_000, ["system.vectorized=true"]),
        ("JAX", 1_000_000, ["system.backend=jax"]),
        ("Plain Python", 100_000, []),
    ]:
        result = run("cheap", budget, *words)
        search, cpu = (1e6 * seconds / budget for seconds in (result["seconds"]["search"], result["cpu"]))
        print(f"| {label} | {budget:,} | {search:.1f} | {cpu:.1f} | {result['bytes'] / 1e6:.0f} MB |")


def scaling() -> None:
    print("\n| 400 simulations of 50 ms | One worker | Two workers | Gain in the search | Gain in all |")
    print("|---|---|---|---|---|")
    for cost in ("busy", "waiting"):
        one, two = (run(cost, 400, f"workers={workers}") for workers in (1, 2))
        a, b = one["seconds"]["search"], two["seconds"]["search"]
        print(
            f"| {cost.capitalize()} | {a:.1f} s | {b:.1f} s | {a / b:.2f} | {one['wall'] / two['wall']:.2f} |"
        )


def cars(count: int = 5000) -> None:
    ev, runs = np.random.default_rng(0).random((count, 40)), []
    for step in (0.01, 0.005):
        settings = read_settings(compose(["system=chasing_cars", f"system.step={step}", "workers=1"]))
        with closing(settings.system.build(settings)) as system:
            system.prepare(gradient=False)
            began = time.process_time()
            runs.append(system.simulate(ev, np.zeros(count, dtype=np.uint32)).details)
            print(f"Step {step} s: {1e3 * (time.process_time() - began) / count:.1f} ms a simulation.")
    print(f"\n| Of {count:,} random inputs | Fail | At half the step | Verdicts changed | Change, 99% |")
    print("|---|---|---|---|---|")
    for name in settings.system.requirements:
        whole, half = (details[f"robustness.{name}"] for details in runs)
        differ, change = np.sum((whole < 0) != (half < 0)), np.quantile(np.abs(whole - half), 0.99)
        print(f"| {name} | {np.sum(whole < 0)} | {np.sum(half < 0)} | {differ} | {change:.3f} m |")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="benchmark blackbox", description=__doc__)
    parser.add_argument("--cars", action="store_true")
    if parser.parse_args(argv).cars:
        cars()
    else:
        overhead()
        scaling()
