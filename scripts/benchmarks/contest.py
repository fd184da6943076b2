"""ARCH-COMP's table: simulations to the first failure of each requirement of the transmission and Chasing Cars.

    scripts/benchmark contest --peers PYTHON

Each requirement is searched alone. `contest_peers.py` says what the peers' interpreter needs. Their runs are kept in
the cache, so an interrupted comparison carries on.
"""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from benchmarks import contest_peers, peer_server
from benchmarks.common import problem_of, table
from benchmarks.recall_measure import fingerprint, sampler
from scipy.stats import gmean

from falsify.core.arrays import Array
from falsify.core.cache import cache_folder
from falsify.core.evaluations import Evaluations
from falsify.core.files import replacing
from falsify.core.problem import Problem, Proposal, Sampler
from falsify.search.loop import Limits, Stop, search

BEST_OF_2025 = {
    "AT1": 4.8,
    "AT2": 2.1,
    "AT51": 8.7,
    "AT52": 1.3,
    "AT53": 1.1,
    "AT54": 2.4,
    "AT6a": 7.4,
    "AT6b": 6.2,
    "AT6c": 5.9,
    "AT6abc": 6.4,
    "CC1": 3.6,
    "CC2": 3.0,
    "CC3": 5.7,
    "CC4": 176.7,
    "CC5": 31.4,
    "CCx": 110.5,
}
CAVEAT = """\
The best figures of 2025 are FReaK's (Bak et al., HSCC 2024), and ARIsTEO's for CC5. They were read at second hand, in
docs/summary.html of github.com/aliabigdeli/llm-falsifier, which gives no success rates. They seem to be for the
contest's first instance, which allows any piecewise continuous input.
"""
SYSTEMS = {"AT": "transmission", "CC": "chasing_cars"}
INPUTS: dict[str, list[str]] = {"held": [], "free": ["ev.points=50", "ev.timing=free"]}
PEER_BUDGET = 100

Counts = list[int | None]
"""For each run, the simulations up to its first failure, or None if it found none."""


class Timed:
    """A sampler with a stopwatch. A batch is charged for its proposal and for learning from the batch before."""

    def __init__(self, inner: Sampler) -> None:
        self._inner, self._learning = inner, 0.0
        self._seconds: list[float] = []
        self._sizes: list[int] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def ask(self) -> Proposal:
        began = time.perf_counter()
        proposal = self._inner.ask()
        self._seconds.append(self._learning + time.perf_counter() - began)
        self._sizes.append(len(proposal.latent))
        return proposal

    def tell(self, evaluations: Evaluations) -> None:
        began = time.perf_counter()
        self._inner.tell(evaluations)
        self._learning = time.perf_counter() - began

    def seconds(self, simulations: int) -> Array:
        """For each simulation. A batch's time is shared among those of its points that were simulated."""
        sizes = [*self._sizes[:-1], simulations - sum(self._sizes[:-1])]
        return np.repeat(np.divide(self._seconds, sizes), sizes)


class Runs(NamedTuple):
    counts: Counts
    mean_seconds: float
    longest_seconds: float


@cache
def contest_problem(requirement: str, inputs: str) -> Problem:
    system = SYSTEMS[requirement[:2]]
    return problem_of(
        f"system={system}", f"system.requirements=[{requirement}]", "workers=1", *INPUTS[inputs]
    )


def first_failure(evaluations: Evaluations) -> int | None:
    return int(evaluations.failed.argmax()) + 1 if evaluations.failed.any() else None


def own_runs(problem: Problem, seeds: range, budget: int) -> Runs:
    counts, seconds = [], []
    for seed in seeds:
        auto = Timed(sampler("auto", problem, seed))
        problem.system.prepare(auto.uses_gradient)
        evaluations, stop = search(problem, auto, Limits(budget, stop_after=1))
        if evaluations is None or stop not in (Stop.BUDGET, Stop.STOP_AFTER):
            raise SystemExit(f"The search with seed {seed} stopped early: {stop}.")
        counts.append(first_failure(evaluations))
        seconds.extend(auto.seconds(len(evaluations)))
    return Runs(counts, float(np.mean(seconds)), max(seconds))


def peer_runs(python: str, requirements: Sequence[str], seeds: range) -> dict[str, dict[str, Counts]]:
    """By requirement and tool. It goes seed by seed, so that the first seeds make a whole table early."""
    folder = cache_folder() / "contest"
    folder.mkdir(parents=True, exist_ok=True)
    found: dict[str, dict[str, Counts]] = {name: {} for name in requirements}
    with peer_server.start(python, contest_peers) as process:
        for seed, name, tool in product(seeds, requirements, contest_peers.TOOLS):
            problem = contest_problem(name, "held")
            key = f"{name}-{problem.prior.dim}-{fingerprint(problem)}"
            path = folder / f"{key}-{tool}-{PEER_BUDGET}-{seed}.json"
            if not path.exists():
                began = time.perf_counter()
                count = first_failure(peer_server.serve(process, problem, tool, seed, PEER_BUDGET))
                with replacing(path) as scratch:
                    scratch.write_text(json.dumps(count), encoding="utf-8")
                seconds = time.perf_counter() - began
                print(
                    f"Seed {seed}, {name}, {tool}: {count or 'no failure'} ({seconds:.0f} s)", file=sys.stderr
                )
            found[name].setdefault(tool, []).append(json.loads(path.read_text(encoding="utf-8")))
    return found


