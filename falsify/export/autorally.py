"""A folder for AutoRally: a costmap and waypoints in the map's frame, and a world in Gazebo's."""

import shlex
import sys
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely
from scipy.spatial import KDTree

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.export.lines import Line, line_to_drive
from falsify.export.raster import Raster, in_play
from falsify.export.scenario import Export
from falsify.export.target import Target
from falsify.export.templates import render, render_to
from falsify.geometry.track import Track
from falsify.vehicles.single_track import VEHICLES

PER_METRE, USUAL_CELLS = (20, 10), 1e6
"""A costmap takes 16 bytes a cell, so that of a long circuit covers only the scenario's surroundings."""
MARGIN, SURROUNDINGS = 3.0, 15.0
BLOCKED = 100.0
OPEN_LANE = 1.65
"""The half-width of the lane that a path gets in the costmap [m]."""
BARRIER = 0.15
"""The barriers' thickness [m]. They stand outside the edges."""
OPPONENT_WAITS = 30.0
"""Gazebo's clock starts before the car can, so an opponent sets off at this time on it [s]."""


def to_gazebo(poses: Array) -> Array:
    """Rows of x, y and, if given, heading. AutoRally publishes Gazebo's pose moved by (0, 8.5), then turned left."""
    return np.column_stack([poses[:, 1], -poses[:, 0] - 8.5, poses[:, 2:] - np.pi / 2])


class AutoRally(Target):
    vehicle = "autorally"

    def check(self, track: Track | None, location: Path) -> None:
        if "$(" in str(location):
            raise InputError(
                f"roslaunch would take the `$(` in {location} for a command. Choose another out=DIR."
            )
        if any(mark.isspace() or mark in "'\"" for mark in str(location)):
            warning = f"Gazebo cannot open a world in {location}, for its spaces or quotes. See location=DIR."
            print(warning, file=sys.stderr)

    def write(self, export: Export, folder: Path) -> None:
        scenario, name = export.scenario, export.scenario.name
        line, raster = line_to_drive(export), _raster(export)
        costs = _track_costs(raster, export.track).copy() if export.track else _path_costs(raster, line)
        # The stock MPPI gives the car no width, and knows obstacles only from the costmap.
        raster.paint(costs, scenario.circles + np.array([0, 0, VEHICLES[self.vehicle].width / 2]), BLOCKED)
        costs[[0, -1]] = costs[:, [0, -1]] = BLOCKED  # Lookups beyond the map take the nearest cell.
        _write_costmap(folder / f"{name}_costmap.npz", raster, costs)

        points = line.spaced(0.5 if export.track else 0.25).points
        inside = ((points > np.add(raster.low, 1)) & (points < np.subtract(raster.high, 1))).all(axis=1)
        points = points[np.logical_and.accumulate(inside)]
        (folder / "waypoints").write_text("".join(f"{x:.4f},{y:.4f}\n" for x, y in points), newline="\n")

        opponent, circles = np.reshape(scenario.opponent, (-1, 3)), scenario.circles
        corners = to_gazebo(np.array([raster.low, raster.high]))
        render_to(
            folder / f"{name}.world",
            "export/autorally_world.xml",
            scenario=scenario,
            ground=(np.append(corners.mean(axis=0), np.zeros(4)), np.ptp(corners, axis=0)),
            obstacles=zip(to_gazebo(circles[:, :2]), circles[:, 2], strict=True),
            barriers=_barriers(export.track) if export.track else [],
            thickness=BARRIER,
            marks=[] if export.track else _boxes(line.points, 0.0),
            opponent=list(zip(opponent[:, 0], to_gazebo(opponent[:, 1:]), strict=True)),
            wait=OPPONENT_WAITS,
        )
        render_to(
            folder / f"{name}.launch",
            "export/autorally_launch.xml",
            scenario=scenario,
            home=export.location.as_posix(),
            spawn=to_gazebo(np.array([scenario.start]))[0],
            speed=line.speed.max(),
            # The follower loops for ever if every waypoint is within its radius, which it keeps to 0.5 or more.
            radius=np.clip(np.ptp(points, axis=0).max() / 4, 0.5, 1.0),
        )

    def instructions(self, export: Export) -> str:
        launch = shlex.quote((export.location / f"{export.scenario.name}.launch").as_posix())
        return render("export/autorally.html", scenario=export.scenario, launch=launch, wait=OPPONENT_WAITS)


def _raster(export: Export) -> Raster:
    points = in_play(export)
    if not export.track:
        return Raster.around(points, MARGIN, PER_METRE, USUAL_CELLS)
    whole = np.vstack([points, *export.track.edges])
    if np.prod(np.ptp(whole, axis=0) + 2 * MARGIN) * PER_METRE[-1] ** 2 <= USUAL_CELLS:
        return Raster.around(whole, MARGIN, PER_METRE, USUAL_CELLS)
    return Raster.around(points, SURROUNDINGS, PER_METRE, USUAL_CELLS)


@lru_cache(maxsize=1)
def _track_costs(raster: Raster, track: Track) -> Array:
    """0 on the centre line, and 1 on each edge."""
    costs = np.full(raster.shape, BLOCKED, dtype="<f4")
    cells, place = raster.locate(track, 1.0)
    costs[cells] = np.abs(place.offset) / (np.abs(place.offset) + place.clearance)
    return costs


def _path_costs(raster: Raster, line: Line) -> Array:
    costs = np.full(raster.shape, BLOCKED, dtype="<f4")
    cells = raster.near(line.spaced(0.25).points, OPEN_LANE + 1.0)
    costs[cells] = KDTree(line.spaced(0.02).points).query(raster.centres(*cells))[0] / OPEN_LANE
    return costs


def _write_costmap(path: Path, raster: Raster, costs: Array) -> None:
    """In float32 and not compressed: AutoRally's reader misreads float64, and hangs on compressed files."""
    x, y = np.array([raster.low, raster.high], dtype="<f4").T
    unused = {f"channel{n}": np.zeros(costs.size, dtype="<f4") for n in (1, 2, 3)}
    per_metre = np.array([raster.per_metre], dtype="<f4")
    grid = {"xBounds": x.copy(), "yBounds": y.copy(), "pixelsPerMeter": per_metre}
    np.savez(path, allow_pickle=False, **grid, channel0=costs.ravel(), **unused)


def _barriers(track: Track) -> Array:
    left, right = track.edges
    return np.vstack([_boxes(np.vstack([edge, edge[:1]]), BARRIER / 2) for edge in (left, right[::-1])])


def _boxes(line: Array, left: float) -> Array:
    """Gazebo's x, y and heading, and the length, of straight pieces that lie this far to the left of a line."""
    corners = shapely.get_coordinates(shapely.simplify(shapely.linestrings(line), 0.01)) @ [1, 1j]
    chords = np.diff(corners)
    middles = corners[:-1] + chords / 2 + 1j * left * np.exp(1j * np.angle(chords))
    poses = to_gazebo(np.column_stack([middles.real, middles.imag, np.angle(chords)]))
    return np.column_stack([poses, np.abs(chords)])[np.abs(chords) > 1e-4]
