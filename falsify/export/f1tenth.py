"""A folder for both branches of f1tenth_gym, and for its ROS 2 bridge."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from falsify.core.arrays import Array
from falsify.export.lines import Line, line_to_drive
from falsify.export.raster import Raster, in_play
from falsify.export.scenario import Export, write_centre_line
from falsify.geometry.course import Course

PER_METRE, USUAL_CELLS = (50, 40, 25, 20), 6e6
"""The gym holds a map as float64 several times over, so fine cells are for small maps."""
MARGIN = 3.0
"""From all that happens to the image's border [m]."""
FREE, WALL = 255, 0


class Writer:
    def __init__(self, course: Course | None) -> None:
        self._course = course
        self._empty = lru_cache(maxsize=1)(self._without_obstacles)
        if course:
            Raster.around(course.track.edges.reshape(-1, 2), MARGIN, PER_METRE, USUAL_CELLS)  # Refuses early.

    def write(self, folder: Path, home: Path, export: Export) -> None:
        """`home` is where the folder will lie."""
        scenario, name = export.scenario, export.scenario.name
        edges = export.track.edges.reshape(-1, 2) if export.track else np.zeros((0, 2))
        raster = Raster.around(np.vstack([edges, in_play(export)]), MARGIN, PER_METRE, USUAL_CELLS)
        grid = self._empty(raster).copy()
        raster.paint(grid, scenario.circles, WALL)
        Image.fromarray(grid[::-1]).save(folder / f"{name}_map.png", compress_level=3)
        # v1.0.0 takes exactly these six keys.
        spec = {"image": f"{name}_map.png", "resolution": 1 / raster.per_metre}
        spec |= {
            "origin": [*map(float, raster.low), 0.0],
            "negate": 0,
            "occupied_thresh": 0.45,
            "free_thresh": 0.196,
        }
        _write_yaml(folder / f"{name}_map.yaml", spec)

        line = line_to_drive(export, self._course).spaced(0.2 if export.track else 0.05)
        _write_raceline(folder / f"{name}_raceline.csv", line)
        if not export.track:  # The gym closes the loop itself, and fails if the last point repeats the first.
            points = line.points[: len(line.points) - np.allclose(line.points[0], line.points[-1], atol=1e-3)]
            write_centre_line(folder / scenario.track_file, points, *np.full((2, len(points)), 1.1))
        other = np.array([*raster.low, 0.0])
        if scenario.opponent:
            opponent = Line.of_timed(np.array(scenario.opponent)).spaced(0.1)
            _write_raceline(folder / f"{name}_opponent_raceline.csv", opponent)
            other = np.append(opponent.points[0], _headings(opponent.points)[0])
        poses = np.append(scenario.start, other).round(6).tolist()
        _write_yaml(folder / "sim.yaml", _bridge(home / f"{name}_map", poses, 1 + bool(scenario.opponent)))

    def _without_obstacles(self, raster: Raster) -> Array:
        """All that is not track is wall. An open floor has a border, as the gym sees no edge to its image."""
        grid = np.full(raster.shape, WALL, dtype=np.uint8)
        if self._course:
            cells, place = raster.locate(self._course.track, 0.0)
            grid[cells] = np.where(place.clearance >= 0, FREE, WALL)
        else:
            border = raster.per_metre // 5
            grid[border:-border, border:-border] = FREE
        return grid


def _write_yaml(path: Path, content: dict) -> None:
    text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None if "image" in content else False)
    path.write_text(text, encoding="utf-8")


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
