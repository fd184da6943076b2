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
    "always ((x > 1) implies (once[0,50] (y < 0)))",
    "always[50,999] ((x > -2) since[5,50] (y > 1))",
]
STEPS = ["next", "X", "s_next", "sX", "prev", "Y", "s_prev", "sY", "rise", "fall"]
PAST = ["historically", "H", "once", "O"]
UNTILS = ["until", "U", "unless", "W", "since", "S"]
IFF = "(({p}) -> ({q})) and (({q}) -> ({p}))"
SPELT_OUT = {"iff": IFF, "<->": IFF, "xor": f"not ({IFF})"}
CONNECTIVES = ["and", "&", "or", "|", "implies", "->", *SPELT_OUT]

# Parsing is left out of rtamt's time, as it is out of ours.
PEER = """
import json, sys, time
import rtamt
answers = []
for text, traces, instant in json.load(sys.stdin):
    spec = rtamt.StlDiscreteTimeOfflineSpecification()
    for name in "xy":
        spec.declare_var(name, "float")
    spec.spec = text
    spec.parse()
    data = [{"time": list(range(len(x))), "x": x, "y": y} for x, y in traces]
    start = time.process_time()
    values = [spec.evaluate(trace)[instant][1] for trace in data]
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


def peer(python: str, jobs: list[tuple[str, Array, int]]) -> Any:
    """Each job is a formula, its traces, and the instant at which to judge it."""
    request = json.dumps([(text, traces.tolist(), instant) for text, traces, instant in jobs])
    return json.loads(subprocess.check_output([python, "-c", PEER], input=request, text=True))


def random_formula(rng: np.random.Generator, depth: int) -> tuple[str, str]:
    """For us and for rtamt. They differ only in `iff` and `xor`, to which rtamt gives another meaning."""
    if depth == 0:
        atom = f"{rng.choice(['x', 'y', 'x + y', 'abs(x) - y'])} {rng.choice(['<', '>='])} {rng.random():.2f}"
        return atom, atom
    window = "[{}{}{}]".format(rng.integers(4), rng.choice([",", ":"]), rng.integers(3, 8))
    unary = [
        *STEPS,
        "not",
        "!",
        *PAST,
        *(word + window for word in (*PAST, "always", "G", "eventually", "F")),
    ]
    binary = [*CONNECTIVES, "since", "S", *(word + window for word in UNTILS)]
    p, q = (random_formula(rng, int(d)) for d in (depth - 1, rng.integers(depth)))
    operator = rng.choice(unary + binary)
    form = f"{operator} ({{p}})" if operator in unary else f"({{p}}) {operator} ({{q}})"
    return form.format(p=p[0], q=q[0]), SPELT_OUT.get(operator, form).format(p=p[1], q=q[1])


def speed(rng: np.random.Generator, python: str | None) -> None:
    traces, stamps = rng.normal(size=(1000, 2, 1000)), np.arange(1000)
    answers = peer(python, [(text, traces[:10], 0) for text in FORMULAS]) if python else None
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
    for text in [
        "always[0,0.6] eventually[0,0.3] x > 1",
        "always[0,0.6] (x > -2 until[0.1,0.3] y > 1)",
        "always[0.4,0.9] (x > -2 since[0.1,0.3] y > 1)",
    ]:
        seconds = [ours(text, np.sort(rng.random(n)), rng.normal(size=(1, 2, n)), 1)[1] / n for n in lengths]
        print(f"| `{text}` | " + " | ".join(f"{1e9 * s:,.0f}" for s in seconds) + " |")


def agreement(rng: np.random.Generator, python: str) -> None:
    """At one of the first instants, so that some windows reach before the trace and none past its end."""
    jobs, mine = [], []
    for i in range(2000):
        (text, theirs), traces = random_formula(rng, 1 + i % 4), rng.normal(size=(4, 2, 40))
        instant = int(rng.integers(10))
        jobs.append((theirs, traces, instant))
        mine.append(ours(f"always[{instant},{instant}] ({text})", np.arange(40), traces, 4)[0])
    got, expected = np.array(mine), np.array([values for values, _ in peer(python, jobs)])
    finite = np.isfinite(expected)
    worst, opposed = np.abs(got - expected)[finite].max(), np.count_nonzero(np.sign(got) != np.sign(expected))
    print(f"\nLargest difference from rtamt over {len(jobs)} generated formulas, 4 traces each: {worst:.1g}")
    print(
        f"Verdicts that differ: {opposed}, counting the {np.count_nonzero(~finite)} for which rtamt is infinite"
    )


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="benchmark stl", description=__doc__)
    parser.add_argument("--rtamt", help="a Python interpreter that has rtamt")
    python = parser.parse_args(argv).rtamt
    rng = np.random.default_rng(0)
    speed(rng, python)
    growth(rng)
    if python:
        agreement(rng, python)
