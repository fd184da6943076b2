"""The page's pictures of car following: the game, crashes beside their witnesses, and the lead's set."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from falsify.cases.following.game import Value
from falsify.cases.following.lead_set import SPEEDS
from falsify.cases.following.prior import LeadPrior
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.report import pictures
from falsify.report.illustration import Captioned, Illustration, Subject
from falsify.report.pictures import DRIVEN, FAILED, GREEN, INK, PASSED, PURPLE, data_url
from falsify.report.scenario import TOP, Drawing, Shape, animated, broken_formulas, signals

MOST_POINTS = 1000
ROAD = 0.6
"""The height of the replay above the signals, in inches."""


def illustrate(subject: Subject) -> Illustration:
    system: Any = subject.problem.system
    drawings = {row: _drive(subject, row, system.config.dt) for row in subject.having("gap")}
    return Illustration(_overviews(subject, system) if subject.overview else (), drawings)


def _overviews(subject: Subject, system: Any) -> list[Captioned]:
    prior, evaluations = subject.problem.prior, subject.evaluations
    sample = evaluations[pictures.shown(evaluations, MOST_POINTS)]
    assert isinstance(prior, LeadPrior)
    gaps = {
        "the witness's least gap [m]": sample.details["witness_gap"],
        "the controller's least gap [m]": sample.details["least_gap"],
    }
    witness = "The witness brakes fully from the start, with the controller's limits and delay."
    return [
        _winning_set(system.value(prior), subject.evaluations, -system.threshold),
        Captioned(pictures.scatter(sample, gaps), f"The least gaps in each scenario. {witness}"),
        _lead_set(prior, system.config.top_speed),
    ]


def _winning_set(game: Value, evaluations: Evaluations, limit: float) -> Captioned:
    """Figure 2 of Oh, Sohani and Peng."""
    figure, max_gap = Figure(figsize=(5, 4.2), layout="constrained"), game.grid[0].high
    axes: Any = figure.add_subplot(projection="3d", computed_zorder=False)
    speeds = np.meshgrid(*[game.grid[1].points] * 2, indexing="ij")
    edge = np.minimum(game.closing + limit, max_gap)
    axes.plot_surface(*speeds, edge, color=PURPLE, alpha=0.45, linewidth=0, rcount=40, ccount=40)
    lost = pictures.thinned(evaluations.outcome == Outcome.UNAVOIDABLE, MOST_POINTS)
    for rows, colour, label in [(lost, INK, "unavoidable"), *pictures.groups(evaluations, MOST_POINTS)]:
        gap, ego, lead = evaluations.ev[rows, :3].T
        if len(gap):
            axes.scatter(ego, lead, gap, s=8, color=colour, linewidths=0, label=label, depthshade=False)
    axes.set(xlabel="ego speed [m/s]", ylabel="lead speed [m/s]", zlabel="gap [m]", zlim=(0, max_gap))
    axes.tick_params(labelsize=7)
    axes.view_init(elev=20, azim=125)
    axes.set_box_aspect(None, zoom=0.9)
    pictures.legend(axes)
    caption = (
        "Where the scenarios start (a sample, if there are many). Below the surface, the lead can force a failure "
        f"whatever the ego does. The value is the height above it, known to within {game.error:.2f} m."
    )
    return Captioned(data_url(figure), caption)


def _drive(subject: Subject, row: int, dt: float) -> Drawing:
    """The controller's lines end at contact, and the witness's a second after that or after it has stopped."""
    trace, details = subject.trace(row), subject.evaluations[row : row + 1].details
    trace["time"] = trace["witness_time"] = dt * np.arange(len(trace["gap"]))
    last = int(trace["gap"].clip(0).argmin())
    end = min(max(last, int(trace["witness_ego_speed"].argmin())) + round(1 / dt), len(trace["accel"]))
    rows = slice(min(last + 1, end) if trace["gap"][last] < 0 else end)
    driven = {name: trace[name][rows] for name in ("time", "gap", "ego_speed", "lead_speed", "accel")}
    witness = {name: trace[f"witness_{name}"][:end] for name in ("time", "gap", "ego_speed", "accel")}
    least, impact, kept = (details[name][0] for name in ("least_gap", "impact_speed", "witness_gap"))
    result = f"It hits at {impact:.1f} m/s" if least < 0 else f"It comes within {least:.2f} m"
    result = result if np.isfinite(least) else "The controller gave no usable action"
    behind = {DRIVEN: trace["gap"][np.arange(end).clip(max=rows.stop - 1)], GREEN: witness["gap"]}
    system = subject.problem.system
    driven["threshold"] = np.full(len(driven["time"]), system.threshold)
    broken = broken_formulas(system, subject.evaluations[row : row + 1])
    drawing = _replay(signals(driven, witness, broken), behind, dt)
    return drawing._replace(caption=f"{result}; the witness keeps {kept:.2f} m.")


def _replay(figure: Figure, gaps: dict[str, Array], dt: float) -> Drawing:
    """Above the signals, the drive as seen from the lead, with a lane for each follower by its colour."""
    figure.set_figheight(height := figure.get_figheight() + ROAD)
    figure.subplots_adjust(top=1 - (ROAD + TOP) / height)
    road, farthest = figure.axes[0].inset_axes((0, 1.3, 1, 0.45)), max(gap[0] for gap in gaps.values())
    body = np.array([max(4.5, farthest / 15), 0.7])
    road.hlines([-0.5, 0.5, 1.5], -farthest - 2 * body[0], body[0], PASSED, linewidth=0.8)
    road.barh([0, 1], body[0], body[1], color=INK)
    road.set(xlim=(-farthest - 2 * body[0], body[0]), ylim=(1.5, -0.5), xticks=[], yticks=[], frame_on=False)
    cars = [
        Shape(np.column_stack([-gap - body[0] / 2, 0 * gap + lane]), 0 * gap, body, colour)
        for lane, (colour, gap) in enumerate(gaps.items())
    ]
    return animated(figure, road, dt, cars)


def _lead_set(prior: LeadPrior, top_speed: float) -> Captioned:
    figure, axes = pictures.framed(5, 3.8, "the lead's speed [m/s]", "its acceleration [m/s²]")
    bounds = prior.lead_set.low, prior.lead_set.high
    axes.fill_between(SPEEDS, *bounds, facecolor=(DRIVEN, 0.1), edgecolor=DRIVEN, label="the lead's set")
    caption = "The accelerations open to the lead at each speed."
    if prior.data:
        driving, events = prior.data
        top_speed = max(top_speed, driving.speed.max(initial=0), events.fastest.max(initial=0))
        cells = np.arange(0, top_speed + 1, 0.25), np.arange(-12, 7.1, 0.1)
        counts = np.histogram2d(driving.speed, driving.accel, cells)[0].T
        axes.pcolormesh(*cells, counts, norm=LogNorm(1, max(counts.max(), 10)), cmap="cividis_r")
        accel, low, high = (each[events.accel < 0] for each in (events.accel, events.slowest, events.fastest))
        axes.hlines(accel, low, high, FAILED, linewidth=0.6, alpha=0.6, zorder=0.5)
        caption += (
            " Your logs of ordinary driving are darkest where densest. Orange is braking before a crash."
        )
    axes.set(xlim=(0, top_speed), ylim=(-10.3, max(bounds[1].max(), 4) + 0.5))
    pictures.legend(axes)
    return Captioned(data_url(figure), caption)
