from pathlib import Path

import numpy as np
import pytest

from falsify.core.errors import InputError
from falsify.readers.paths import read_paths

TRACKS = Path(__file__).parents[3] / "shared/data/tracks"
A, B = [[0, 0], [1, 0], [2, 1]], [[0, 5], [1, 6]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path_id,y,x\nb,0,0\na,5,0\nb,0,1\na,6,1\nb,1,2\n", [A, B]),
        ("id,x,y\n7,0,0\n7,1,0\n7,2,1\n8,0,5\n8,1,6\n", [A, B]),
        ("run,lap,x,y\n1,1,0,0\n1,1,1,0\n1,1,2,1\n2,1,0,5\n2,1,1,6\n", [A, B]),
        ("id,x,y\n1,0,0\n2,1,0\n3,1,0\n4,2,1\n", [A]),
    ],
)
def test_an_id_column_splits_a_file(tmp_path, text, expected):
    (tmp_path / "paths.csv").write_text(text)
    assert [line.tolist() for line in read_paths(tmp_path / "paths.csv")] == expected


def test_a_folder_is_read_in_order_passing_over_other_files(tmp_path):
    (tmp_path / "b").mkdir()
    np.save(tmp_path / "c.npy", [B, B[::-1]])
    np.save(tmp_path / "b/one.npy", A)
    np.savetxt(tmp_path / "b/waypoints", B, delimiter=",")
    np.savetxt(tmp_path / "a.CSV", A)
    for name in "README", "LICENSE.txt", "map.yaml", "map.png", "._a.csv":
        (tmp_path / name).write_text("not a path")
    assert [line.tolist() for line in read_paths(tmp_path)] == [A, A, B, B, B[::-1]]


def test_a_damaged_file_in_a_folder_is_not_passed_over(tmp_path):
    np.save(tmp_path / "a.npy", A)
    (tmp_path / "b.csv").write_text("x,y\n1,2\n3,?\n")
    with pytest.raises(InputError, match=r"^prior\.data: .*b\.csv, line 3"):
        read_paths(tmp_path)


def test_a_folder_with_no_paths_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no \.csv"):
        read_paths(tmp_path)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 5)), r"shape \(2, 5\)"),
        (np.array([B, [[0, 0], [np.nan, 1]]]), "path 1 has a coordinate that is NaN"),
        (np.ones((5, 2)), "one distinct point"),
        (np.array(A) / 1e3 + 48, "degrees"),
        (np.tile(np.linspace([0, 0], [10, 1], 50), (3, 1)), "path_id"),
        (np.array([A, B], object), "pickled"),
    ],
)
def test_what_is_not_a_path_is_refused(tmp_path, array, message):
    np.save(tmp_path / "paths.npy", array)
    with pytest.raises(InputError, match=message):
        read_paths(tmp_path / "paths.npy")


@pytest.mark.skipif(not TRACKS.is_dir(), reason="needs the public tracks")
def test_the_public_tracks_are_read_whole():
    paths = read_paths(TRACKS)
    assert len(paths) == 1 + 16 + 6
    raceline = np.loadtxt(TRACKS / "f1tenth/Austin/Austin_raceline.csv", delimiter=";")
    np.testing.assert_array_equal(paths[2], raceline[:, 1:3])
