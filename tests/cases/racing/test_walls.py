"""The lidar and the walls, against Shapely."""

import jax
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import SHARED, needs_shared

from falsify.cases.racing.circuit import choose
from falsify.cases.racing.lidar import scan
from falsify.cases.racing.settings import RaceConfig
from falsify.cases.racing.walls import STRIDE, Walls, lane_outlines, touched
from falsify.core.errors import InputError
from falsify.geometry.collision import outline, wall_clearance
from falsify.geometry.track import Track, left_normals

ANGLES, NOWHERE = np.linspace(-np.pi, np.pi, 180), np.full((1, 2), 1e4)
compiled = jax.jit(scan)


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_a_scan_is_the_distance_to_the_first_thing_on_each_beam(seed):
    rng = np.random.default_rng(seed)
    pose, walls, centres = rng.uniform(-1, 1, 3), rng.uniform(-9, 9, (2, 4, 2)), rng.uniform(2, 6, (2, 2))
    things = shapely.union_all(
        [*shapely.linestrings(walls), *shapely.buffer(shapely.points(centres), 0.5, quad_segs=64)]
    )
    ends = pose[:2] + 8 * np.column_stack([np.cos(pose[2] + ANGLES), np.sin(pose[2] + ANGLES)])
    hits = shapely.intersection(shapely.linestrings([[pose[:2], end] for end in ends]), things)
    expected = np.nan_to_num(shapely.distance(shapely.Point(pose[:2]), hits), nan=8)
    np.testing.assert_allclose(
        compiled(pose, ANGLES, walls, centres, 0.5, 8.0), expected, rtol=3e-3, atol=1e-3
    )


@pytest.mark.exhaustive
def test_a_scan_has_finite_slopes_beside_walls_of_no_length_or_seen_edge_on():
    walls = np.array([[[1.0, 0], [2, 0], [2, 0], [2, 1]]])
    slope = jax.jit(jax.grad(lambda pose: scan(pose, np.array([0.2, 3.0]), walls, NOWHERE, 0.5, 8.0).sum()))
    np.testing.assert_allclose(slope(np.zeros(3))[:2], [-1 / np.cos(0.2), 0], atol=1e-4)


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_the_clearance_from_walls_is_their_distance_and_negative_when_they_cross_the_body(seed):
    rng = np.random.default_rng(seed)
    pose, segments = rng.uniform(-1, 1, (1, 3)), rng.uniform(-2, 2, (2, 2, 2))
    body = shapely.Polygon(outline(pose[0], 0.6, 0.3)[[0, 1, 3, 2]])
    apart, clearance = (
        body.distance(shapely.MultiLineString(list(segments))),
        wall_clearance(pose, segments, 0.6, 0.3),
    )
    assert clearance == pytest.approx(apart, abs=1e-5) if apart else clearance < 0
    assert wall_clearance(np.zeros((1, 3)), np.array([[[0.2, -5], [0.2, 5]]]), 0.6, 0.3) < -0.09


