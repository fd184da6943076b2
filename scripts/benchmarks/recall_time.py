"""What `sampler=auto` costs in time: its own work on a black box, and its recall in a fixed wall time."""

import time

import numpy as np
from benchmarks.recall import PAPER
from benchmarks.recall_measure import BUILT_IN, arguments, load, print_row, sampler

from falsify.search.loop import Limits


def own_work(name: str, budget: int) -> tuple[float, float]:
    """Processor seconds and recall. These costs take microseconds, so the time is all the search's."""
    case = load(name)
    auto = sampler("auto", case.problem, 0)
    began = time.process_time()
    evaluations = case.run(auto, Limits(budget))
    return time.process_time() - began, float(case.curve(evaluations)[-1])


def main(argv: list[str]) -> None:
    parser = arguments(__doc__, BUILT_IN, seeds=3)
    parser.add_argument("--black-boxes", nargs="*", default=["jumps", "ridges"], metavar="NAME")
    parser.add_argument("--budgets", nargs="+", type=int, default=[2000, 20_000, 100_000])
    parser.add_argument("--seconds", nargs="*", type=float, default=[1, 5])
    args = parser.parse_args(argv)
    print_row("Black box", "Simulations", "Own work, s", "ms a simulation", "Recall", header=True)
    for name in args.black_boxes:
        for budget in args.budgets:
            seconds, recall = own_work(name, budget)
            print_row(name, f"{budget:,}", f"{seconds:.1f}", f"{1e3 * seconds / budget:.2f}", recall)
    print()
    print_row("System", "Seconds", "auto", *PAPER, header=True)
    for name in args.problems if args.seconds else []:
        case = load(name)
        for seconds in args.seconds:
            limits, cells = Limits(10**7, time_limit=seconds), []
            for each in ("auto", *PAPER):
                runs = (case.run(sampler(each, case.problem, seed), limits) for seed in range(args.seeds))
                recall, count = np.mean([(case.curve(run)[-1], len(run)) for run in runs], axis=0)
                cells.append(f"{recall:.3f} ({count:,.0f})")
            print_row(name, f"{seconds:g}", *cells)
