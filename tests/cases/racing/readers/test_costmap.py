import numpy as np
import pytest

from falsify.cases.racing.readers.track import read_track
from falsify.core.errors import InputError

Y, X = (np.mgrid[:200, :240] + 0.5) / 10 + np.array([-8, -20])[:, None, None]
MIDDLE = np.array([-9, 1])
OUT = np.hypot(X - MIDDLE[0], Y - MIDDLE[1]) - 6


def write(folder, cost, **changes):
    arrays = {"xBounds": [-20, 4], "yBounds": [-8, 12], "pixelsPerMeter": [10], "channel0": cost.ravel()}
    arrays = {name: np.float32(values) for name, values in arrays.items()} | changes
    np.savez(folder / "map.npz", **{name: values for name, values in arrays.items() if values is not None})
    return folder / "map.npz"


@pytest.mark.parametrize(("left", "right", "beyond"), [(1.6, 1.6, 100), (1.0, 2.0, 1)])
def test_the_centre_line_is_where_the_cost_is_zero_and_the_edges_where_it_is_one(
    tmp_path, left, right, beyond
):
    cost = np.where(OUT > 0, OUT / right, -OUT / left)
    track = read_track(write(tmp_path, np.where(cost < 1, cost, beyond))).track
    np.testing.assert_allclose(np.linalg.norm(track.points - MIDDLE, axis=1), 6, atol=0.07)
    np.testing.assert_allclose(track.left, left, atol=0.12)
    np.testing.assert_allclose(track.right, right, atol=0.12)
    np.testing.assert_allclose(track.points[0], MIDDLE * (1 - 6 / np.hypot(*MIDDLE)), atol=0.2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"channel0": None}, "no array channel0"),
        ({"channel0": np.full(48_000, np.nan)}, "NaN"),
        ({"channel0": np.zeros(48_000)}, "no closed lane"),
        ({"channel0": np.zeros((240, 200))}, "200 rows of 240"),
        ({"channel0": np.array([{}], object)}, "pickled"),
        ({"xBounds": [4, -20]}, r"\[min, max\]"),
        ({"xBounds": [4]}, "xBounds must hold 2"),
        ({"pixelsPerMeter": [0]}, "pixelsPerMeter must be"),
    ],
)
def test_a_malformed_costmap_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_track(write(tmp_path, np.abs(OUT), **changes))


def test_a_truncated_archive_is_refused(tmp_path):
    path = write(tmp_path, np.abs(OUT))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        read_track(path)
