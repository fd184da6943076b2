import exports
import numpy as np
import pytest
import shapely
import support
from hypothesis import given
from hypothesis import strategies as st

from falsify.cases.avoidance.export import PlanOnTarget
from falsify.cases.racing.export import RaceOnTarget
from falsify.export.floor import best_fit


def test_another_vehicle_keeps_gaps_in_its_widths_and_bends_in_its_grip():
    source = support.system("system=mppi", "system.threshold=-0.1")
    system, scale = RaceOnTarget(source, source.settings, "f1tenth", None), 0.31 / 0.48
    assert (system.track.width, system.radius, system.threshold) == pytest.approx(
        scale * np.array([3.3, 0.66, -0.1])
    )
    grip = [(s.course.speed**2 * np.abs(s.course.curvature)).max() / s.car.friction for s in (source, system)]
    assert grip[1] == pytest.approx(grip[0], rel=0.02)


def test_an_opponent_sets_off_from_rest_and_is_met_where_it_was_in_the_run():
    source = support.system(*exports.race_words(), "ev=sequence")
    path = exports.CENTRE[200:300]  # On the line, at under half the car's speed.
    system = RaceOnTarget(source, source.settings, "f1tenth", 1.0)
    ev, seed = system.to_target(path[None]), np.zeros(1)
    layout, driven = system.predict(ev, ev, seed)
    time, x, y = np.transpose(layout.opponent)
    speed = np.abs(np.diff(x + 1j * y)) / np.diff(time)
    assert speed[0] < 0.1 * speed.max()
    assert np.abs(np.diff(speed)).max() < 0.15
    assert shapely.contains_xy(exports.LANE, x, y).all()
    assert np.allclose(ev[0, time >= layout.run_up - 1e-9][[0, -1]], path[[0, -1]])

    at_run_up = np.array([np.interp(layout.run_up, driven["time"], driven[axis]) for axis in "xy"])
    assert np.linalg.norm(at_run_up - path[0]) == pytest.approx(3 * 1.0, abs=0.4)  # One second behind it.
    assert exports.score(layout, system.track, driven)[::2][:2] == ("failed", "collision")
    parked = {name: column if name == "time" else 0 * column + column[0] for name, column in driven.items()}
    assert exports.score(layout, system.track, parked).outcome == "undecided"
    controls = np.concatenate([evs for evs, _ in system.alternatives(ev[0], path[50])])
    assert (system.simulate_from(np.repeat(ev, 3, axis=0), controls[-3:], np.zeros(3)).cost < 0).tolist() == [
        1,
        1,
        0,
    ]


def test_a_plan_is_followed_past_obstacles_that_leave_room_for_the_body(tmp_path):
    (tmp_path / "arc.py").write_text(
        "class Arc:\n"
        "    def __init__(self, setup): pass\n"
        "    def reset(self, seen): return 0\n"
        "    def step(self, memory, seen): return (3 * 3.14159 / 8, 3.14159 / 8), memory\n"
    )
    words = (
        "system=sqp",
        f"controller={tmp_path / 'arc.py'}:Arc",
        "controller.backend=jax",
        "system.threshold=9",
    )
    system = PlanOnTarget(support.system(*words), support.settings(*words), "f1tenth", 1.0)
    ev = np.array([[[0, 4.0], [-2, 0.5]], [[-0.1, 3.1], [-2, 0.5]]])
    assert (system.simulate_from(ev, ev, np.zeros(2)).outcome(system.threshold)).tolist() == [0, 1]
    layout, driven = system.predict(ev[:1], ev[:1], np.zeros(1))
    assert layout.circles[:, 2] == pytest.approx(0.5 - 0.31)
    _, x, y = np.transpose(layout.path)
    assert np.hypot(driven["x"] - x, driven["y"] - y).max() < 0.31 / 2


@given(st.integers(0, 1000), st.floats(2, 30), st.floats(2, 30))
def test_points_lie_on_the_floor_exactly_when_there_is_room(seed, length, width):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(20, 2)) @ rng.uniform(-2, 2, (2, 2)) + rng.uniform(-50, 50, 2)
    room, frame = best_fit(points, (length, width))
    local = frame.local(points)
    assert ((local >= -1e-4) & (local <= np.add(frame.floor, 1e-4))).all() == (room >= 1)


def test_a_long_run_fits_only_along_the_diagonal():
    assert best_fit(np.array([[0, 0], [0.01, 4.9], [0, 4.9]]), (4, 3))[0] == pytest.approx(5 / 4.9, rel=0.01)