def assert_nothing_visible_is_left_out(track, outlines):
    walls, rng = Walls.within(30, outlines, track), np.random.default_rng(0)
    segments, nearby, normals = (
        np.asarray(walls.segments),
        np.asarray(walls.nearby),
        left_normals(track.points),
    )
    assert nearby.shape[1] < 0.7 * len(segments)
    for point in rng.integers(len(normals), size=150):
        offset = 0.95 * rng.uniform(-track.right[point], track.left[point])
        pose = np.append(track.points[point] + offset * normals[point], rng.uniform(0, 6))
        some, every = (
            compiled(pose, ANGLES, x, NOWHERE, 0.1, 30.0)
            for x in (segments[nearby[point // STRIDE]], segments)
        )
        np.testing.assert_allclose(some, every, rtol=1e-3)


def test_only_hidden_walls_are_left_out_of_a_scan():
    angles = np.linspace(0, 2 * np.pi, 900, endpoint=False)
    points = (22 + 8 * np.cos(5 * angles))[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    track = Track(points, np.full(900, 1.1), np.full(900, 1.1)).resampled(2.2 / 12)
    assert_nothing_visible_is_left_out(track, lane_outlines(track))


@needs_shared
@pytest.mark.exhaustive
def test_only_hidden_walls_are_left_out_on_a_real_map():
    circuit = choose(RaceConfig(track=SHARED / "data/tracks/f1tenth/Austin/Austin_map.yaml", model="gym"))
    assert_nothing_visible_is_left_out(circuit.track, circuit.walls)


def ring_map(folder, yaw=0.0, image="lab.png"):
    """Round (7, 7) before it is turned, with walls at radii of 3.5 and 5.5 m that fade to grey, and a post."""
    y, x = (np.mgrid[:280, :280] + 0.5) / 20 - 7
    off = np.abs(np.hypot(x, y) - 4.5)
    shades = np.select([(off > 1) | (np.hypot(x - 5, y) < 0.15), off > 0.94], [0, 180], 255)
    Image.fromarray(shades.astype(np.uint8)).save(folder / "lab.png")
    (folder / "lab.yaml").write_text(f"image: {image}\nresolution: 0.05\norigin: [0, 0, {yaw}]\n")
    return folder / "lab.yaml"


@pytest.mark.parametrize(
    ("yaw", "frame", "middle"),
    [(0, None, 7 + 7j), (1, "applied", (7 + 7j) * np.exp(1j)), (1, "ignored", 7 + 7j)],
)
def test_the_gyms_model_meets_a_maps_own_walls_and_islands(tmp_path, yaw, frame, middle):
    path = ring_map(tmp_path, yaw)
    circuit = choose(RaceConfig(track=path, model="gym", origin_yaw=frame))
    post, inner, outer = sorted(circuit.walls, key=lambda ring: np.ptp(ring))
    for ring, radius in ((inner, 3.5), (outer, 5.5)):
        np.testing.assert_allclose(np.abs(ring @ [1, 1j] - middle), radius, atol=0.025)
    assert np.ptp(post[:, 0]) == pytest.approx(0.3, abs=0.06)
    assert circuit.track.width == pytest.approx(2.0, abs=0.03)
    assert not choose(RaceConfig(track=path, model="pacejka", origin_yaw=frame)).walls


def test_the_gyms_model_may_pass_a_divider_on_either_side(tmp_path):
    path, (y, x) = ring_map(tmp_path), (np.mgrid[:280, :280] + 0.5) / 20 - 7
    off = np.abs(np.hypot(x, y) - 4.5)
    Image.fromarray((off < 1) & ((off > 0.1) | (x > -2))).save(tmp_path / "lab.png")
    assert len(choose(RaceConfig(track=path, model="gym")).walls) == 3
    with pytest.raises(InputError, match="more than one way round"):
        choose(RaceConfig(track=path))


def test_a_map_that_names_a_missing_image_has_its_namesake_as_in_the_gym(tmp_path, caplog):
    assert choose(RaceConfig(track=ring_map(tmp_path, image="old.pgm"))).track.length == pytest.approx(
        28.3, abs=0.5
    )
    assert "lab.png is used" in caplog.text


def test_the_start_decides_the_direction_and_must_be_on_the_track(tmp_path):
    (tmp_path / "line.csv").write_text("x,y\n0,-6.35\n-0.001,-6.351\n-1,-6.35\n-2,-6.35\n")
    circuit = choose(RaceConfig(start=tmp_path / "line.csv"))
    assert circuit.track.clockwise
    np.testing.assert_allclose(circuit.start, [0, -6.35, np.pi])
    assert not choose(RaceConfig(start=(0, -6, 0.3))).track.clockwise
    with pytest.raises(InputError, match=r"4\.70 m off the track"):
        choose(RaceConfig(start=(0, 0, 0)))
    with pytest.raises(InputError, match=r"faces against system\.direction=clockwise"):
        choose(RaceConfig(start=(0, -6, 0), direction="clockwise"))


def test_the_wall_that_a_car_touches_is_found_beside_an_island():
    edge, island = np.array([[-5, 1], [5, 1]]), np.array([[0, 0], [1, 0], [1, 0.3], [0, 0.3], [0, 0]])
    pose = np.array([-0.28, 0.4, 0])
    np.testing.assert_allclose(touched([edge, island], pose, 0.58, 0.31)[1], 0.3)
    np.testing.assert_allclose(touched([edge, island], pose + np.array([0, 0.45, 0]), 0.58, 0.31)[1], 1)
    assert touched([edge], pose, 0.58, 0.31) is None
    assert touched((), pose, 0.58, 0.31) is None
