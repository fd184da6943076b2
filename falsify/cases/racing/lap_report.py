"""What laps from rest come to: their times, each incident with its place and cause, and a picture."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from falsify.cases.racing.stints import Stint
from falsify.cases.racing.system import Race
from falsify.cases.racing.walls import touched
from falsify.cases.racing.world import PATIENCE
from falsify.geometry.track import at_index
from falsify.requirements import gate
from falsify.requirements.settings import defaults_of
from falsify.requirements.stl.blame import blame
from falsify.vehicles.single_track import State

COLUMNS = ("time", "stint", "station", *State._fields)
_BROKEN_BY = {"off_track": "on_track", "stall": "progress"}
AT_THE_LIMIT = 0.95
STANDING = 0.05
"""In car lengths a second."""


def summary_of(race: Race, stints: Sequence[Stint], laps: int) -> dict[str, Any]:
    """A lap has a time only if the car drove it, and all before it, without being put back."""
    began = np.cumsum([0, *(len(stint.states) - 1 for stint in stints[:-1])]) * race.world.dt
    incidents = [x for stint, time in zip(stints, began, strict=True) for x in _incidents(race, stint, time)]
    unbroken = stints[: next((k + 1 for k, stint in enumerate(stints) if stint.cause), len(stints))]
    indices = np.concatenate([stints[0].indices[:1], *(stint.indices[1:] for stint in unbroken)])
    furthest, count = np.maximum.accumulate(indices), len(race.course.line)
    lines = indices[0] + count * np.arange(1, laps + 1)
    crossings = race.world.dt * np.interp(
        lines[lines <= furthest[-1] + 1e-2], furthest, np.arange(len(indices))
    )
    lapped = len(crossings) == laps and not any(stint.cause for stint in stints)
    edges = np.concatenate([stint.outputs["edge"][: len(stint.states) - 1] for stint in stints])
    decision = _decision(race, stints, incidents, lapped)
    return {
        "status": decision.gate.value,
        "reason": decision.reason,
        "errored": decision.errored,
        "lapped": lapped,
        "lap_times": np.diff(crossings, prepend=0).round(3).tolist(),
        "top_speed": round(float(max(np.hypot(*stint.states[:, 3:5].T).max() for stint in stints)), 2),
        "least_clearance": round(float(edges.min()), 3) if len(edges) else None,
        "start": stints[0].states[0, :3].round(4).tolist(),
        "incidents": incidents,
    }


def _judged(race: Race) -> list[str]:
    """The default `progress` is about our planned speed. On a lap, only a stall breaks it."""
    usual, texts = defaults_of(race.settings.system), race.requirement_texts(race.settings)
    return [name for name in race.requirements if name != "progress" or texts[name] != usual[name]]


def _incidents(race: Race, stint: Stint, began: float) -> Iterator[dict[str, Any]]:
    outputs, dt, last = stint.outputs, race.world.dt, len(stint.states) - 1

    def incident(cause: str, row: int, what: str) -> dict[str, Any]:
        station = float(race.course.track.station_at(stint.indices[row]))
        x, y, _, vx, vy = stint.states[row, :5].tolist()
        place = {
            "station": round(station, 2),
            "place": race.place_at(station),
            "x": round(x, 3),
            "y": round(y, 3),
        }
        return {
            "cause": cause,
            "time": round(began + row * dt, 3),
            **place,
            "speed": round(float(np.hypot(vx, vy)), 2),
            "what": what,
        }

    broken = [name for name in _judged(race) if outputs[f"result.{name}"] == "failed"]
    for name in (name for name in broken if name != _BROKEN_BY.get(stint.cause)):
        signals = dict(
            zip(race.monitor.signals, outputs["signals"][:, : last + 1].astype(float), strict=True)
        )
        signals |= {"time": dt * np.arange(last + 1), "threshold": np.full(last + 1, race.threshold)}
        rows = [int(x.instants.argmax()) for x in blame(race.requirements[name], signals) if not x.premise]
        yield incident(name, min(rows, default=last), f"It broke the requirement '{name}'.")
    if stint.cause == "error":
        yield incident("error", last, str(outputs["message"]))
    elif stint.cause == "stall":
        row = max(last - round(PATIENCE / dt), 0)
        yield incident("stall", row, _stall(race, stint, row))
    elif stint.cause:
        yield incident("off_track", last, _crash(race, stint))


def _stall(race: Race, stint: Stint, since: int) -> str:
    if np.median(np.hypot(*stint.states[since:, 3:5].T)) < STANDING * race.car.length:
        return f"It stood for {PATIENCE:g} s."
    metres = (stint.indices[-1] - stint.indices[since]) * race.world.spacing
    if metres < -race.car.length:
        return f"It went {-metres:.1f} m the wrong way in {PATIENCE:g} s."
    return f"It drove, but got only {max(metres, 0):.1f} m further in {PATIENCE:g} s."


def _crash(race: Race, stint: Stint) -> str:
    """The side, and what the car was doing in the last half second."""
    state, car, course = stint.states[-1], race.car, race.course
    wall = touched(race.circuit.walls, state[:3], race.world.contact_length, car.width)
    if wall is None:
        left = course.track.locate(state[:2]).offset > 0
    else:  # An island can be on either side of the car. By the last step its centre may have crossed the wall.
        left = (wall - stint.states[-2, :2]) @ at_index(course.normal, stint.indices[-1:])[0] > 0
    recent = stint.states[-max(round(0.5 / race.world.dt), 1) :]
    slip = np.degrees(np.abs(np.arctan2(recent[:, 4], np.maximum(recent[:, 3], 1.0))).max())
    at_lock = np.mean(np.abs(recent[:, 6]) > AT_THE_LIMIT * car.max_steer) > 0.5
    how = [f"sliding by {slip:.0f} degrees"] * bool(slip > 15) + ["with the steering at its limit"] * bool(
        at_lock
    )
    side = "left" if left else "right"
    place = race.corners.names(course.track.station_at(stint.indices[-1:]))[0]
    if place.startswith("corner"):
        turn = race.corners.corners[int(place.removeprefix("corner ")) - 1].turn
        side += f", the {'inside' if (turn > 0) == left else 'outside'} of the bend"
    return ", ".join([f"It hit {'the edge' if wall is None else 'a wall'} on the {side}", *how]) + "."


def _decision(
    race: Race, stints: Sequence[Stint], incidents: list[dict[str, Any]], lapped: bool
) -> gate.Decision:
    errors = [f"The controller erred, at or after {x['place']}." for x in incidents if x["cause"] == "error"]
    failures = [x for x in incidents if _BROKEN_BY.get(x["cause"], x["cause"]) in race.requirements]
    failed = [f"At {x['place']}: {x['what']}" for x in failures]
    untested = [
        f"Requirement '{name}' was never tested in full: a premise in it never held."
        for name in _judged(race)
        if all(stint.outputs[f"result.{name}"] != "passed" for stint in stints)
    ]
    unfinished = [] if lapped else ["The car did not finish, though it broke no requirement."]
    return gate.decide(*(next(iter(reasons), "") for reasons in (errors, failed, unfinished + untested)))


def table_of(race: Race, stints: Sequence[Stint]) -> Iterator[list[float]]:
    """The rows of `COLUMNS`. Each stint begins at the time at which the last ended."""
    began = 0.0
    for number, (states, indices, _, _) in enumerate(stints):
        times = began + race.world.dt * np.arange(len(states))
        began, stations = times[-1], race.course.track.station_at(indices)
        for time, *row in np.column_stack([times, stations, states]).round(5).tolist():
            yield [time, number, *row]


def picture_of(race: Race, stints: Sequence[Stint], incidents: list[dict[str, Any]]) -> bytes:
    from matplotlib.collections import LineCollection  # Matplotlib is slow to import.

    from falsify.cases.racing.pictures import mark_corners
    from falsify.report import pictures, top_view

    figure, axes = pictures.framed(9, 6.5, "x [m]", "y [m]")
    top_view.draw_edges(axes, race.circuit.walls or race.course.track.edges)  # type: ignore[arg-type]
    mark_corners(axes, race.course.track, race.corners)
    every = max(round(0.05 / race.world.dt), 1)
    paths = [np.vstack([stint.states[::every], stint.states[-1:]]) for stint in stints]
    segments = np.concatenate([np.stack([path[:-1], path[1:]], axis=1) for path in paths])
    speeds = np.hypot(segments[:, 0, 3], segments[:, 0, 4])
    driven = LineCollection(list(segments[..., :2]), array=speeds, linewidths=1.6, capstyle="round", zorder=3)
    figure.colorbar(axes.add_collection(driven), label="speed [m/s]", shrink=0.7)
    axes.plot(*stints[0].states[0, :2], "o", color=pictures.DRIVEN, label="start", zorder=4)
    if incidents:
        x, y = np.array([[incident["x"], incident["y"]] for incident in incidents]).T
        axes.plot(x, y, "X", color=pictures.FAILED, markersize=9, label="incident", zorder=5)
    axes.set(xlim=_span(race, 0), ylim=_span(race, 1), aspect="equal")
    pictures.legend(axes)
    return pictures.png(figure)


def _span(race: Race, axis: int) -> tuple[float, float]:
    """A map's walls may reach far beyond the track."""
    edges = race.course.track.edges.reshape(-1, 2)
    margin = 0.08 * np.ptp(edges, axis=0).max()
    return edges[:, axis].min() - margin, edges[:, axis].max() + margin
