"""How often the default MPPI fails on avoidable draws from the prior, by cause, and how fast it drives."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.common import OUTSIDE, problem_of, table
from scipy.stats import binomtest

from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome

TUNED_ON = ["oval", "Spielberg", "Oschersleben"]
HELD_OUT = ["Austin", "Hockenheim", "Monza", "Silverstone", "Zandvoort", "IMS"]
ON_THE_OVAL = ["ev.count=1", "ev.count=3", "ev=sequence"]
HEADER = ["Case", "Avoidable", "Failed, % (95% interval)", "Causes", "Speed, m/s", "Without obstacles"]


def row(name: str, race: Any, ev: Array) -> list[object]:
    """A scenario without a verdict counts as a failure. Speeds are along the track."""
    results = race.measure(ev, np.arange(len(ev)), ["speed"])
    outcome = results.outcome(race.threshold)
    avoidable = outcome != Outcome.UNAVOIDABLE
    failed = avoidable & (outcome != Outcome.PASSED)
    low, high = binomtest(int(failed.sum()), int(avoidable.sum())).proportion_ci()
    causes = Counter(cause or "error" for cause in results.details["cause"][failed].tolist())
    return [
        name,
        avoidable.sum(),
        f"{100 * failed.sum() / avoidable.sum():.1f} ({100 * low:.1f} to {100 * high:.1f})",
        ", ".join(f"{count} {cause}" for cause, count in causes.most_common()) or "-",
        f"{results.details['speed'][avoidable].mean():.3f}",
        f"{race.lap.starts[:, 3].mean():.3f}, {race.lap}",
    ]


def from_the_prior(name: str, words: list[str], count: int) -> list[object]:
    problem = problem_of("system=mppi", *words)
    return row(
        name, problem.system, problem.prior.decode(problem.prior.sample(np.random.default_rng(0), count))
    )


def in_the_bends(words: list[str], count: int) -> list[object]:
    race: Any = problem_of("system=mppi", "ev.count=1", *words).system
    bends = np.flatnonzero(race.course.curvature > 0.9 * race.course.curvature.max())
    rng, track = np.random.default_rng(0), race.course.track
    rows, offsets = rng.choice(bends, count), track.width * rng.uniform(-1 / 6, 1 / 6, (count, 1))
    places = track.points[rows] + offsets * race.course.normal[rows]
    return row("oval, one obstacle in a bend's middle third", race, places[:, None])


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="overrides, such as controller.samples=64")
    parser.add_argument("--circuits", type=Path, default=OUTSIDE / "data/tracks/f1tenth")
    parser.add_argument("--tracks", nargs="+", default=TUNED_ON + HELD_OUT)
    parser.add_argument("--count", type=int, default=1000, help="draws for each row")
    options = parser.parse_args(argv)
    rows = []
    for name in options.tracks:
        path = options.circuits / name / f"{name}_centerline.csv"
        if name == "oval":
            rows.append(from_the_prior(name, options.words, options.count))
            rows.append(in_the_bends(options.words, options.count))
            rows += [from_the_prior(f"oval, {x}", [x, *options.words], options.count) for x in ON_THE_OVAL]
        elif path.is_file():
            label = f"{name} (held out)" if name in HELD_OUT else name
            rows.append(from_the_prior(label, [f"system.track={path}", *options.words], options.count))
    table(HEADER, rows)
