"""What `sampler=auto` costs in time: its own work on a black box, and its recall in a fixed wall time."""

import time
from itertools import product

import numpy as np
from benchmarks.common import table
from benchmarks.recall import PAPER
from benchmarks.recall_measure import Case, arguments, load, sampler

from falsify.search.loop import Limits, search


def own_work(name: str, budget: int) -> tuple[float, float]:
    """Processor seconds and recall. These costs take microseconds, so the time is all the search's."""
    case = load(name)
    auto = sampler("auto", case.problem, 0)
    began = time.process_time()
    evaluations = case.run(auto, Limits(budget))
    return time.process_time() - began, float(case.curve(evaluations)[-1])


def recall_by(case: Case, name: str, seed: int, seconds: list[float]) -> list[tuple[float, int]]:
    """The recall and the simulations of one run by each of these times, compilation apart."""
    chosen, times, counts = sampler(name, case.problem, seed), [0.0], [1]
    case.problem.system.prepare(chosen.uses_gradient)
    began = time.monotonic()

    def progress(simulations: int, failures: int) -> None:
        times.append(time.monotonic() - began)
        counts.append(simulations)

    evaluations, _ = search(case.problem, chosen, Limits(10**7, time_limit=max(seconds)), progress)
    assert evaluations is not None
    curve = case.curve(evaluations)
    return [(curve[count - 1], count) for count in np.interp(seconds, times, counts).astype(int)]


def main(argv: list[str]) -> None:
    parser = arguments(__doc__, ["lqr", "mppi", "sqp"], seeds=2)
    parser.add_argument("--black-boxes", nargs="*", default=["jumps"], metavar="NAME")
    parser.add_argument("--budgets", nargs="+", type=int, default=[2000, 20_000, 100_000])
    parser.add_argument("--seconds", nargs="*", type=float, default=[1, 3])
    args = parser.parse_args(argv)
    rows = []
    for name, budget in product(args.black_boxes, args.budgets):
        seconds, recall = own_work(name, budget)
        rows.append([name, f"{budget:,}", f"{seconds:.1f}", f"{1e3 * seconds / budget:.2f}", f"{recall:.3f}"])
    table(["Black box", "Simulations", "Own work, s", "ms a simulation", "Recall"], rows)
    rows = []
    for name in args.problems if args.seconds else []:
        case, names = load(name), ("auto", *PAPER)
        runs = [[recall_by(case, each, seed, args.seconds) for seed in range(args.seeds)] for each in names]
        for seconds, means in zip(args.seconds, np.mean(runs, axis=1).swapaxes(0, 1), strict=True):
            rows.append([name, f"{seconds:g}", *(f"{recall:.3f} ({count:,.0f})" for recall, count in means)])
    table(["System", "Seconds", "auto", *PAPER], rows)
