import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import SHARED, needs_shared, ring, write_track

from falsify.cases.racing.circuit import choose
from falsify.cases.racing.settings import RaceConfig
from falsify.core.errors import InputError

CORNER, MIDDLE = np.array([3.0, 2.0]), np.array([10.0, 9.0])
LINE = MIDDLE + ring(4.5, 60)
"""Counter-clockwise, as long as the map is not turned."""


def write_map(folder, width=2.0, yaw=0.0, cell=0.1):
    y, x = (np.mgrid[:140, :140] + 0.5) / 10 - 7
    Image.fromarray(np.abs(np.hypot(x, y) - 4.5) < width / 2).save(folder / "lab.png")
    (folder / "lab_map.yaml").write_text(f"image: lab.png\nresolution: {cell}\norigin: [3, 2, {yaw}]\n")
    return folder / "lab_map.yaml"


def write_line(path, points):
    np.savetxt(path, points, delimiter=",", header="x,y")
    return path


def turned(points, yaw):
    points = ((points - CORNER) @ [1, 1j]) * np.exp(1j * yaw)
    return CORNER + np.column_stack([points.real, points.imag])


def config(track, **keys):
    return RaceConfig(
        **{"name": "mppi", "track": track, "track_width": None, "reverse": False, "vehicle": None} | keys
    )


def chosen(track, **keys):
    return choose(config(track, **keys))


def test_a_map_gets_the_vehicle_of_its_format_and_so_does_a_line_on_it(tmp_path):
    write_track(tmp_path / "line.csv", LINE, 3.2)
    assert chosen(tmp_path / "line.csv").vehicle == "autorally"
    assert chosen(write_map(tmp_path, width=3.2)).vehicle == "f1tenth"
    assert chosen(tmp_path / "line.csv").vehicle == "f1tenth"
    write_track(tmp_path / "elsewhere.csv", LINE + 20, 3.2)
    assert chosen(tmp_path / "elsewhere.csv").vehicle == "autorally"


def test_a_narrow_costmap_is_autorallys(tmp_path):
    y, x = (np.mgrid[:140, :140] + 0.5) / 10 - 7
    bounds = {"xBounds": [-7, 7], "yBounds": [-7, 7], "pixelsPerMeter": [10]}
    np.savez(tmp_path / "map.npz", channel0=np.abs(np.hypot(x, y) - 4.5).ravel(), **bounds)
    write_line(tmp_path / "waypoints", ring(4.5)[::-1])
    circuit = chosen(tmp_path / "map.npz")
    assert (circuit.vehicle, circuit.track.clockwise) == ("autorally", True)


def test_a_map_of_full_size_needs_its_vehicle_named(tmp_path):
    with pytest.raises(InputError, match=r"system\.vehicle=f1tenth or full_size"):
        chosen(write_map(tmp_path, cell=0.5))
    assert chosen(tmp_path / "lab_map.yaml", vehicle="full_size").vehicle == "full_size"


@settings(derandomize=True, deadline=None, max_examples=12)
@given(clockwise=st.booleans(), applied=st.booleans(), yaw=st.floats(0.3, 3), first=st.integers(0, 59))
def test_a_line_beside_the_map_settles_its_direction_and_frame(
    tmp_path_factory, clockwise, applied, yaw, first
):
    folder = tmp_path_factory.mktemp("map")
    line = turned(np.roll(LINE, first, axis=0)[:: -1 if clockwise else 1], yaw * applied)
    write_line(folder / "waypoints.csv", line)
    track, _, facts, *_ = chosen(write_map(folder, yaw=yaw))
    assert track.clockwise == clockwise
    assert np.abs(track.locate(line).offset).max() < 0.1
    assert (facts["direction_from"], facts["origin_yaw"]) == (
        "waypoints.csv",
        "applied" if applied else "ignored",
    )


@pytest.mark.parametrize(
    "points",
    [LINE[::-1] + 3, LINE[:-12:-1], np.random.default_rng(0).permutation(LINE), MIDDLE + ring(5.47)[::-1]],
    ids=["another track", "a short stretch", "no order", "a wall"],
)
def test_what_is_no_lap_has_no_say_and_the_guess_is_called_one(tmp_path, points):
    write_line(tmp_path / "lab.csv", points)
    (tmp_path / "README.txt").write_text("Notes")
    track, _, facts, *_ = chosen(write_map(tmp_path, yaw=0.001))
    assert not track.clockwise
    assert "guess" in facts["direction_from"] and "system.direction" in facts["direction_from"]
    assert facts["origin_yaw"] == "applied" and "system.origin_yaw=ignored" in facts["origin_yaw_from"]


