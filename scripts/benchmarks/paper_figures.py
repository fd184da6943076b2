"""Pictures like figures 4 to 8 of Parashar et al. (2024), from the runs behind its tables."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from benchmarks.common import problem_of
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from falsify.analysis.classify import Classifier
from falsify.analysis.trials import Likelihood, TrialBudget
from falsify.cases.avoidance.pictures import draw_track
from falsify.cases.tracking.pictures import BODY, draw_scenario
from falsify.config.checking import read_settings
from falsify.config.compose import compose
from falsify.core.abilities import Variation
from falsify.core.evaluations import Evaluations
from falsify.core.system import System
from falsify.report import tables
from falsify.report.pictures import DRIVEN, FAILED, PASSED
from falsify.report.top_view import draw_edges


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(2.7 * count, height), layout="constrained")
    panels = list(figure.subplots(1, count))
    for axes in panels:
        axes.tick_params(labelsize=7)
    return figure, panels


def _paths(system: System, runs: dict[str, list[Evaluations]]) -> Figure:
    figure, panels = _panels(4, 2.9)
    for axes, method in zip(panels, ("brute_force", "ula2"), strict=False):
        run = runs[method][0]
        axes.scatter(*run.latent[:, :2].T, c=np.where(run.failed, FAILED, PASSED), s=4, linewidths=0)
        axes.set(
            title=f"{method}: {run.failed.mean():.0%} fail",
            xlabel="z0",
            ylabel="z1",
            xlim=(-4, 4),
            ylim=(-4, 4),
        )
    worst = run.worst_failures()
    for axes, row in zip(panels[2:], worst[[len(worst) * 9 // 10, len(worst) // 2]], strict=True):
        trace = system.trace(run.ev[[row]], run.noise_seed[[row]])
        body = system.car.wheelbase * BODY
        draw_scenario(axes, run.ev[row], {name: rows[0] for name, rows in trace.items()}, body)
        axes.set_title(f"cost {run.cost[row]:.0f}")
    return figure


def _obstacles(
    system: System, runs: dict[str, list[Evaluations]], height: float, track: Callable[[Axes], None]
) -> Figure:
    figure, panels = _panels(len(runs), height)
    low, high = system.space.low[0], system.space.high[0]
    for axes, (method, (run, *_)) in zip(panels, runs.items(), strict=True):
        track(axes)
        for rows, colour in ((~run.failed, PASSED), (run.failed, FAILED)):
            axes.scatter(*run.ev[rows].reshape(-1, 2).T, color=colour, s=4, linewidths=0)
        axes.set(
            title=f"{method}: {run.failed.mean():.0%} fail",
            aspect="equal",
            xlim=(low[0], high[0]),
            ylim=(low[1], high[1]),
        )
    return figure


def _types(system: System, run: Evaluations) -> Figure:
    """The clearest failure of each type among some, run again on seeds that played no part in choosing it."""
    config = read_settings(compose(["+table3=ula2", "analysis.trials=30"])).analysis
    classifier = Classifier(system, config, TrialBudget(10**6, 0.0, lambda _: None), np.random.default_rng(0))
    found = {int(row): classifier.classify(run, int(row)) for row in np.flatnonzero(run.failed)[::4][:12]}

    def gain(row: int) -> float:
        return found[row]["likelihood"]["share"] - max(a["share"] for a in found[row]["alone"].values())

    first = max(
        (r for r in found if found[r]["type"] == "Type-1"), key=lambda r: found[r]["likelihood"]["share"]
    )
    second = max((r for r in found if found[r]["type"] == "Type-2"), key=gain)
    figure, panels = _panels(4, 3.4)
    cases = [("Type-1, both", first, [1, 1]), ("Type-2, obstacle 0", second, [1, 0])]
    cases += [("Type-2, obstacle 1", second, [0, 1]), ("Type-2, both", second, [1, 1])]
    for axes, (name, row, present) in zip(panels, cases, strict=True):
        ev, variation = (
            np.repeat(run.ev[[row]], 100, axis=0),
            Variation(np.tile(np.array(present, bool), (100, 1))),
        )
        seeds = np.arange(100)
        outcome = system.vary(ev, seeds, variation).outcome(0.0)
        paths = system.run(system.scenarios(system.context(ev, variation), seeds), ["position"])["position"]
        draw_edges(axes, system.course.track.edges)
        for path, failed in zip(paths[:30], outcome == 1, strict=False):
            axes.plot(*path.T, color=FAILED if failed else DRIVEN, linewidth=0.5, alpha=0.6)
        for centre in ev[0][np.array(present, bool)]:
            axes.add_patch(Circle(centre, system.space.radius, color="#30343A"))
        title = f"{name}: {tables.likelihood(Likelihood.of(outcome).figures())}"
        print(title)
        axes.set(aspect="equal", xlim=(0, 14), ylim=(-8.5, 8.5))
        axes.set_title(title, fontsize=9)
    return figure


def draw(number: int, runs: dict[str, list[Evaluations]], folder: Path) -> None:
    system = problem_of(f"+table{number}=ula2").system
    if number == 1:
        figures = {"table1": _paths(system, runs)}
    elif number == 2:
        figures = {"table2": _obstacles(system, runs, 1.9, partial(draw_track, system))}
    else:
        track = partial(draw_edges, edges=system.course.track.edges)
        figures = {"table3": _obstacles(system, runs, 4, track), "types": _types(system, runs["ula2"][0])}
    for name, figure in figures.items():
        figure.savefig(folder / f"paper-{name}.png", dpi=90)
