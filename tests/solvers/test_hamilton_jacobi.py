import runpy
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from falsify.core.errors import InputError
from falsify.solvers.hamilton_jacobi import Axis, Game, solve

ROOT = Path(__file__).parents[2]
# A cart between walls at -1 and 1, in a wind of half its own force: it stops within v^2.
CART = Game(lambda x, u, w: jnp.array([x[1], u[0] + w[0]]), lambda x: 1 - jnp.abs(x[0]), (-1, 1), (-0.5, 0.5))
AXES = [Axis(-1.5, 1.5, 61)] * 2


def exact(states):
    x, v = np.moveaxis(states, -1, 0)
    return 1 - np.maximum(np.abs(x), np.abs(x + v * np.abs(v)))


def states(axes):
    return np.stack(np.meshgrid(*(axis.points for axis in axes), indexing="ij"), axis=-1)


@pytest.fixture(scope="module")
def cart():
    return solve(CART, AXES, 4, "semi_lagrangian")


def test_the_estimated_error_covers_the_true_one_at_the_edge(cart):
    truth = exact(states(AXES))
    assert np.abs(cart.value - truth)[np.abs(truth) < 0.05].max() < cart.error < 0.1
    clear = np.abs(truth) > cart.error
    assert np.array_equal(cart.winning_set[clear], truth[clear] <= 0)
    assert np.isnan(cart.value_at([2, 0]))


def test_the_controller_brakes_and_the_wind_pushes(cart):
    control, wind = cart.policies([[0.2, 0.7], [-0.2, -0.7]])
    assert control.tolist() == [[-1], [1]] and wind.tolist() == [[0.5], [-0.5]]


def test_witnesses_replay_and_an_idle_controller_fails_every_test(cart):
    tests = cart.tests((0.1, 0.3), 40)
    starts, accel = tests.states[:, 0], (tests.control + tests.disturbance)[..., 0]
    speed = starts[:, 1:] + tests.dt * np.cumsum(accel, axis=1)
    position = starts[:, :1] + tests.dt * np.cumsum(speed - accel * tests.dt / 2, axis=1)
    assert len(starts) == 40
    np.testing.assert_allclose(1 - np.abs(position).max(axis=1), exact(starts), atol=0.02)
    assert (cart.play(starts, lambda x: 0.0).least_margin < 0).all()


@pytest.mark.exhaustive
def test_four_dimensions_with_a_set_that_depends_on_the_state():
    # x0 drifts at 1 - x3 under the best play, where the disturbance's bound x3 stays as it is.
    game = Game(
        lambda x, u, w: jnp.array([u[0] + w[0], u[1], 0, 0]),
        lambda x: x[0],
        ([-1, 0], [1, 1]),
        lambda x: (-x[3], 0),
    )
    axes = [Axis(-1, 1, 9)] * 3 + [Axis(0, 2, 9)]
    x = states(axes)
    value = solve(game, axes, 0.5, "semi_lagrangian").value
    np.testing.assert_allclose(value, x[..., 0] + 0.5 * np.minimum(1 - x[..., 3], 0), atol=1e-5)


@pytest.mark.exhaustive
def test_air3d_agrees_with_the_model_in_hj_reachability():
    import hj_reachability as hj

    box = hj.sets.Box(jnp.array([-6.0, -10, 0]), jnp.array([20, 10, 2 * np.pi]))
    grid = hj.Grid.from_lattice_parameters_and_boundary_conditions(box, (17, 17, 17), periodic_dims=2)
    tube = hj.SolverSettings.with_accuracy(
        "very_high", hamiltonian_postprocessor=hj.solver.backwards_reachable_tube
    )
    margin = jnp.linalg.norm(grid.states[..., :2], axis=-1) - 5
    theirs = np.asarray(hj.step(tube, hj.systems.Air3d(), grid, 0.0, margin, -2.8, progress_bar=False))
    air3d = runpy.run_path(str(ROOT / "scripts/benchmarks/air3d.py"))
    for method, tolerance in (("level_set", 0.05), ("semi_lagrangian", 0.3)):
        ours = solve(air3d["GAME"], air3d["axes"](17), air3d["HORIZON"], method)
        assert np.abs(ours.value - theirs)[np.abs(theirs) < 1].mean() < tolerance


@pytest.mark.parametrize(
    ("game", "axes", "horizon", "message"),
    [
        (CART, [Axis(0, 1, 10**5)] * 2, 1, "GB"),
        (CART, AXES[:1], 1, "2 to 4 axes"),
        (CART, [Axis(1, 0, 20)] * 2, 1, "rising order"),
        (CART, AXES, 1e9, "steps"),
        (replace(CART, control=(1, -1)), AXES, 1, "least, greatest"),
        (replace(CART, margin=lambda x: jnp.sqrt(x[0])), AXES, 1, "not finite"),
        (replace(CART, margin=lambda x: x), AXES, 1, "shapes"),
    ],
)
def test_bad_games_are_refused(game, axes, horizon, message):
    with pytest.raises(InputError, match=message):
        solve(game, axes, horizon)


def test_the_example_in_the_manual():
    manual = (ROOT / "docs/game.md").read_text(encoding="utf-8")
    names = {}
    exec(manual.partition("## The solver in Python")[2].split("```")[1].removeprefix("python"), names)
    assert names["solution"].value_at([0.2, 0.7]) == pytest.approx(exact(np.array([0.2, 0.7])), abs=0.02)
    assert (names["tests"].least_margin > 0).all() and (names["mine"].least_margin < 0).any()
