import json
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from falsify.cases.avoidance.settings import SqpConfig
from falsify.cases.avoidance.sqp import Task, plan

ROOT = Path(__file__).parents[3]
REFERENCE_CASES = ROOT.parent / "shared/bench/sqp_reference.json"
CONFIG = SqpConfig()
ANGLES = np.linspace(0, np.pi, 41)
ARC = 3 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
TASK = Task(np.array([3, 0, np.pi / 2]), ARC, 0.2, 2.0, 0.5, np.array([3 * np.pi / 8, np.pi / 8]))
LINE = np.column_stack([0.2 * np.arange(41), np.zeros(41)])
STRAIGHT = TASK._replace(start=np.zeros(3), reference=LINE, initial_controls=np.array([1.0, 0.0]))


def deviation(obstacles, task):
    result = plan(CONFIG, task, obstacles)
    return ((result.states[:, :2] - task.reference) ** 2).sum(), result


compiled = jax.jit(jax.value_and_grad(deviation, has_aux=True))


def solve(obstacles, task=TASK):
    """The plan, its deviation and that one's gradient. Padding to ten obstacles shares one compilation."""
    padded = np.full((10, 2), 1e3)
    padded[: len(obstacles)] = np.reshape(obstacles, (-1, 2))
    with jax.enable_x64(True):
        (value, result), gradient = jax.device_get(compiled(padded, task))
    return result, value, gradient


def assert_feasible(result, obstacles, task=TASK):
    assert result.converged
    assert np.abs(result.controls).max() <= task.control_limit
    distances = np.linalg.norm(result.states[:, None, :2] - np.array(obstacles), axis=-1)
    assert distances.min() >= task.obstacle_radius - 2e-8


@pytest.mark.skipif(not REFERENCE_CASES.exists(), reason="needs trajax's solutions")
def test_objectives_match_trajax():
    for case in json.loads(REFERENCE_CASES.read_text())["cases"]:
        result, _, _ = solve(case["obstacles"])
        assert_feasible(result, case["obstacles"])
        assert result.objective == pytest.approx(case["objective"], rel=1e-6)


def test_far_obstacles_leave_the_least_squares_plan_for_a_straight_line():
    task = STRAIGHT._replace(initial_controls=np.array([0.5, 0.05]))
    sums = 0.2 * np.tri(41, 40, -1)
    speeds = np.linalg.solve(sums.T @ sums + CONFIG.control_weight * np.eye(40), sums.T @ LINE[:, 0])
    result, _, gradient = solve([], task)
    np.testing.assert_allclose(result.controls, np.column_stack([speeds, np.zeros(40)]), atol=1e-6)
    assert not gradient.any()


centres = st.tuples(st.floats(2.3, 3.7), st.floats(0.4, np.pi)).map(
    lambda polar: polar[0] * np.array([np.cos(polar[1]), np.sin(polar[1])])
) | st.sampled_from(list(ARC[5:]))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(centres, min_size=1, max_size=10))
def test_plans_converge_and_are_feasible(obstacles):
    assert_feasible(solve(obstacles)[0], obstacles)


@pytest.mark.parametrize("distance", [4.0, 7.5])
def test_an_obstacle_centred_on_a_straight_reference_is_passed(distance):
    # By symmetry no gradient points to either side, and waiting in front of it is a saddle.
    result, _, _ = solve([[distance, 0.0]], STRAIGHT)
    assert_feasible(result, [[distance, 0.0]], STRAIGHT)
    assert np.abs(result.states[:, 1]).max() > 0.1


@pytest.mark.parametrize("count", [1, 2, 5, 10])
def test_gradients_match_finite_differences(count):
    rng = np.random.default_rng(count)
    for _ in range(5):
        obstacles = ARC[rng.integers(8, 41, count)] + rng.uniform(-0.3, 0.3, (count, 2))
        nudge = 1e-5 * rng.normal(size=obstacles.shape)
        difference = (solve(obstacles + nudge)[1] - solve(obstacles - nudge)[1]) / 2
        assert difference != 0
        assert np.sum(solve(obstacles)[2][:count] * nudge) == pytest.approx(difference, rel=1e-3)


def test_the_gradient_is_exact_where_active_constraints_are_nearly_dependent():
    obstacles = np.array([[-0.32737, 3.04233], [1.70189, 2.98271], [-0.17314, 3.53711], [0.32275, 2.28928]])
    nudge = 1e-6 * np.random.default_rng(0).normal(size=obstacles.shape)
    difference = (solve(obstacles + nudge)[1] - solve(obstacles - nudge)[1]) / 2
    assert np.sum(solve(obstacles)[2][:4] * nudge) == pytest.approx(difference, rel=1e-3)


def test_a_track_ten_times_the_size_converges():
    task = Task(TASK.start * [10, 10, 1], 10 * ARC, 0.2, 20.0, 5.0, TASK.initial_controls * [10, 1])
    obstacles = 10 * ARC[[10, 21, 33]]
    result, _, _ = solve(obstacles, task)
    assert_feasible(result, obstacles, task)
    assert result.iterations < 100


def test_a_start_inside_an_obstacle_does_not_converge():
    result, _, gradient = solve([[3.1, 0.1]])
    assert not result.converged
    assert not gradient.any()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_centre_that_is_no_number_does_not_converge(value):
    assert not solve([[value, 1.0]])[0].converged


def test_float32_is_refused():
    with pytest.raises(RuntimeError, match="float64"):
        plan(CONFIG, TASK, np.ones((1, 2)))
