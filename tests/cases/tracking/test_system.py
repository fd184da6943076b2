import numpy as np
import pytest
from support import problem, system

from falsify.cases.tracking.lqr import riccati_gains

TIME = 0.1 * np.arange(100)
SEED = np.zeros(1)


def circle(radius, speed=5.0):
    return radius * np.stack([np.sin(speed * TIME / radius), 1 - np.cos(speed * TIME / radius)], axis=1)[None]


def test_the_gains_are_the_limit_of_the_riccati_recursion():
    a, b, q, cost = np.array([[1, 0.5], [0, 1]]), np.array([[0.05], [0.2]]), np.diag([2.0, 3.0]), np.eye(2)
    for _ in range(2000):
        gain = b.T @ cost @ a / (0.7 + b.T @ cost @ b)
        cost = q + a.T @ cost @ (a - b @ gain)
    np.testing.assert_allclose(riccati_gains(0.5, 0.2, (2.0, 3.0, 0.7)), gain[0], rtol=1e-8)


@pytest.mark.parametrize(("controller", "within"), [("lqr", 0.02), ("pure_pursuit", 0.15)])
def test_feasible_paths_are_followed_and_a_jump_is_made_good(controller, within):
    tracking = system("system=lqr", f"controller={controller}")
    slalom = np.stack([5 * TIME + 0.2 * TIME**2, 2 * np.sin(TIME)], axis=1)[None]
    for path in (circle(8), slalom):
        assert np.linalg.norm(tracking.trace(path, SEED)["position"] - path, axis=-1).max() < within
    jump = np.stack([5 * TIME, 0.3 * (TIME > 2)], axis=1)[None]
    assert np.linalg.norm(tracking.trace(jump, SEED)["position"] - jump, axis=-1)[0, -20:].max() < 0.01


def test_a_circle_tighter_than_the_steering_allows_fails_by_the_sum_of_squares():
    tracking, path = system("system=lqr", "controller=lqr"), circle(2.5)
    cost, trace = tracking.simulate(path, SEED).cost[0], tracking.trace(path, SEED)
    assert cost == pytest.approx(np.sum((trace["position"] - path) ** 2), rel=1e-5)
    assert cost > 200
    steps = np.linalg.norm(np.diff(trace["position"][0], axis=0), axis=1)
    assert (np.abs(np.diff(trace["heading"][0])) <= 1.01 * steps * np.tan(0.45) / 2.7 + 1e-6).all()


def test_the_witness_passes_a_feasible_path_and_not_an_impossible_one():
    sprint = np.stack([5 * TIME + 2 * TIME**2, 0 * TIME], axis=1)[None]  # Twice the acceleration limit.
    costs = (
        system("system=lqr", "controller=lqr").witness(np.concatenate([circle(8), sprint]), np.zeros(2)).cost
    )
    assert costs[0] < 0.1
    assert costs[1] == pytest.approx(np.sum(TIME**4), rel=0.02)


def test_latent_gradients_agree_with_finite_differences_in_any_batch():
    paths = problem("system=lqr", "prior=fourier")
    latent = paths.prior.sample(np.random.default_rng(0), 200)
    found = paths.evaluate(latent, np.zeros(200), gradient=True)
    rows = np.flatnonzero((found.cost > 5) & (found.cost < 500))
    np.testing.assert_array_equal(paths.evaluate(latent[rows], rows).cost, found.cost[rows])
    size = np.linalg.norm(found.gradient[rows], axis=1)
    step = 1e-3 * found.gradient[rows] / size[:, None]
    ahead, behind = (paths.evaluate(latent[rows] + sign * step, rows).cost for sign in (1, -1))
    assert np.mean(np.abs((ahead - behind) / 2e-3 / size - 1) < 0.03) > 0.85
