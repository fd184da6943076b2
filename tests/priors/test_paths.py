import numpy as np
import pytest
from scipy import integrate, special
from support import problem, system

from falsify.core.errors import InputError
from falsify.priors import fitting, vae

pytestmark = pytest.mark.xdist_group("lqr")


def test_fourier_paths_are_a_bicycle_driven_by_equation_9():
    prior = problem("system=lqr", "prior=fourier").prior
    latent = 0.5 * prior.sample(np.random.default_rng(3), 1)
    low, high = np.array([0.1, 0.4, 0]), np.array([0.9, 1.5, 2 * np.pi])
    amplitude, frequency, phase = np.moveaxis(
        low + (high - low) * special.ndtr(latent).reshape(2, 3, 3), -1, 0
    )
    state, points = np.array([0, 0, 0, 5.0]), [[0, 0]]
    for time in 0.1 * np.arange(99):
        steer, accel = np.sum(amplitude * np.sin(frequency * time + phase), axis=1) * [0.45, 2.0]
        accel = max(accel, (0.5 - state[3]) / 0.1)

        def flow(_, s, steer=steer, accel=accel):
            return [s[3] * np.cos(s[2]), s[3] * np.sin(s[2]), s[3] * np.tan(steer) / 2.7, accel]

        state = integrate.solve_ivp(flow, (0, 0.1), state, rtol=1e-9, atol=1e-9).y[:, -1]
        points.append(state[:2])
    np.testing.assert_allclose(prior.decode(latent)[0], points, atol=2e-3)


def test_the_parametric_prior_holds_a_straight_line_and_circles():
    prior = problem("system=lqr", "prior=parametric").prior
    straight, bend = prior.decode(np.array([[0, 0, 0, 0], [9.0, 0, 0, 0]]))
    np.testing.assert_allclose(straight, np.column_stack([0.5 * np.arange(100), np.zeros(100)]), atol=1e-3)
    radius = 2.7 / np.tan(0.3 * 0.45)
    np.testing.assert_allclose(np.linalg.norm(bend - [0, radius], axis=1), radius, atol=1e-2)


def test_the_vae_uses_all_four_latents_and_reconstructs_held_out_paths():
    prior = problem("system=lqr").prior
    assert prior.dim == prior.quality["active_latents"] == 4
    assert prior.quality["path_error"] < 0.45 * prior.quality["path_spread"]
    moved = prior.decode(np.eye(4)) - prior.decode(-np.eye(4))
    assert np.linalg.svd(moved.reshape(4, -1), compute_uv=False).min() > 10  # Four different ways to move.


@pytest.mark.exhaustive
def test_a_vae_of_the_users_arcs_draws_arcs(tmp_path, caplog, monkeypatch):
    along = np.linspace(0, 60, 200)
    curvatures = np.random.default_rng(0).uniform(0.005, 0.04, (60, 1))
    np.save(
        tmp_path / "arcs.npy",
        np.stack([np.sin(curvatures * along), 1 - np.cos(curvatures * along)], -1) / curvatures[..., None]
        + 7,
    )
    prior = problem("system=lqr", f"prior.data={tmp_path}", "prior.training_steps=500").prior
    assert prior.quality["coefficient_fit_error"] < 0.1
    assert prior.quality["path_error"] < 0.15 * prior.quality["path_spread"]
    ends = prior.decode(prior.sample(np.random.default_rng(0), 200))[:, -1]
    curvature = 2 * ends[:, 1] / np.sum(ends**2, axis=1)
    assert np.mean((curvature > 0) & (curvature < 0.045)) > 0.9
    assert "unlike" not in caplog.text
    monkeypatch.setattr(vae, "POOR_FIT", 0.9 * prior.quality["path_error"] / prior.quality["path_spread"])
    problem("system=lqr", f"prior.data={tmp_path}", "prior.training_steps=500", "seed=1")
    assert "unlike" in caplog.text


def test_held_out_windows_of_one_lap_share_no_ground_with_the_others():
    lap = np.column_stack([np.linspace(0, 1000, 2000), 1e-4 * np.linspace(0, 1000, 2000) ** 2])
    windows, held_out = fitting.cut([lap], system("system=lqr").space, 1.0)
    np.testing.assert_allclose(np.linalg.norm(np.diff(windows, axis=1), axis=-1), 0.5, rtol=1e-3)
    stride, length = 4.95, 49.5
    assert (
        len(windows) <= (1006.6 - length) / stride - length / stride + 2
    )  # Those across the split are gone.
    assert 0.1 < held_out.mean() < 0.2
    with pytest.raises(InputError, match="longer paths"):
        fitting.cut([lap[:100]], system("system=lqr").space, 1.0)
