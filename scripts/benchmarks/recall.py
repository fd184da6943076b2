"""Recall of `sampler=auto` beside other tools, and beside our other samplers on the built-in systems.

    scripts/benchmark recall --cma PYTHON --psy-taliro PYTHON --openturns PYTHON --plot docs/images/recall.png

Each tool is scored at the best of its settings for that problem.
References and the other tools' results are kept in the cache.
"""

import json
import subprocess
from pathlib import Path

import numpy as np
from benchmarks import recall_peers
from benchmarks.recall_measure import BUILT_IN, Case, arguments, load, print_row, sampler, stored
from benchmarks.recall_problems import SYNTHETIC
from scipy.stats import gmean

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import noise_seeds

PAPER = ("random", "ula1", "ula2", "mala")
TRIAL_SEEDS = 2
"""Runs that choose a tool's settings. They count towards its score too, which can only flatter it."""


def ours(case: Case, name: str, seeds: int) -> Array:
    return np.mean([case.curve(case.run(sampler(name, case.problem, seed))) for seed in range(seeds)], axis=0)


def peer(case: Case, tool: str, python: str, seeds: int) -> Array:
    """The mean curve of the tool's best settings."""
    path = stored(case.key, f"{tool}-{seeds}")
    if not path.exists():
        command = [python, "-W", "ignore", recall_peers.__file__, tool, str(case.problem.prior.dim)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            options, trials = recall_peers.SETTINGS[tool], range(min(seeds, TRIAL_SEEDS))
            tried = [[_serve(case, process, settings, seed) for seed in trials] for settings in options]
            best = int(np.mean(tried, axis=1)[:, -1].argmax())
            more = [_serve(case, process, options[best], seed) for seed in range(TRIAL_SEEDS, seeds)]
        np.savez(path, curve=np.mean(tried[best] + more, axis=0), settings=json.dumps(options[best]))
    with np.load(path) as result:
        return result["curve"]


def _serve(case: Case, process: subprocess.Popen[str], settings: dict[str, object], seed: int) -> Array:
    """Simulate what the tool asks for in one run."""
    assert process.stdin and process.stdout
    rng, parts = np.random.default_rng(seed), []
    print(
        json.dumps({"settings": settings, "seed": seed, "budget": case.budget}),
        file=process.stdin,
        flush=True,
    )
    while points := json.loads(process.stdout.readline()):
        parts.append(case.problem.evaluate(np.array(points), noise_seeds(rng, len(points))))
        margin = np.nan_to_num(case.problem.system.threshold - parts[-1].cost, nan=1e9)
        margin = np.where(parts[-1].failed, margin, np.abs(margin) + 1e-12)
        print(json.dumps(margin.tolist()), file=process.stdin, flush=True)
    return case.curve(Evaluations.concatenate(parts)[: case.budget])


def plot(curves: dict[str, dict[str, Array]], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = -(-len(curves) // 5)
    figure = Figure(figsize=(10, 1.75 * rows + 0.6), layout="constrained")
    axes = figure.subplots(rows, 5, sharey=True, squeeze=False).ravel()
    names, lines = ["auto", *recall_peers.SETTINGS, *PAPER], {}
    for axis, (problem, searches) in zip(axes, curves.items(), strict=False):
        for name, curve in searches.items():
            (lines[name],) = axis.plot(curve, color=f"C{names.index(name)}", lw=2 if name == "auto" else 1)
        axis.set(title=problem, ylim=(0, 1))
    for axis in axes[len(curves) :]:
        axis.remove()
    figure.supylabel("recall")
    figure.supxlabel("simulations")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines), frameon=False)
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
    print_row(
        "Problem", "Inputs", "auto", *tools, *PAPER, "auto / best tool", "auto / best of ours", header=True
    )
    curves, leads = {}, []
    for name in args.problems:
        case = load(name)
        own = PAPER if case.problem.system.differentiable else PAPER[:1]
        found = curves[name] = {each: ours(case, each, args.seeds) for each in ("auto", *own)}
        if name not in ("mppi", "sqp"):  # The other tools search a box, and a track is not one.
            found |= {tool: peer(case, tool, python, args.seeds) for tool, python in tools.items()}
        recall = {each: float(curve[-1]) for each, curve in found.items()}
        best_tool, best_own = (
            max((recall.get(each, 0) for each in group), default=0) for group in (tools, own)
        )
        leads += [recall["auto"] / best_tool] if best_tool else []
        print_row(
            name + ("*" if name in SYNTHETIC and SYNTHETIC[name].held_out else ""),
            case.problem.prior.dim,
            *(recall.get(each, "") for each in ("auto", *tools, *PAPER)),
            *(f"{recall['auto'] / best:.1f}" if best else "" for best in (best_tool, best_own)),
        )
    print("\n* Held out until the design was fixed.")
    if leads:
        print(f"auto / best tool: geometric mean {gmean(leads):.1f}, least {min(leads):.1f}.")
    if args.plot:
        plot(curves, args.plot)
