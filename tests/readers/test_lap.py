"""Recordings of a known lap, with what happens while a waypoint logger runs."""

import re

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from falsify.core.errors import InputError
from falsify.readers.centre_line import read_centre_line
from falsify.readers.paths import read_paths

WIDTH = 1.5


def circuit(laps, lobes=0.0):
    """Complex positions on an ellipse, which `lobes` gives bends to both sides."""
    angle = 2 * np.pi * np.asarray(laps)
    return (8 * np.cos(angle) + 4j * np.sin(angle)) * (1 + lobes * (1 + np.sin(3 * angle)))


def xy(line):
    return np.column_stack([line.real, line.imag])


def heading(line, row):
    step = line[row + 1] - line[row]
    return step / abs(step)


def noise(rng, size, count):
    return rng.normal(0, size, (count, 2)) @ [1, 1j]


def wait(line, row, rng):
    return np.insert(line, row, line[row] + noise(rng, rng.choice([0.004, 0.02, 0.05]), 300))


def reverse(line, row, rng):
    """Back by up to 2 m while steering aside, and forwards to the same place."""
    share = np.linspace(0, 1, 30)[1:]
    back = (-rng.uniform(0.3, 2) * share + 1j * rng.uniform(-0.4, 0.4) * share**2) * heading(line, row)
    return np.insert(line, row + 1, line[row] + np.r_[back, back[-1] * (1 - share)])


def loop(line, row, rng):
    side, angle = rng.choice([-1, 1]), np.linspace(0, 2 * np.pi, 60)[1:-1]
    circle = rng.uniform(0.1, 0.9) * (np.sin(angle) + 1j * side * (1 - np.cos(angle)))
    return np.insert(line, row + 1, line[row] + circle * heading(line, row))


def jump(line, row, rng):
    line = line.copy()
    line[row : row + rng.integers(1, 4)] += rng.choice([1, 3, 30]) * np.exp(2j * np.pi * rng.random())
    return line


def from_the_pits(line):
    share = np.linspace(1, 0, 80, endpoint=False)
    return np.r_[line[0] + (-5 * share - 3j * share**2) * heading(line, 0), line]


def write(folder, line, *columns):
    np.savetxt(folder / "lap.csv", np.column_stack([xy(line), *columns]), fmt="%.5f", delimiter=", ")
    return folder / "lap.csv"


def recording(seed, mishaps, laps, pits):
    rng = np.random.default_rng(seed)
    lobes = rng.uniform(0, 0.2)
    steps = rng.uniform(0.2, 1.8, int(laps * rng.choice([200, 600, 1500])))
    shares = np.append(0, np.cumsum(steps)) / steps.sum() * laps
    line = circuit(rng.random() + rng.choice([-1, 1]) * shares, lobes)
    places = np.sort(rng.choice(np.arange(1, 8), len(mishaps), replace=False))[::-1] / 8
    for mishap, row in zip(mishaps, np.searchsorted(shares, places), strict=True):
        line = mishap(line, row, rng)
    line = wait(wait(from_the_pits(line) if pits else line, -1, rng), 0, rng)
    return line, shapely.LinearRing(xy(circuit(np.arange(500) / 500, lobes)))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 10**6),
    mishaps=st.lists(st.sampled_from([wait, reverse, loop, jump]), max_size=3),
    laps=st.sampled_from([1, 1.01, 1.1, 1.5, 2, 3.2]),
    pits=st.booleans(),
)
def test_a_recording_gives_the_lap_that_was_driven(tmp_path_factory, seed, mishaps, laps, pits):
    line, true = recording(seed, mishaps, laps, pits)
    track = read_centre_line(write(tmp_path_factory.mktemp("lap"), line), WIDTH)
    ring = shapely.LinearRing(track.points)
    assert ring.is_simple
    assert track.length == pytest.approx(true.length, rel=0.02)
    assert shapely.hausdorff_distance(ring, true) < WIDTH / 5


LAP = circuit(np.arange(600) / 600)


def test_an_overshoot_is_cut_off_and_the_start_and_direction_stay(tmp_path, caplog):
    track = read_centre_line(write(tmp_path, np.r_[LAP, LAP[:90]]), WIDTH)
    assert track.points[0].tolist() == [8, 0]
    assert not track.clockwise
    assert track.length == pytest.approx(38.754, abs=0.01)  # 32 E(3/4), with the elliptic integral E
    (message,) = caplog.messages
    assert re.fullmatch(
        r"lap.csv: took a lap of 38.8 m from lines \d+ to \d+. Rows dropped: .*after it.", message
    )


def test_a_clean_lap_keeps_every_point_and_says_nothing(tmp_path, caplog):
    stairs = np.round(LAP[::3] * 20) / 20  # as traced from a map's cells
    corners = np.array([0, 20, 20 + 5j, 8 + 5j, 8 + 12j, 12j])
    bend = 10 + 2 * np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 50))
    for line in LAP, stairs, corners, np.r_[bend, -bend]:
        path = write(tmp_path, line)
        np.testing.assert_array_equal(read_centre_line(path, WIDTH).points, np.loadtxt(path, delimiter=","))
    assert not caplog.messages