def print_contest(runs: Mapping[str, Runs]) -> None:
    rows, ratios = [], []
    for name, (counts, *seconds) in runs.items():
        found, best = [count for count in counts if count], BEST_OF_2025[name]
        cells = ["", "", best, ""]
        if found:
            ratios.append(np.mean(found) / best)
            cells = [f"{np.mean(found):.1f}", f"{np.median(found):g}", best, f"{ratios[-1]:.2f}"]
        rows.append([name, f"{len(found)} of {len(counts)}", *cells, *(f"{each:.4f}" for each in seconds)])
    header = ["Requirement", "Successes", "Mean", "Median", "Best of 2025", "Mean / best"]
    table([*header, "Sampler's mean [s]", "Sampler's longest [s]"], rows)
    print(f"{sum(all(each.counts) for each in runs.values())} of {len(runs)} requirements fell in every run.")
    if ratios:
        print(
            f"Mean / best of 2025: geometric mean {gmean(ratios):.2f} over the {len(ratios)} that fell at all."
        )
    print("Means and medians are of the successful runs. The sampler's seconds are for one simulation.")
    print(CAVEAT)


def print_comparison(counts: Mapping[str, Mapping[str, Counts]]) -> None:
    """`counts` is by requirement, and then by search: `auto` and each peer."""
    peers, rows, ratios = list(contest_peers.TOOLS), [], []
    for name, searches in counts.items():
        means = {each: np.mean([count or PEER_BUDGET for count in runs]) for each, runs in searches.items()}
        ratios.append([means["auto"] / means[peer] for peer in peers])
        cells = [f"{sum(map(bool, searches[each]))} / {means[each]:.1f}" for each in ("auto", *peers)]
        rows.append([name, *cells, f"{max(ratios[-1]):.2f}"])
    table(["Requirement", "auto", *peers, "auto / best peer"], rows)
    print(f"Successes / mean simulations. A run without a failure counts as {PEER_BUDGET}.")
    print(f"auto / best peer for each requirement: geometric mean {gmean(np.max(ratios, axis=1)):.2f}.")
    single = gmean(ratios, axis=0)
    print(f"auto / best single peer ({peers[single.argmax()]}): geometric mean {single.max():.2f}.")


def arguments(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--requirements", nargs="+", choices=BEST_OF_2025, default=list(BEST_OF_2025), metavar="NAME")
    add(
        "--inputs",
        nargs="*",
        choices=INPUTS,
        default=list(INPUTS),
        help="a table each; none leaves the peers'",
    )
    add("--seeds", type=int, default=10, help="runs of auto")
    add("--first-seed", type=int, default=1000)
    add("--budget", type=int, default=1500, help=f"of a run; beside the peers it is always {PEER_BUDGET}")
    add("--peers", metavar="PYTHON", help="an interpreter that has Optuna, TuRBO and Nevergrad")
    add("--peer-seeds", type=int, default=5, help="runs of each peer")
    add("--only-peers", action="store_true", help="put the peers' runs in the cache, and print no table")
    args = parser.parse_args(argv)
    if min(args.seeds, args.peer_seeds, args.budget) < 1 or args.first_seed < 0:
        parser.error("--seeds, --peer-seeds and --budget must be at least 1, and --first-seed at least 0")
    if args.only_peers and not args.peers:
        parser.error("--only-peers needs --peers PYTHON")
    if args.peers and not shutil.which(args.peers):
        parser.error(f"--peers: there is no interpreter at {args.peers}")
    args.requirements = list(dict.fromkeys(args.requirements))
    return args


def main(argv: list[str]) -> None:
    args = arguments(argv)
    names = args.requirements
    seeds, peer_seeds = (range(args.first_seed, args.first_seed + n) for n in (args.seeds, args.peer_seeds))
    if args.only_peers:
        peer_runs(args.peers, names, peer_seeds)
        return
    for inputs in args.inputs:
        print(f"With {inputs} inputs, in at most {args.budget:,} simulations:\n", flush=True)
        print_contest({name: own_runs(contest_problem(name, inputs), seeds, args.budget) for name in names})
    if args.peers:
        counts = peer_runs(args.peers, names, peer_seeds)
        for name in names:
            counts[name]["auto"] = own_runs(contest_problem(name, "held"), seeds, PEER_BUDGET).counts
        print(f"With held inputs, in {len(seeds)} runs of auto and {len(peer_seeds)} of each peer:\n")
        print_comparison(counts)
