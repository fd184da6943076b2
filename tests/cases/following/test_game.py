import numpy as np
import pytest
from cars import closing, replay
from hypothesis import given
from hypothesis import strategies as st
from support import problem

from falsify.cases.following.game import Value
from falsify.cases.following.lead_set import SPEEDS, LeadSet
from falsify.cases.following.settings import FollowingConfig


@pytest.mark.parametrize(
    ("ego_brake", "lead_brake", "delay"), [(6, 4, 0), (4, 9, 0), (8, 7, 0.3), (5, 5, 0.3)]
)
def test_the_value_is_the_closed_form_within_its_margin(ego_brake, lead_brake, delay):
    game = Value.solve(LeadSet.constant(-lead_brake, 2), FollowingConfig(accel=(-ego_brake, 2), delay=delay))
    speeds = game.grid[1].points[::4]
    exact = closing(*np.meshgrid(speeds, speeds, indexing="ij"), ego_brake, lead_brake, delay)
    assert np.abs(game.closing[::4, ::4] - exact).max() < min(0.1, game.error)
    states = np.random.default_rng(0).uniform(0, 35, (1000, 3))
    exact = states[:, 0] - closing(*states[:, 1:].T, ego_brake, lead_brake, delay)
    assert np.abs(game.at(states) - exact).max() < min(0.1, game.error)


def test_with_a_set_that_varies_the_value_is_that_of_both_braking_fully():
    low = -3 - 4 * np.sin(SPEEDS / 5) ** 2
    game = Value.solve(LeadSet(low, low + 9), FollowingConfig(accel=(-6, 2), delay=0))
    x0 = np.random.default_rng(0).uniform(0, 35, (300, 3))
    speeds, accels = x0[:, 1:].T, []
    for _ in range(70):
        accels.append(np.maximum([np.full(300, -6), np.interp(speeds[1], SPEEDS, low)], -speeds / 0.1))
        speeds = speeds + 0.1 * accels[-1]
    assert np.abs(game.at(x0) - replay(x0, 0.1, *np.transpose(accels, (1, 2, 0)))[0]).max() < game.error < 0.3

    stored = game.arrays()
    pressed = (game.closing > 1) & (stored["lead_speed"] > 0)
    assert (stored["ego_policy"][pressed] == -6).all()
    hardest = np.broadcast_to(np.interp(stored["lead_speed"], SPEEDS, low), pressed.shape)
    np.testing.assert_allclose(stored["lead_policy"][pressed], hardest[pressed], atol=1e-4)


@given(st.floats(0, 75), st.floats(0, 1))
def test_the_set_is_linear_between_nodes(speed, share):
    low, high = -np.random.default_rng(0).uniform(0, 9, len(SPEEDS)), SPEEDS / 20
    expected = np.interp(speed, SPEEDS, low + share * (high - low))
    assert LeadSet(low, high).accel(np.array(speed), share) == pytest.approx(expected, abs=1e-9)


def test_the_margin_is_large_only_beside_a_jump_in_the_set():
    low = np.where((SPEEDS == 19) | (SPEEDS == 20), -0.16, -9)
    game = Value.solve(LeadSet(low, -low), FollowingConfig(delay=0))
    x0 = np.random.default_rng(0).uniform([0, 0, 16], [1, 35, 24], (3000, 3))
    speeds, accels = x0[:, 1:].T, []
    for _ in range(50):
        accels.append(np.maximum([np.full(3000, -8), np.interp(speeds[1], SPEEDS, low)], -speeds / 0.1))
        speeds = speeds + 0.1 * accels[-1]
    exact = replay(x0, 0.1, *np.transpose(accels, (1, 2, 0)))[0]
    assert np.mean(np.abs(game.at(x0) - exact) < game.error_at(x0)) > 0.99
    assert np.mean(game.errors < 0.5) > 0.9 and game.error > 2


def test_a_log_of_steady_cruising_still_gives_tests(tmp_path):
    """Its set jumps from a gentle lead to full braking where the data end, and no grid resolves V there."""
    time = np.arange(0, 60, 0.1)
    speed = 20 + 0.3 * np.sin(time / 5) + np.random.default_rng(0).normal(0, 0.05, len(time))
    columns = np.column_stack([time, speed, np.gradient(speed, time)])
    np.savetxt(tmp_path / "log.csv", columns, delimiter=",", header="Time_Index,Speed_LV,Acc_LV")
    task = problem("system=acc", f"prior.data={tmp_path}", "prior.units=m/s", "prior.plain=true")
    assert -0.3 < task.prior.lead_set.accel(np.array(20.0), 0) < -0.06

    states, gap = task.system.starts(task.prior, np.random.default_rng(0).uniform(size=(200, 3)), (1, 1))
    critical = (gap >= 3) & (task.system.value(task.prior).error_at(states) < 1)
    ev = task.prior.decode(task.system.attack(task.prior, states[critical]))
    assert len(ev) > 50
    np.testing.assert_allclose(task.system.tests(ev)["witness_gap"], 1, atol=0.1)
