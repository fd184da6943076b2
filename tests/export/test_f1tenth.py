"""The files, read as the gym reads them, against Shapely's idea of the track."""

import exports
import numpy as np
import pytest
import shapely
import yaml
from PIL import Image


def occupied(folder, points):
    spec = yaml.safe_load((folder / f"{folder.name}_map.yaml").read_text())
    image = np.asarray(Image.open(folder / spec["image"]))
    column, row = np.floor((points - spec["origin"][:2]) / spec["resolution"]).astype(int).T
    assert min(row.min(), column.min()) >= 0
    return image[len(image) - 1 - row, column] <= 128


@pytest.mark.parametrize("name", ["failure_0", "control_0", "failure_2"])
def test_the_map_is_free_on_the_track_except_at_the_obstacles(name):
    folder = exports.race() / name
    discs = [shapely.Point(x, y).buffer(r, 64) for x, y, r in exports.scenario(folder)["obstacles"]]
    free = exports.LANE - shapely.union_all(discs)
    rng = np.random.default_rng(0)
    near = [disc.centroid.coords[0] + rng.uniform(-0.5, 0.5, (2000, 2)) for disc in discs]
    points = np.vstack([rng.uniform(*np.reshape(exports.LANE.bounds, (2, 2)), (20_000, 2)), *near])
    points = points[shapely.distance(free.boundary, shapely.points(points)) > 0.02]
    assert (occupied(folder, points) == ~shapely.contains_xy(free, points)).all()


def test_the_map_has_the_six_keys_and_a_grey_image():
    folder = exports.race() / "failure_0"
    spec = yaml.safe_load((folder / "failure_0_map.yaml").read_text())
    assert set(spec) == {"image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh"}
    image = Image.open(folder / "failure_0_map.png")
    assert (image.mode, set(np.unique(image))) == ("L", {0, 255})


def test_the_lines_follow_the_track_as_both_branches_need_them():
    folder = exports.race() / "failure_0"
    centre = np.loadtxt(folder / "failure_0_centerline.csv", delimiter=",")
    assert shapely.distance(shapely.LinearRing(exports.CENTRE), shapely.points(centre[:, :2])).max() < 1e-3
    assert np.allclose(centre[:, 2:], exports.WIDTH / 2)
    assert not np.allclose(centre[0], centre[-1])

    lines = (folder / "failure_0_raceline.csv").read_text().splitlines()
    assert [line.startswith("#") for line in lines[:4]] == [True, True, True, False]
    s, x, y, psi, kappa, speed, _ = np.loadtxt(lines, delimiter=";").T
    chords = np.diff(x + 1j * y)
    assert np.allclose(np.diff(s), np.abs(chords), atol=1e-5)
    assert 0.1 < np.abs(chords).min() < np.abs(chords).max() < 0.21
    assert np.abs(np.angle(chords * np.exp(-1j * psi[:-1]))).max() < 0.05
    assert ((psi >= 0) & (psi < 2 * np.pi)).all()
    assert np.trapezoid(kappa, s) == pytest.approx(2 * np.pi, rel=0.02)  # One lap, to the left.
    assert 2 < speed.min() <= speed.max() <= 3


def test_the_bridge_starts_the_car_where_the_scenario_does():
    folder = exports.race() / "control_0"
    keys = yaml.safe_load((folder / "sim.yaml").read_text())["bridge"]["ros__parameters"]
    assert len(keys) == 23
    assert [keys[name] for name in ("sx", "sy", "stheta")] == exports.scenario(folder)["start"]
    assert all(type(keys[name]) is float for name in ("sx1", "sy1", "stheta1"))
    assert (keys["num_agent"], keys["map_path"]) == (1, str(folder / "control_0_map"))
    assert (keys["opp_scan_topic"], keys["ego_opp_odom_topic"]) == ("opp_scan", "opp_odom")


def test_a_failing_path_is_the_raceline_at_the_ratio_of_the_turning_radii():
    folder = exports.path("f1tenth") / "failure_1"
    scale = (0.3302 / np.tan(0.4189)) / (2.7 / np.tan(0.45))
    scenario = exports.scenario(folder)
    assert (scenario["scale"], scenario["threshold"]) == pytest.approx((scale, 200 * scale**2))
    _, x, y, _, kappa, speed, _ = np.loadtxt(folder / "failure_1_raceline.csv", delimiter=";").T
    wanted = shapely.points(scale * exports.bend(4))
    assert shapely.distance(shapely.LineString(np.column_stack([x, y])), wanted).max() < 0.005
    assert (np.median(kappa), np.median(speed)) == pytest.approx((1 / (4 * scale), 5 * scale), rel=0.02)
    assert speed.min() > 0
    assert [x[0], y[0]] == pytest.approx(scenario["start"][:2], abs=1e-5)

    driven = exports.table(folder / "trajectory.csv")
    assert not occupied(folder, np.column_stack([np.r_[x, driven["x"]], np.r_[y, driven["y"]]])).any()
    image = np.asarray(Image.open(folder / "failure_1_map.png"))
    assert not np.r_[image[0], image[-1], image[:, 0], image[:, -1]].any()
