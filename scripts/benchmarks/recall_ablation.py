"""The recall of `sampler=auto` with each of its parts taken out in turn."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
from benchmarks.common import table
from benchmarks.recall_measure import arguments, load, mean_curve
from scipy.stats import gmean

from falsify.samplers import auto, covering, features
from falsify.samplers.surrogate import MINIBATCH, Surrogate

REMOVALS = {
    "nothing": nullcontext(),
    "climbs": patch.dict(auto.EXPLORING, {auto.Source.CLIMB: (0, 0)}),
    "screened draws": patch.dict(auto.EXPLORING, {auto.Source.SCREENED: (0, 0)}),
    "gap filling": patch.object(
        covering.Cover, "place", lambda _, count, particles, weights: particles[:count]
    ),
    "learned metric": patch.object(Surrogate, "learn", lambda *_: None),
    "local minibatches": patch.object(
        Surrogate, "_minibatch", lambda self, x: self._rng.permutation(len(x))[:MINIBATCH]
    ),
    "wary copy": patch.object(Surrogate, "wary", lambda self: self),
    "closest pair": patch.object(features, "ClosestPair", lambda region: None),
}


def main(argv: list[str]) -> None:
    parser = arguments(__doc__, ["reefs", "needles", "lqr", "sqp"], seeds=3)
    parser.add_argument("--without", nargs="+", choices=REMOVALS, default=list(REMOVALS))
    args = parser.parse_args(argv)
    cases, rows = [load(name) for name in args.problems], []
    for part in args.without:
        with REMOVALS[part]:
            recall = np.array([mean_curve(case, "auto", args.seeds)[-1] for case in cases])
        rows.append([part, *(f"{value:.2f}" for value in (*recall, gmean(recall)))])
    table(["Without", *args.problems, "Geometric mean"], rows)