def test_a_sideways_jump_is_dropped_although_the_line_never_doubles_back(tmp_path):
    line = LAP.copy()
    line[148:154] += 1j
    assert read_centre_line(write(tmp_path, line), WIDTH).points[:, 1].max() <= 4


def test_missing_rows_are_crossed_on_a_straight_and_never_silently_in_a_bend(tmp_path, caplog):
    assert len(read_centre_line(write(tmp_path, np.r_[LAP[:240], LAP[360:]]), WIDTH).points) == 480
    assert "straight across a gap after line 240 " in caplog.text
    line = np.r_[LAP[:130], LAP[170:], LAP[:90]]
    assert read_centre_line(write(tmp_path, line), WIDTH).length == pytest.approx(38.754, abs=0.05)


def test_widths_stay_with_their_points(tmp_path):
    line = np.r_[LAP, LAP[:90]]
    track = read_centre_line(write(tmp_path, line, 1 + line.real / 20, 1 + line.imag / 20), None)
    np.testing.assert_allclose(np.column_stack([track.right, track.left]), 1 + track.points / 20, atol=1e-5)


@pytest.mark.parametrize("columns", ["yaw speed", "positive speed", "speed degrees", "z w", "speed z w"])
def test_a_loggers_columns_are_no_widths_however_long_it_waited(tmp_path, columns):
    line = np.r_[LAP[0] + noise(np.random.default_rng(0), 0.004, 3000), LAP]
    yaw = np.r_[np.full(3000, np.pi / 2), np.angle(np.roll(LAP, -1) - LAP)]
    values = {"yaw": yaw, "positive": yaw % (2 * np.pi), "degrees": np.degrees(yaw), "speed": 2 + 0 * yaw}
    values |= {"z": np.sin(yaw / 2), "w": np.cos(yaw / 2)}
    path = write(tmp_path, line, *(values[name] for name in columns.split()))
    with pytest.raises(InputError, match="gives no width"):
        read_centre_line(path, None)
    assert read_centre_line(path, WIDTH).length == pytest.approx(38.754, abs=0.05)


@pytest.mark.parametrize("start", [0, 0.1, 0.25, 0.6])
@pytest.mark.parametrize(("laps", "height", "lopsided"), [(1, 4, 0), (1.1, 1.5, 0), (2, 4, 0.3), (1, 4, 0.4)])
def test_a_figure_of_eight_is_refused_at_its_crossing(tmp_path, start, laps, height, lopsided):
    angle = 2 * np.pi * (start + np.arange(600 * laps) / 600)
    eight = (12 * np.cos(angle) + 1j * height * np.sin(2 * angle)) * (1 + lopsided * np.cos(angle))
    with pytest.raises(InputError, match=r"crosses itself.* at line \d+ \(x -?[01]\.\d+, y -?0\.\d+\)"):
        read_centre_line(write(tmp_path, eight), WIDTH)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (wait(LAP[:301], 0, np.random.default_rng(0)), r"not a closed loop.* \(x -8\.00, y 0\.\d+\)"),
        (np.r_[LAP[:200], LAP[200::-1]], "doubles back at line"),
        (np.r_[LAP[:100], LAP[100:200] + 15j, LAP[200:]], "jumps after line"),
        (np.r_[LAP[:240], LAP[360:], LAP[:90]], r"jumps after line 2[34]\d "),
        (10 * np.roll(LAP, -170)[:560], "not a closed loop"),
        (np.random.default_rng(0).permutation(LAP), r"line \d+"),
        (noise(np.random.default_rng(0), 0.01, 500), r"line \d+"),
    ],
)
def test_what_holds_no_lap_is_refused_with_the_place(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        read_centre_line(write(tmp_path, line), WIDTH)


def test_a_recorded_path_loses_its_mishaps_but_keeps_its_laps(tmp_path, caplog):
    rng, line = np.random.default_rng(0), np.r_[LAP, LAP[:301]]
    for mishap, row in (wait, -1), (loop, 700), (reverse, 400), (wait, 200), (wait, 0):
        line = mishap(line, row, rng)
    (path,) = read_paths(write(tmp_path, line))
    assert shapely.LineString(path).length == pytest.approx(1.5 * 38.754, rel=0.01)
    assert re.match(r"lap.csv: dropped [\d,]+ rows", caplog.messages[0])


def test_driving_back_to_the_pits_along_the_lap_does_not_undo_it(tmp_path):
    line = np.r_[LAP, LAP[:30], LAP[30::-1], LAP[:480:-1]]
    assert read_centre_line(write(tmp_path, line), WIDTH).length == pytest.approx(38.754, abs=0.01)
