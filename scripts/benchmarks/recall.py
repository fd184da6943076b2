"""Recall of `sampler=auto` beside other tools, and beside our other samplers on the built-in systems.

    scripts/benchmark recall --cma PYTHON --psy-taliro PYTHON --openturns PYTHON --plot docs/images/recall.png

Each tool is scored at the best of its settings for that problem.
References and the other tools' results are kept in the cache.
"""

import json
from pathlib import Path

import numpy as np
from benchmarks import peer_server, recall_peers
from benchmarks.common import table
from benchmarks.recall_measure import BUILT_IN, Case, arguments, load, mean_curve, stored
from benchmarks.recall_problems import SYNTHETIC
from scipy.stats import gmean

from falsify.core.arrays import Array

PAPER = ("random", "ula1", "ula2", "mala")
PLAIN = "plain mala"
"""With `sampler.patience=null` a chain stays among the failures that it has found, which can help its recall."""
TRIAL_SEEDS = 2
"""Runs that choose a tool's settings. They count towards its score too, which can only flatter it."""


def peer(case: Case, tool: str, python: str, seeds: int) -> Array:
    """The mean curve of the tool's best settings."""
    path = stored(case.key, f"{tool}-{seeds}")
    if not path.exists():
        with peer_server.start(python, recall_peers) as process:

            def curve(settings: dict[str, object], seed: int) -> Array:
                return case.curve(
                    peer_server.serve(process, case.problem, tool, seed, case.budget, **settings)
                )

            options, trials = recall_peers.SETTINGS[tool], range(min(seeds, TRIAL_SEEDS))
            tried = [[curve(settings, seed) for seed in trials] for settings in options]
            best = int(np.mean(tried, axis=1)[:, -1].argmax())
            more = [curve(options[best], seed) for seed in range(TRIAL_SEEDS, seeds)]
        np.savez(path, curve=np.mean(tried[best] + more, axis=0), settings=json.dumps(options[best]))
    with np.load(path) as result:
        return result["curve"]


def plot(curves: dict[str, dict[str, Array]], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = -(-len(curves) // 6)
    figure = Figure(figsize=(11, 1.75 * rows + 0.6), layout="constrained")
    axes = figure.subplots(rows, 6, sharey=True, squeeze=False).ravel()
    names, lines = ["auto", *recall_peers.SETTINGS, *PAPER], {}
    for axis, (problem, searches) in zip(axes, curves.items(), strict=False):
        for name, curve in searches.items():
            (lines[name],) = axis.plot(curve, color=f"C{names.index(name)}", lw=2 if name == "auto" else 1)
        axis.set_title(problem, fontsize="medium")
        axis.set_ylim(0, 1)
    for axis in axes[len(curves) :]:
        axis.remove()
    figure.supylabel("recall")
    figure.supxlabel("simulations")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines), frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=80)


def main(argv: list[str]) -> None:
    parser = arguments(__doc__, [*SYNTHETIC, *BUILT_IN], seeds=5)
    for tool in recall_peers.SETTINGS:
        parser.add_argument(
            f"--{tool}", dest=tool, metavar="PYTHON", help="an interpreter that has this tool"
        )
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args(argv)
    tools = {tool: python for tool in recall_peers.SETTINGS if (python := vars(args)[tool])}
    curves, rows, leads = {}, [], {}
    for name in args.problems:
        case = load(name)
        slow = name in ("mppi", "sqp")
        seeds = min(args.seeds, 3) if slow else args.seeds
        own = PAPER if case.problem.system.differentiable else PAPER[:1]
        found = curves[name] = {each: mean_curve(case, each, seeds) for each in ("auto", *own)}
        if not slow:  # The other tools search a box, and a track is not one.
            found |= {tool: peer(case, tool, python, args.seeds) for tool, python in tools.items()}
        recall = {each: float(curve[-1]) for each, curve in found.items()}
        if case.problem.system.differentiable:
            recall[PLAIN] = float(mean_curve(case, "mala", seeds, "sampler.patience=null")[-1])
        best_tool, best_own = (
            max([0, *(recall.get(each, 0) for each in group)]) for group in (tools, (*PAPER[1:], PLAIN))
        )
        label = name + "*" * (name in SYNTHETIC and SYNTHETIC[name].held_out)
        if best_tool:
            leads[label] = recall["auto"] / best_tool
        cells = [f"{recall[each]:.3f}" if each in recall else "" for each in ("auto", *tools, *PAPER, PLAIN)]
        ratios = [f"{recall['auto'] / best:.1f}" if best else "" for best in (best_tool, best_own)]
        rows.append([label, case.problem.prior.dim, *cells, *ratios])
    table(["Problem", "Inputs", "auto", *tools, *PAPER, PLAIN, "auto / best tool", "auto / best chain"], rows)
    print("* Held out: never used for tuning.")
    for group, mark in (("All", ""), ("Held out", "*")):
        if chosen := [lead for label, lead in leads.items() if label.endswith(mark)]:
            print(f"{group}, auto / best tool: geometric mean {gmean(chosen):.1f}, least {min(chosen):.1f}.")
    if args.plot:
        plot(curves, args.plot)
