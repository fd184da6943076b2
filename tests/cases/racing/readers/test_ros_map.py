from pathlib import Path

import numpy as np
import pytest
import shapely
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial import KDTree

from falsify.cases.racing.readers.track import read_track
from falsify.core.errors import InputError

TRACKS = Path(__file__).parents[5] / "shared/data/tracks/f1tenth"
CELL = 0.05
# A ring from radius 3 to 5, off the middle of an image of 14 m by 12 m so that a flip would show.
Y, X = (np.mgrid[:240, :280] + 0.5) * CELL
MIDDLE = np.array([6.5, 5.6])
RADIUS = np.hypot(X - MIDDLE[0], Y - MIDDLE[1])
OFF = np.abs(RADIUS - 4)
SLAM = np.select([OFF < 1, OFF < 1.1], [254, 0], 205).astype(np.uint8)
THIN = np.where((OFF >= 1) & (OFF < 1.05), 0, 255).astype(np.uint8)


def write(folder, pixels, name="map.png", **keys):
    Image.fromarray(pixels[::-1]).save(folder / name)
    keys = {"image": name, "resolution": CELL, "origin": [-6.5, -5.6, 0]} | keys
    (folder / "map.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
    return folder / "map.yaml"


def paint(pixels, where, shade):
    return np.where(where, shade, pixels).astype(np.uint8)


def edges(track):
    ahead = np.roll(track.points, -1, axis=0) - np.roll(track.points, 1, axis=0)
    left = ahead[:, ::-1] * [-1, 1] / np.linalg.norm(ahead, axis=1, keepdims=True)
    return track.points + track.left[:, None] * left, track.points - track.right[:, None] * left


def assert_ring(track, middle=(0, 0), radii=(3, 5), cells=1.2):
    for line, radius in zip([*edges(track), track.points], [*radii, 4], strict=True):
        np.testing.assert_allclose(np.linalg.norm(line - middle, axis=1), radius, atol=cells * CELL + 0.02)


@pytest.mark.parametrize(
    ("pixels", "keys"),
    [
        (SLAM, {"name": "map.pgm"}),
        (SLAM.astype(np.uint16) * 257, {}),
        (255 - SLAM, {"negate": 1}),
        (255 - SLAM, {"Negate": "true", "mode": "Trinary"}),
        (np.dstack([SLAM] * 3), {"resolution": "5e-2"}),
        (np.dstack([0 * SLAM + 255, paint(SLAM, OFF >= 1, 0)]), {}),
        (paint(SLAM, OFF >= 1, 205), {"free_thresh": 0.25, "mode": "trinary"}),
        (paint(SLAM, OFF < 1, 180), {"free_thresh": 0.4}),
        (np.select([OFF < 1, OFF < 1.1], [0, 100], 255).astype(np.uint8), {"mode": "raw"}),
        (THIN, {}),
        (THIN > 0, {}),
        (paint(THIN, (np.abs(X - 7) > 6.9) | (np.abs(Y - 6) > 5.9), 0), {}),
        (SLAM[12:212, 30:230], {"origin": [-5, -5, 0]}),
    ],
)
def test_a_ring_is_recovered_from_every_kind_of_image(tmp_path, pixels, keys):
    assert_ring(read_track(write(tmp_path, pixels, **keys)).track)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(seed=st.integers(0, 1000), yaw=st.floats(-3.2, 3.2))
def test_noise_and_the_origins_pose_leave_the_ring_in_place(tmp_path_factory, seed, yaw):
    rng = np.random.default_rng(seed)
    ragged = OFF + rng.uniform(-0.04, 0.04, OFF.shape)
    pixels = np.select([ragged < 1, ragged < 1.1], [254, 0], 205)
    pixels = paint(pixels, np.abs(Y - rng.uniform(4, 7)) < 0.04, 254)  # a ray through every wall
    pixels = paint(pixels, rng.random(OFF.shape) < 0.005, rng.choice([0, 205, 254], OFF.shape))
    patch = np.hypot(X - 6.5, Y - 9.6)
    pixels = paint(pixels, patch < 0.3, np.where(patch < 0.2, 205, 254))  # no ray happened to cross it
    track = read_track(write(tmp_path_factory.getbasetemp(), pixels, origin=[40, -30, yaw])).track
    middle = 40 - 30j + complex(*MIDDLE) * np.exp(1j * yaw)
    assert_ring(track, (middle.real, middle.imag), cells=3.5)


@pytest.mark.parametrize(("y", "radii"), [(4.5, (5, 3)), (-4.5, (3, 5)), (5.5, (3, 5))])
def test_the_lap_follows_x_from_an_origin_in_the_lane_and_else_runs_counter_clockwise(tmp_path, y, radii):
    track = read_track(write(tmp_path, SLAM, origin=[-6.5, -5.6 - y, 0])).track
    assert_ring(track, (0, -y), radii)
    np.testing.assert_allclose(track.points[0], [0, 4 * np.sign(y) - y], atol=0.3)


def test_a_given_width_replaces_the_maps(tmp_path):
    assert set(read_track(write(tmp_path, SLAM), 1.5).track.left) == {0.75}


@pytest.mark.parametrize(("radius", "gap"), [(3.6, (3.8, 5)), (4.4, (3, 4.2))])
def test_the_track_passes_an_island_on_its_wider_side(tmp_path, caplog, radius, gap):
    track = read_track(write(tmp_path, paint(SLAM, np.hypot(X - 6.5 - radius, Y - 5.6) < 0.2, 0))).track
    for edge, x in zip(edges(track), gap, strict=True):
        assert shapely.LinearRing(edge).distance(shapely.Point(x, 0)) < 1.5 * CELL
    assert not shapely.Polygon(edges(track)[1], [edges(track)[0]]).contains(shapely.Point(radius, 0))
    assert "1 island" in caplog.text


def test_a_wall_with_small_breaks_is_one_wall(tmp_path):
    track = read_track(write(tmp_path, paint(THIN, (np.abs(Y - 5.6) < 0.2) & (RADIUS < 4), 255))).track
    np.testing.assert_allclose(np.linalg.norm(track.points, axis=1), 4, atol=0.1)


@pytest.mark.parametrize(
    ("pixels", "keys", "message"),
    [
        (paint(SLAM, (np.abs(Y - 5) < 0.2) & (X < 6), 0), {}, "no closed lane"),
        (paint(THIN, (np.abs(Y - 5) < 0.5) & (RADIUS > 4), 255), {}, "no closed lane"),
        (SLAM, {"negate": 1}, "no closed lane|separate loops"),
        (0 * SLAM, {}, "no closed lane"),
        (SLAM[:1, :1], {"resolution": 0.001}, "no closed lane"),
        (paint(SLAM, (np.abs(Y - 5.6) < 1) & (RADIUS < 4), 254), {}, "more than one way round"),
        (np.hstack([SLAM, SLAM]), {}, "separate loops"),
        (SLAM[::16, ::16], {"resolution": 0.8}, "finer resolution"),
        (SLAM, {"resolution": 0}, "resolution: input should be"),
        (SLAM, {"origin": "[0, 0, .nan]"}, "origin"),
        (SLAM, {"origin": "[0, 0"}, "not valid YAML"),
        (SLAM, {"origin": "[" * 700}, "not valid YAML"),
        (SLAM, {"resolution": "0.05\nresolution: 0.1"}, "resolution twice"),
        (SLAM, {"name": "lab.png", "image": "other.pgm"}, "other.pgm does not exist"),
        (SLAM, {"image": "map.yaml"}, "not an image"),
    ],
)
def test_a_map_with_no_single_lane_is_refused(tmp_path, pixels, keys, message):
    with pytest.raises(InputError, match=message):
        read_track(write(tmp_path, pixels, **keys))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [6000, 12_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    path = write(tmp_path, SLAM, "map.pgm")
    (tmp_path / "map.pgm").write_text(f"P5 {side} {side} 255 ")
    with pytest.raises(InputError, match="over the limit"):
        read_track(path)


@pytest.mark.skipif(not TRACKS.is_dir(), reason="needs the public tracks")
@pytest.mark.parametrize("folder", sorted(TRACKS.glob("*")), ids=lambda folder: folder.name)
def test_public_maps_match_their_walls_and_centre_lines(folder):
    path = folder / f"{folder.name}_map.yaml"
    track, spec = read_track(path).track, yaml.safe_load(path.read_text())
    walls = np.argwhere(np.asarray(Image.open(path.with_suffix(".png")))[::-1] <= 128)[:, ::-1] + 0.5
    cells = (np.vstack(edges(track)) - spec["origin"][:2]) / spec["resolution"]
    assert KDTree(walls).query(cells)[0].max() < 2
    centre = np.loadtxt(folder / f"{folder.name}_centerline.csv", delimiter=",")[:, :2]
    distances = KDTree(track.points).query(centre)[0]
    assert np.median(distances) < 0.05
    assert distances.max() < 0.4
