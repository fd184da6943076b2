import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from falsify.cases.racing.readers.track import read_track
from falsify.core.errors import InputError

TRACKS = Path(__file__).parents[3] / "shared/data/tracks"
ANGLES = np.linspace(0, 2 * np.pi, 100, endpoint=False)
CIRCLE = 10 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
WIDTHS = np.tile([1.0, 2.0], (100, 1))


def write(folder, *columns, header=""):
    np.savetxt(folder / "track.csv", np.column_stack(columns), delimiter=",", header=header)
    return folder / "track.csv"


def test_columns_go_by_name_and_else_by_position(tmp_path):
    named = read_track(
        write(tmp_path, WIDTHS[:, ::-1], CIRCLE, header="w_tr_left_m,w_tr_right_m,x_m,y_m")
    ).track
    for track in named, read_track(write(tmp_path, CIRCLE, WIDTHS)).track:
        np.testing.assert_array_equal(track.points, CIRCLE)
        np.testing.assert_array_equal(np.column_stack([track.right, track.left]), WIDTHS)


def test_a_given_width_replaces_the_files(tmp_path):
    track = read_track(write(tmp_path, CIRCLE, -WIDTHS), 3.0).track
    assert set(track.left) == set(track.right) == {1.5}


def test_one_width_column_is_from_edge_to_edge(tmp_path):
    assert set(read_track(write(tmp_path, CIRCLE, WIDTHS[:, 1], header="x,y,width")).track.left) == {1.0}


def test_repeated_points_are_dropped(tmp_path):
    track = read_track(write(tmp_path, CIRCLE[[0, 0, *range(100), 99, 0]]), 2.0).track
    np.testing.assert_array_equal(track.points, CIRCLE)


@pytest.mark.parametrize(
    ("columns", "header"),
    [
        ((10 * ANGLES, CIRCLE, WIDTHS, WIDTHS), ""),
        ((10 * ANGLES, CIRCLE, WIDTHS, WIDTHS), "s_m; x_m; y_m; psi_rad; kappa_radpm; vx_mps; ax_mps2"),
        ((CIRCLE, (ANGLES + 1.6) % (2 * np.pi), WIDTHS[:, 0]), ""),
    ],
)
def test_racelines_and_logged_waypoints_have_no_widths(tmp_path, columns, header):
    path = write(tmp_path, *columns, header=header)
    with pytest.raises(InputError, match=r"system\.track_width"):
        read_track(path)
    np.testing.assert_array_equal(read_track(path, 2.0).track.points, CIRCLE)


@pytest.mark.parametrize(
    ("columns", "width", "message"),
    [
        ((CIRCLE[:75],), 2, "not a closed loop"),
        ((ANGLES, 0 * ANGLES), 2, "not a closed loop"),
        ((CIRCLE[:3],), 2, "3 distinct points"),
        ((CIRCLE, WIDTHS - 1), None, "line 1: a width must be above 0"),
        ((1000 * CIRCLE, 1000 * WIDTHS), None, "in metres"),
        ((1000 * CIRCLE,), 2, "in metres"),
        ((CIRCLE / 1e4 + [11, 48],), 2, "degrees"),
        ((CIRCLE + 5e6,), 2, "from its origin"),
        ((CIRCLE * 1e300,), 2, "out of range"),
        ((CIRCLE,), np.nan, "track_width must be"),
    ],
)
def test_what_is_not_a_track_is_refused(tmp_path, columns, width, message):
    with pytest.raises(InputError, match=rf"^system\.track.*{message}|{message}.*got"):
        read_track(write(tmp_path, *columns), width)


@pytest.mark.parametrize(("name", "message"), [("a.csv", "not exist"), ("", "folder"), ("a.pgm", "YAML")])
def test_the_wrong_path_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read_track(tmp_path / name)


def test_a_table_loads_neither_jax_nor_imaging_libraries(tmp_path):
    code = (
        "import sys, pathlib; from falsify.cases.racing.readers.track import read_track;"
        "read_track(pathlib.Path(sys.argv[1]), 2); print({'jax', 'PIL', 'contourpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, write(tmp_path, CIRCLE)]).strip() == b"set()"


@pytest.mark.skipif(not TRACKS.is_dir(), reason="needs the public tracks")
@pytest.mark.parametrize(
    ("name", "width", "length"),
    [
        ("f1tenth/Spielberg/Spielberg_centerline.csv", None, 343),
        ("tum/tracks/Norisring.csv", None, 2296),
        ("autorally/waypoints", 3.3, 61),
    ],
)
def test_public_tracks_have_their_known_lengths(name, width, length):
    assert read_track(TRACKS / name, width).track.length == pytest.approx(length, abs=0.6)
