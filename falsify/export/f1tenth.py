"""A folder for both branches of f1tenth_gym, and for its ROS 2 bridge."""

import shlex
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely
import yaml
from PIL import Image

from falsify.core.arrays import Array
from falsify.export.lines import Line, line_to_drive
from falsify.export.raster import Raster, in_play
from falsify.export.scenario import Export, write_centre_line
from falsify.export.target import Target
from falsify.export.templates import render
from falsify.export.walls import WalledTrack
from falsify.geometry.track import Track

PER_METRE, USUAL_CELLS = (50, 40, 25, 20), 6e6
"""The gym holds a map as float64 several times over, so fine cells are for small maps."""
MARGIN = 3.0
"""From all that happens to the image's border [m]."""
FREE, WALL = 255, 0
OPEN_LANE = 1.1
"""The half-width that a path gets as a centre line: that of the gym's own circuits [m]."""


class F1Tenth(Target):
    vehicle = "f1tenth"

    def check(self, track: Track | None, location: Path) -> None:
        if track:  # It refuses a map that is too large.
            Raster.around(_bounds(track), MARGIN, PER_METRE, USUAL_CELLS)

    def write(self, export: Export, folder: Path) -> None:
        scenario, name = export.scenario, export.scenario.name
        raster = _write_map(folder, export)
        line = line_to_drive(export).spaced(0.2 if export.track else 0.05)
        _write_raceline(folder / f"{name}_raceline.csv", line)
        if not export.track:  # The gym closes the loop itself, and fails if the last point repeats the first.
            closed = np.allclose(line.points[0], line.points[-1], atol=1e-3)
            points = line.points[:-1] if closed else line.points
            write_centre_line(folder / scenario.track_file, points, *np.full((2, len(points)), OPEN_LANE))
        other = np.array([*raster.low, 0.0])
        if scenario.opponent:
            opponent = Line.of_timed(np.array(scenario.opponent)).spaced(0.1)
            _write_raceline(folder / f"{name}_opponent_raceline.csv", opponent)
            other = scenario.opponent_poses(np.zeros(1))[0]
        poses = np.append(scenario.start, other).round(6).tolist()
        bridge = _bridge(export.location / f"{name}_map", poses, agents=2 if scenario.opponent else 1)
        (folder / "sim.yaml").write_text(yaml.safe_dump(bridge, sort_keys=False), encoding="utf-8")

    def instructions(self, export: Export) -> str:
        source = shlex.quote(f"source={export.location.as_posix()}")
        return render("export/f1tenth.html", scenario=export.scenario, source=source)


def _bounds(track: Track) -> Array:
    return np.vstack([*track.edges, *(track.walls if isinstance(track, WalledTrack) else ())])


def _write_map(folder: Path, export: Export) -> Raster:
    image = f"{export.scenario.name}_map.png"
    edges = _bounds(export.track) if export.track else np.zeros((0, 2))
    raster = Raster.around(np.vstack([edges, in_play(export)]), MARGIN, PER_METRE, USUAL_CELLS)
    grid = _without_obstacles(raster, export.track).copy()
    raster.paint(grid, export.scenario.circles, WALL)
    Image.fromarray(grid[::-1]).save(folder / image, compress_level=3)
    # v1.0.0 takes exactly these six keys.
    place = {"resolution": 1 / raster.per_metre, "origin": [*map(float, raster.low), 0.0]}
    shades = {"negate": 0, "occupied_thresh": 0.45, "free_thresh": 0.196}
    text = yaml.safe_dump({"image": image} | place | shades, sort_keys=False, default_flow_style=None)
    (folder / image).with_suffix(".yaml").write_text(text, encoding="utf-8")
    return raster


@lru_cache(maxsize=1)
def _without_obstacles(raster: Raster, track: Track | None) -> Array:
    """All that is not track is wall. An open floor has a border, as the gym sees no edge to its image."""
    grid = np.full(raster.shape, WALL, dtype=np.uint8)
    if isinstance(track, WalledTrack):
        x, y = (
            low + (np.arange(count) + 0.5) / raster.per_metre
            for low, count in zip(raster.low, raster.shape[::-1], strict=True)
        )
        grid[shapely.contains_xy(track.free, x, y[:, None])] = FREE
    elif track:
        cells, place = raster.locate(track, 0.0)
        grid[cells] = np.where(place.clearance >= 0, FREE, WALL)
    else:
        border = raster.per_metre // 5
        grid[border:-border, border:-border] = FREE
    return grid


def _headings(points: Array) -> Array:
    return np.unwrap(np.angle(np.gradient(points @ [1, 1j])))


def _write_raceline(path: Path, line: Line) -> None:
    """With three lines of comments, as the main branch's follower skips that many."""
    kept = np.append(True, np.diff(line.stations) > 1e-3)  # Where a path doubles back, two points may meet.
    line = Line(line.points[kept], line.speed[kept])
    stations, heading = line.stations, _headings(line.points)
    curvature, accel = np.gradient(heading, stations), line.speed * np.gradient(line.speed, stations)
    table = np.column_stack([stations, line.points, heading % (2 * np.pi), curvature, line.speed, accel])
    header = f"{path.stem}\nwritten by falsify\ns_m; x_m; y_m; psi_rad; kappa_radpm; vx_mps; ax_mps2"
    np.savetxt(path, table, fmt="%.7f", delimiter=";", header=header)


def _bridge(map_path: Path, poses: list[float], agents: int) -> dict:
    keys: dict[str, object] = {"map_path": str(map_path), "map_img_ext": ".png", "num_agent": agents}
    keys |= dict(zip(("sx", "sy", "stheta", "sx1", "sy1", "stheta1"), poses, strict=True))
    keys |= {"kb_teleop": False, "scan_distance_to_base_link": 0.275, "scan_fov": 4.7, "scan_beams": 1080}
    for car, other, prefix in (("ego", "opp", ""), ("opp", "ego", "opp_")):
        keys |= {f"{car}_namespace": f"{car}_racecar", f"{car}_scan_topic": f"{prefix}scan"}
        keys |= {f"{car}_odom_topic": "odom", f"{car}_{other}_odom_topic": "opp_odom"}
        keys |= {f"{car}_drive_topic": f"{prefix}drive"}
    return {"bridge": {"ros__parameters": keys}}
