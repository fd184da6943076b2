"""Temporal-logic robustness: speed and agreement against rtamt, and time against the trace's length.

rtamt needs an environment of its own; give its interpreter as --rtamt. Times are CPU times.
"""

import argparse
import json
import subprocess
import time
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.requirements.stl.exact import robustness
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock

FORMULAS = [
    "always (x < 3)",
    "always[0,700] (eventually[0,299] (x > 1))",
    "always[0,900] ((x > 1) implies (eventually[0,50] (y < 0)))",
    "(x > -3) until (y > 2)",
    "always[0,900] ((x > -2) until[5,50] (y > 1))",
]

# Parsing is left out of rtamt's time, as it is out of ours.
PEER = """
import json, sys, time
import rtamt
answers = []
for text, traces in json.load(sys.stdin):
    spec = rtamt.StlDiscreteTimeOfflineSpecification()
    for name in "xy":
        spec.declare_var(name, "float")
    spec.spec = text
    spec.parse()
    data = [{"time": list(range(len(x))), "x": x, "y": y} for x, y in traces]
    start = time.process_time()
    values = [spec.evaluate(trace)[0][1] for trace in data]
    answers.append([values, (time.process_time() - start) / len(data)])
json.dump(answers, sys.stdout)
"""


def ours(text: str, stamps: Array, traces: Array, batch: int) -> tuple[Array, float]:
    """The robustness of traces (n, 2, time), and the best of three times for one. Windows are found anew."""
    formula, best = parse(text), np.inf
    for _ in range(3):
        start = time.process_time()
        clock = Clock(stamps)
        parts = [traces[i : i + batch] for i in range(0, len(traces), batch)]
        values = [robustness(formula, clock, {"x": part[:, 0], "y": part[:, 1]}).lower for part in parts]
        best = min(best, time.process_time() - start)
    return np.concatenate(values), best / len(traces)


def peer(python: str, jobs: list[tuple[str, Array]]) -> Any:
    request = json.dumps([(text, traces.tolist()) for text, traces in jobs])
    return json.loads(subprocess.check_output([python, "-c", PEER], input=request, text=True))


def random_formula(rng: np.random.Generator, depth: int) -> str:
    if depth == 0:
        return f"{rng.choice(['x', 'y', 'x + y', 'abs(x) - y'])} {rng.choice(['<', '>='])} {rng.random():.2f}"
    a, b = np.sort(rng.integers(0, 8, 2))
    p, q = (f"({random_formula(rng, int(d))})" for d in (depth - 1, rng.integers(depth)))
    unary = [f"{operator} {p}" for operator in ("not", f"always[{a},{b}]", f"eventually[{a},{b}]")]
    binary = [f"{p} {operator} {q}" for operator in ("and", "or", "implies", f"until[{a},{b}]")]
    return str(rng.choice(unary + binary))


def speed(rng: np.random.Generator, python: str | None) -> None:
    traces, stamps = rng.normal(size=(1000, 2, 1000)), np.arange(1000)
    answers = peer(python, [(text, traces[:10]) for text in FORMULAS]) if python else None
    print("| Traces a second, 1,000 samples each | Batch of 1,000 | One at a time | rtamt | Ratios |")
    print("|---|---|---|---|---|")
    for i, text in enumerate(FORMULAS):
        (values, batched), (_, single) = ours(text, stamps, traces, 1000), ours(text, stamps, traces[:200], 1)
        versus = "- | -"
        if answers:
            theirs, seconds = answers[i]
            np.testing.assert_allclose(values[:10], theirs, atol=1e-12)
            versus = f"{1 / seconds:,.0f} | {seconds / batched:,.0f}x, {seconds / single:,.0f}x"
        print(f"| `{text}` | {1 / batched:,.0f} | {1 / single:,.0f} | {versus} |")


def growth(rng: np.random.Generator) -> None:
    """The windows are a fixed share of the trace, so they grow with it."""
    lengths = [1000, 10_000, 100_000, 1_000_000]
    print(
        "\n| Nanoseconds a sample, one trace, uneven stamps | " + " | ".join(f"{n:,}" for n in lengths) + " |"
    )
    print("|---" * (len(lengths) + 1) + "|")
    for text in ["always[0,0.6] eventually[0,0.3] x > 1", "always[0,0.6] (x > -2 until[0.1,0.3] y > 1)"]:
        seconds = [ours(text, np.sort(rng.random(n)), rng.normal(size=(1, 2, n)), 1)[1] / n for n in lengths]
        print(f"| `{text}` | " + " | ".join(f"{1e9 * s:,.0f}" for s in seconds) + " |")


def agreement(rng: np.random.Generator, python: str) -> None:
    jobs = [(random_formula(rng, 1 + i % 4), rng.normal(size=(4, 2, 40))) for i in range(500)]
    mine = [ours(text, np.arange(40), traces, 4)[0] for text, traces in jobs]
    worst = np.abs(np.array(mine) - [values for values, _ in peer(python, jobs)]).max()
    print(f"\nLargest difference from rtamt over {len(jobs)} generated formulas, 4 traces each: {worst:.1g}")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="benchmark stl", description=__doc__)
    parser.add_argument("--rtamt", help="a Python interpreter that has rtamt")
    python = parser.parse_args(argv).rtamt
    rng = np.random.default_rng(0)
    speed(rng, python)
    growth(rng)
    if python:
        agreement(rng, python)
