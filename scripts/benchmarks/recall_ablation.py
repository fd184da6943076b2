"""The recall of `sampler=auto` with each of its parts taken out in turn."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
from benchmarks.common import table
from benchmarks.recall_measure import arguments, load, mean_curve
from scipy.stats import gmean

from falsify.core.space import Space
from falsify.ev.static import Obstacles
from falsify.search.samplers.auto import coverage, gap_filling, genetic
from falsify.search.surrogates import GaussianProcess

REMOVALS = {
    "local search": patch.dict(coverage.EXPLORING, {coverage.Source.LOCAL: (0, 0)}),
    "screened draws": patch.dict(coverage.EXPLORING, {coverage.Source.SCREENED: (0, 0)}),
    "gap filling": patch.object(
        gap_filling.Cover, "place", lambda _, count, particles, weights: particles[:count]
    ),
    "learned metric": patch.object(GaussianProcess, "learn", lambda *_: None),
    "closest pair": patch.object(Obstacles, "descriptors", Space.descriptors),
}
GENETIC = {
    "genetic search": patch.object(genetic.Allocation, "genetic", 0.0),
    "logistic regression": patch.object(genetic.LogisticRegression, "tell", lambda *_: None),
    "typicality": patch.object(genetic.GeneticSearch, "_typicality", lambda _, units: np.ones(len(units))),
}
SUITES = (["reefs", "needles", "lqr", "sqp"], REMOVALS), (["sawtooth", "lqr-fourier"], GENETIC)


def main(argv: list[str]) -> None:
    parser = arguments(__doc__, [], seeds=3)
    parser.add_argument("--without", nargs="+", choices=[*REMOVALS, *GENETIC])
    args = parser.parse_args(argv)
    for problems, removals in SUITES:
        if not (parts := [part for part in removals if not args.without or part in args.without]):
            continue
        cases, rows = [load(name) for name in args.problems or problems], []
        for part in ("nothing", *parts):
            with removals.get(part, nullcontext()):
                recall = np.array([mean_curve(case, "auto", args.seeds)[-1] for case in cases])
            rows.append([part, *(f"{value:.2f}" for value in (*recall, gmean(recall)))])
        table(["Without", *(case.name for case in cases), "Geometric mean"], rows)