def test_lines_that_disagree_need_the_setting_unless_one_bears_the_maps_name(tmp_path):
    path = write_map(tmp_path, yaw=1)
    write_line(tmp_path / "a.csv", LINE)
    write_line(tmp_path / "b.csv", turned(LINE, 1))
    with pytest.raises(InputError, match=r"system\.origin_yaw=applied or ignored"):
        chosen(path)
    write_line(tmp_path / "b.csv", LINE[::-1])
    with pytest.raises(InputError, match=r"b\.csv runs clockwise.*system\.direction"):
        chosen(path)
    assert not chosen(path, direction="counter-clockwise").track.clockwise
    write_line(tmp_path / "lab_raceline.csv", LINE[::-1])
    assert chosen(path).track.clockwise
    assert not chosen(path, reverse=True).track.clockwise


@pytest.mark.parametrize("direction", ["clockwise", "counter-clockwise", "anticlockwise"])
def test_the_settings_mean_the_same_whatever_the_files_say(tmp_path, direction):
    line = write_line(tmp_path / "lab.csv", turned(LINE, 1)[::-1])
    upright = chosen(write_map(tmp_path, yaw=1), direction=direction, origin_yaw="ignored").track
    np.testing.assert_allclose(upright.points.mean(axis=0), MIDDLE, atol=0.05)
    others = [chosen(path, direction=direction, track_width=2).track for path in (line, None)]
    assert {track.clockwise for track in (upright, *others)} == {direction == "clockwise"}
    for path in (line, tmp_path / "lab_map.yaml"):
        against = chosen(path, direction=direction, track_width=2, reverse=True).track
        assert against.clockwise != (direction == "clockwise")


@pytest.mark.parametrize("facts", [{}, {"vehicle": "autorally", "direction": "counter-clockwise"}])
def test_scenarios_of_the_first_format_keep_their_car_direction_and_frame(tmp_path, caplog, facts):
    path = write_map(tmp_path, width=3.2, yaw=1)
    write_line(tmp_path / "lab.csv", LINE[::-1])
    stored = {"track": "${here}/../lab_map.yaml", "track_width": None, "reverse": False, "vehicle": None}
    track, vehicle, *_ = choose(config(path).as_found(stored, facts))
    assert (vehicle, track.clockwise) == ("autorally", False)
    np.testing.assert_allclose(track.points.mean(axis=0), turned(LINE, 1).mean(axis=0), atol=0.05)
    assert "system.vehicle=autorally" in caplog.text
    track, vehicle, *_ = choose(config(path, reverse=True, vehicle="f1tenth").as_found(stored, facts))
    assert (vehicle, track.clockwise) == ("f1tenth", True)


def test_stored_scenarios_outlast_the_line_beside_the_map_but_not_a_deleted_setting(tmp_path):
    path = write_map(tmp_path)
    stored = config(path, vehicle="autorally").model_dump(mode="json")
    circuit = choose(config(path).as_found(stored, {"vehicle": "autorally", "direction": "clockwise"}))
    assert (circuit.vehicle, circuit.track.clockwise) == ("f1tenth", True)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_suite_is_driven_as_its_run_was_while_the_settings_stay(tmp_path, reverse):
    today = config(write_map(tmp_path), reverse=reverse)
    line = write_line(tmp_path / "lab.csv", LINE[::-1])
    driven = {"direction": "counter-clockwise" if reverse else "clockwise"}
    suite = today.as_found(today.model_dump(mode="json"), driven).model_dump(mode="json")
    line.unlink()
    for each in (today, RaceConfig(**suite)):
        assert choose(each.as_found(suite, {})).track.clockwise != reverse
    changed = today.model_copy(update={"reverse": not reverse})
    assert choose(changed.as_found(suite, {})).track.clockwise == reverse


@pytest.mark.parametrize("layout", ["xy000", "sxy", "sxy000", "xy00000"])
def test_a_line_with_no_header_is_found_among_other_columns(tmp_path, layout):
    columns = {"x": LINE[::-1, 0], "y": LINE[::-1, 1], "s": np.arange(60), "0": np.zeros(60)}
    np.savetxt(tmp_path / "waypoints.csv", np.column_stack([columns[name] for name in layout]), delimiter=",")
    track, _, facts, *_ = chosen(write_map(tmp_path))
    assert track.clockwise and facts["direction_from"] == "waypoints.csv"


@needs_shared
@pytest.mark.parametrize(("name", "clockwise"), [("IMS", False), ("Oschersleben", True), ("Spielberg", True)])
def test_public_maps_are_driven_as_the_real_circuits_are(name, clockwise):
    assert chosen(SHARED / f"data/tracks/f1tenth/{name}/{name}_map.yaml").track.clockwise == clockwise
