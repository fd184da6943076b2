"""The recall of `sampler=auto` with each of its parts taken out in turn."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
from benchmarks.common import table
from benchmarks.recall_measure import arguments, load, mean_curve
from scipy.stats import gmean

from falsify.search.samplers.auto import breeding, covering, features
from falsify.search.samplers.auto import sampler as auto
from falsify.search.samplers.auto.surrogate import MINIBATCH, Surrogate

REMOVALS = {
    "climbs": patch.dict(auto.EXPLORING, {auto.Source.CLIMB: (0, 0)}),
    "screened draws": patch.dict(auto.EXPLORING, {auto.Source.SCREENED: (0, 0)}),
    "gap filling": patch.object(
        covering.Cover, "place", lambda _, count, particles, weights: particles[:count]
    ),
    "learned metric": patch.object(Surrogate, "learn", lambda *_: None),
    "local minibatches": patch.object(
        Surrogate, "_minibatch", lambda self, x: self._rng.permutation(len(x))[:MINIBATCH]
    ),
    "closest pair": patch.object(features, "ClosestPair", lambda region: None),
}
BREEDING = {
    "breeding": patch.object(breeding.Share, "bred", 0.0),
    "children's odds": patch.object(breeding.Odds, "tell", lambda *_: None),
    "typicality": patch.object(breeding.Breeder, "_typicality", lambda _, units: np.ones(len(units))),
    "shapes": patch.object(auto.Auto, "_fit_shapes", lambda *_: 0.0),
}
SUITES = (["reefs", "needles", "lqr", "sqp"], REMOVALS), (["sawtooth", "lqr-fourier"], BREEDING)


def main(argv: list[str]) -> None:
    parser = arguments(__doc__, [], seeds=3)
    parser.add_argument("--without", nargs="+", choices=[*REMOVALS, *BREEDING])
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
