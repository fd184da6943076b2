"""The page's pictures of car following: the game, crashes beside their witnesses, and the lead's set."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from falsify.cases.following.game import Value
from falsify.cases.following.lead_set import SPEEDS
from falsify.cases.following.prior import LeadPrior
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.report.illustration import Illustration, Subject
from falsify.report.pictures import DPI, DRIVEN, FAILED, GREEN, INK, PASSED, PURPLE, data_url, finish, thinned
from falsify.report.scenario import Drawing, Shape, animated
from falsify.report.templates import environment

LOST, WITNESS = PURPLE, GREEN
MOST_POINTS = 1000
_MARKS: dict[Outcome, dict[str, Any]] = {
    Outcome.PASSED: {"label": "passed", "facecolors": "none", "edgecolors": (DRIVEN, 0.6), "linewidths": 0.4},
    Outcome.UNAVOIDABLE: {"label": "unavoidable", "color": INK, "marker": "x", "linewidths": 0.5},
    Outcome.ERRORED: {"label": "errored", "color": PASSED, "marker": "s", "linewidths": 0},
    Outcome.FAILED: {"label": "failed", "color": FAILED, "linewidths": 0},
}


def illustrate(subject: Subject) -> Illustration:
    problem, evaluations = subject.problem, subject.evaluations
    system: Any = problem.system
    assert isinstance(problem.prior, LeadPrior)
    game, limit = system.value(problem.prior), -system.threshold
    sample = evaluations[
        np.concatenate([thinned(evaluations.outcome == kind, MOST_POINTS) for kind in _MARKS])
    ]
    crashes = [
        {
            "id": scenario,
            "drawing": crash(subject.trace(scenario), game.rules.dt, limit),
            "start": evaluations.ev[scenario, :3],
            **{key: column[scenario] for key, column in evaluations.details.items()},
        }
        for scenario in subject.ids
        if evaluations.failed[scenario]
    ]
    template = environment().from_string((files(__package__) / "following.html").read_text(encoding="utf-8"))
    section = template.render(
        value=data_url(winning_set(game, sample, limit, system.config.max_gap)),
        value_error=subject.summary["game"]["value_error"],
        gaps=data_url(least_gaps(sample, limit)),
        crashes=sorted(crashes, key=lambda each: each["least_gap"]),
        lead_set=data_url(lead_set(problem.prior, system.config.top_speed)),
    )
    return Illustration(section=section)


def _wide() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7.5, 3.6), layout="constrained")
    return figure, figure.add_subplot()


def _legend(figure: Figure, axes: Axes) -> None:
    entries = axes.get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=5, frameon=False, fontsize=8)


def _scatter(axes: Any, evaluations: Evaluations, *coordinates: Array, **more: Any) -> None:
    for outcome, style in _MARKS.items():
        if (rows := evaluations.outcome == outcome).any():
            axes.scatter(*(values[rows] for values in coordinates), **{"s": 12} | style | more)


def winning_set(game: Value, evaluations: Evaluations, limit: float, max_gap: float) -> Figure:
    """Figure 2 of Oh, Sohani and Peng, and the same starts by their height above its surface."""
    figure = Figure(figsize=(9, 4.2))
    figure.set_layout_engine("constrained", wspace=0.08)
    space: Any = figure.add_subplot(1, 2, 1, projection="3d", computed_zorder=False)
    gap, ego, lead = evaluations.ev[:, :3].T
    speeds = np.meshgrid(*[game.grid[1].points] * 2, indexing="ij")
    edge = np.minimum(game.closing + limit, max_gap)
    space.plot_surface(*speeds, edge, color=LOST, alpha=0.45, linewidth=0, rcount=40, ccount=40)
    _scatter(space, evaluations, ego, lead, gap, depthshade=False, s=8)
    space.set(xlabel="ego speed [m/s]", ylabel="lead speed [m/s]", zlabel="gap [m]", zlim=(0, max_gap))
    space.view_init(elev=20, azim=125)
    space.set_box_aspect(None, zoom=0.9)
    space.tick_params(labelsize=8)

    axes, value = figure.add_subplot(1, 2, 2), game.at(evaluations.ev[:, :3])
    _scatter(axes, evaluations, ego, value)
    floor = min(value.min(initial=limit), limit) - 0.12 * np.ptp(np.append(value, [limit, limit + 1]))
    axes.axhspan(floor, limit, color=LOST, alpha=0.35, linewidth=0, zorder=0, label="B: the lead wins")
    axes.set_ylim(bottom=floor)
    finish(axes, "ego speed [m/s]", "V: the least gap that can be guaranteed [m]")
    _legend(figure, axes)
    return figure


def least_gaps(evaluations: Evaluations, limit: float) -> Figure:
    figure, axes = _wide()
    _scatter(axes, evaluations, evaluations.details["witness_gap"], evaluations.details["least_gap"])
    axes.axhline(limit, color=INK, linewidth=0.8)
    finish(axes, "the witness's least gap [m]", "the controller's least gap [m]")
    _legend(figure, axes)
    return figure


def crash(trace: Mapping[str, Array], dt: float, limit: float) -> Drawing:
    """The controller's lines end at contact, and the time a little after the witness has stopped."""
    figure = Figure(figsize=(3.6, 5), dpi=DPI, layout="constrained")
    road, gaps, speeds, accels = figure.subplots(4, height_ratios=(1, 3, 3, 3))
    for axes in (gaps, speeds):
        axes.sharex(accels)
        axes.tick_params(labelbottom=False)
    touched = np.flatnonzero(trace["gap"] < 0)
    moment = touched[0] if len(touched) else trace["gap"].argmin()
    end = max(moment, trace["witness_ego_speed"].argmin()) + round(1 / dt)
    time, driven = dt * np.arange(len(trace["gap"])), slice(moment + 1 if len(touched) else end)
    speeds.plot(time[:end], trace["lead_speed"][:end], color=INK, linewidth=1, label="lead")
    for axes, key in ((gaps, "gap"), (speeds, "ego_speed")):
        axes.plot(time[:end], trace[f"witness_{key}"][:end], color=WITNESS, linestyle="--", label="witness")
        axes.plot(time[driven], trace[key][driven], color=FAILED, label="controller")
        axes.plot(time[moment], trace[key][moment], "x", color=FAILED)
    for key, last, style in (("witness_accel", end, WITNESS), ("accel", moment, FAILED)):
        held = trace[key][:last]
        accels.stairs(held, time[: len(held) + 1], baseline=None, color=style, linewidth=1.2)
    gaps.set_yscale("symlog", linthresh=2)
    gaps.yaxis.set_major_formatter("{x:g}")
    gaps.axhline(limit, color=PASSED, linewidth=0.8, zorder=0)
    finish(gaps, "", "gap [m]")
    finish(speeds, "", "speed [m/s]")
    finish(accels, "time [s]", "accel. [m/s²]")
    _legend(figure, speeds)

    # The replay is seen from the lead: the controller comes up in one lane, and the witness in the other.
    steps = np.arange(len(time))[:end]
    behind = {FAILED: trace["gap"][np.minimum(steps, moment)], WITNESS: trace["witness_gap"][steps]}
    body = np.array([max(4.5, trace["gap"][0] / 15), 0.7])
    road.barh([0, 1], body[0], body[1], color=INK)
    road.set(xlim=(-trace["gap"][0] - 2 * body[0], body[0]), ylim=(1.5, -0.5))
    road.set_axis_off()
    cars = [
        Shape(np.column_stack([-gap - body[0] / 2, 0 * gap + lane]), 0 * gap, body, colour)
        for lane, (colour, gap) in enumerate(behind.items())
    ]
    return animated(figure, road, dt, cars)


