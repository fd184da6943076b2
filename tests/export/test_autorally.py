"""The files, read as AutoRally and Gazebo read them."""

import shutil
import subprocess
import zipfile
from dataclasses import replace
from functools import cache
from xml.etree import ElementTree

import exports
import numpy as np
import pytest
import shapely

from falsify.export import autorally
from falsify.export.scenario import Export
from falsify.geometry.course import Course


@cache
def on_track():
    """The writer does not care which vehicle drove."""
    export, folder = Export.read(exports.race() / "failure_0"), exports.root() / "autorally & co"
    folder.mkdir()
    autorally.AutoRally().write(
        replace(export, location=folder, course=Course.plan(export.track, 3, 5, 3)), folder
    )
    return folder, export.scenario


def to_map(x, y):
    """As ground_truth_republisher.py does it."""
    return -(y + 8.5), x


def numbers(element, path):
    return [float(word) for word in element.findtext(path).split()]


def cost_at(path, points):
    with np.load(path) as stored:
        (left, right), (bottom, top), (per_metre,) = (
            stored["xBounds"],
            stored["yBounds"],
            stored["pixelsPerMeter"],
        )
        grid = stored["channel0"].reshape(int((top - bottom) * per_metre), int((right - left) * per_metre))
    column, row = np.floor((np.asarray(points) - [left, bottom]) * per_metre).astype(int).T
    assert min(row.min(), column.min()) >= 0
    return grid[row, column]


def test_the_costmap_is_stored_as_its_reader_needs():
    path = on_track()[0] / "failure_0_costmap.npz"
    assert {entry.compress_type for entry in zipfile.ZipFile(path).infolist()} == {zipfile.ZIP_STORED}
    with np.load(path) as stored:
        assert set(stored) == {"xBounds", "yBounds", "pixelsPerMeter", *(f"channel{n}" for n in range(4))}
        assert {(stored[name].dtype.str, stored[name].ndim) for name in stored} == {("<f4", 1)}
        assert len({stored[f"channel{n}"].size for n in range(4)}) == 1


def test_the_cost_is_the_distance_from_the_centre_line_and_obstacles_are_grown():
    folder, scenario = on_track()
    points = np.random.default_rng(0).uniform(*np.reshape(exports.LANE.bounds, (2, 2)), (20_000, 2))
    costs = cost_at(folder / "failure_0_costmap.npz", points)
    share = shapely.distance(shapely.LinearRing(exports.CENTRE), shapely.points(points)) / (exports.WIDTH / 2)
    beyond = np.linalg.norm(points[:, None] - scenario.circles[:, :2], axis=-1).min(axis=1) - exports.RADIUS
    clear = (beyond > 0.28) & (share < 1)
    assert np.abs(costs - share)[clear].max() < 0.04
    assert (costs[(beyond < 0.2) | (share > 1.04)] > 1).all()


def test_the_world_has_the_obstacles_and_the_edges_in_gazebos_frame():
    folder, scenario = on_track()
    world = ElementTree.parse(folder / "failure_0.world").find("world")
    models = {model.get("name"): model for model in world.findall("model")}
    for number, (x, y, radius) in enumerate(scenario.obstacles, 1):
        model = models[f"obstacle_{number}"]
        pose = numbers(model, "pose")
        assert to_map(*pose[:2]) == pytest.approx((x, y), abs=1e-4)
        for part in ("collision", "visual"):
            assert numbers(model, f"link/{part}/geometry/cylinder/radius") == [radius]
            assert numbers(model, f"link/{part}/geometry/cylinder/length") == [2 * pose[2]]
    boxes = []
    for piece in models["track_edges"].findall("link/collision"):
        (x, y, *_, yaw), (length, width, _) = numbers(piece, "pose"), numbers(piece, "geometry/box/size")
        boxes.append(exports.body(*to_map(x, y), yaw + np.pi / 2, length, width))
    walls = shapely.union_all(boxes)
    assert not walls.intersects(exports.LANE.buffer(-0.02))
    assert walls.buffer(0.02).contains(exports.LANE.boundary)


def test_the_launch_file_spawns_the_car_at_the_start_and_names_files_that_exist():
    folder, scenario = on_track()
    launch = ElementTree.parse(folder / "failure_0.launch")
    values = {item.get("name"): item.get("value") for item in launch.iter() if item.get("value")}
    x, y, yaw = (float(values[name]) for name in ("x", "y", "yaw"))
    assert (*to_map(x, y), yaw + np.pi / 2) == pytest.approx(scenario.start, abs=1e-4)
    own = [float(values[f"/mppi_controller/{name}"]) for name in ("x_pos", "y_pos", "heading")]
    assert own == pytest.approx(scenario.start, abs=1e-4)
    named = {values[name] for name in ("world_name", "/mppi_controller/map_path", "WaypointFile")}
    assert len(named & set(map(str, folder.iterdir()))) == 3


def test_the_follower_is_set_by_the_names_that_it_reconfigures_itself_with():
    node = ElementTree.parse(on_track()[0] / "failure_0.launch").find(".//node[@type='gpsWaypoint']")
    values = {item.get("name"): item.get("value") for item in node.iter("param")}
    assert values.keys() == {"WaypointFile", "wpRadius", "pGain"}
    assert float(values["wpRadius"]) == 1
    assert float(values["pGain"]) < 0  # It steers by the bearing's error to the left, and +1 turns right.


def test_the_stock_spawn_is_the_maps_origin():
    assert autorally.to_gazebo(np.array([[0, 0, 2.356]]))[0] == pytest.approx([0, -8.5, 0.7855], abs=1e-3)


def test_waypoints_are_bare_pairs_that_lead_from_the_start_along_a_failing_path():
    folder = exports.path("autorally") / "failure_1"
    scenario, text = exports.scenario(folder), (folder / "waypoints").read_bytes().decode()
    assert set(text) <= set("0123456789.,-\n")
    points = np.array([line.split(",") for line in text.removesuffix("\n").split("\n")], dtype=float)
    assert points[0] == pytest.approx(scenario["start"][:2], abs=1e-3)
    assert scenario["scale"] == pytest.approx((0.57 / np.tan(0.3665)) / (2.7 / np.tan(0.45)))
    path = scenario["scale"] * exports.bend(4)
    assert shapely.distance(shapely.LineString(points), shapely.points(path)).max() < 0.02
    assert cost_at(folder / "failure_1_costmap.npz", path).max() < 0.05


@pytest.mark.skipif(not shutil.which("ign"), reason="needs ignition-tools and libsdformat-dev")
def test_sdformat_accepts_the_world():
    world = on_track()[0] / "failure_0.world"
    assert subprocess.run(["ign", "sdf", "-k", world], capture_output=True, text=True).stdout.endswith(
        "Valid.\n"
    )