def lead_set(prior: LeadPrior, top_speed: float) -> Figure:
    figure, axes = _wide()
    bounds = prior.lead_set.low, prior.lead_set.high
    axes.fill_between(SPEEDS, *bounds, facecolor=(DRIVEN, 0.1), edgecolor=DRIVEN, label="the lead's set")
    if prior.data:
        driving, events = prior.data
        top_speed = max(top_speed, driving.speed.max(initial=0), events.fastest.max(initial=0))
        if len(driving):
            cells = np.arange(0, top_speed + 1, 0.25), np.arange(-12, 7.1, 0.1)
            counts = np.histogram2d(driving.speed, driving.accel, cells)[0].T
            mesh = axes.pcolormesh(*cells, counts, norm=LogNorm(1, max(counts.max(), 10)), cmap="cividis_r")
            figure.colorbar(mesh, label="samples of ordinary driving", aspect=30)
        if len(events):
            rows, label = events.accel < 0, "braking before a crash"
            accel, slowest, fastest = events.accel[rows], events.slowest[rows], events.fastest[rows]
            axes.hlines(accel, slowest, fastest, FAILED, linewidth=0.6, alpha=0.6, zorder=0.5, label=label)
    axes.set(xlim=(0, top_speed), ylim=(-10.3, max(bounds[1].max(), 4) + 0.5))
    finish(axes, "the lead's speed [m/s]", "its acceleration [m/s²]")
    _legend(figure, axes)
    return figure
