import numpy as np
import pytest
from cars import closing, replay
from support import problem, system

from falsify.cases.following.acc import needed_braking
from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome


def steady(*start, steps=120):
    return np.r_[start, np.zeros(steps)][None], np.zeros(1)


def test_the_least_gap_is_that_of_an_independent_replay():
    task = problem("system=acc")
    done = task.evaluate(task.prior.sample(np.random.default_rng(0), 400), np.zeros(400))
    accel = task.system.trace(done.ev, done.noise_seed)["accel"]
    gaps, ego, lead = replay(done.ev[:, :3], 0.1, accel, done.ev[:, 3:])
    np.testing.assert_allclose(-done.cost, gaps, atol=1e-3)
    assert (accel[:, :3] == 0).all() and accel.min() == -8 and accel.max() == 2
    assert min(ego.min(), lead.min()) > -1e-9 and lead.max() < 35 + 1e-9
    assert task.prior.lead_set.contains(lead[:, :-1:20], done.ev[:, 3:]).all()
    assert np.array_equal(done.guide > 0, done.cost > 0)

    braking = np.tile(np.r_[0, 0, 0, np.full(117, -8.0)], (400, 1))
    braking = np.diff(np.maximum(np.cumsum(np.column_stack([done.ev[:, 1], 0.1 * braking]), axis=1), 0)) / 0.1
    lost = replay(done.ev[:, :3], 0.1, braking, done.ev[:, 3:])[0] < 0
    assert np.array_equal(done.outcome == Outcome.UNAVOIDABLE, lost) and lost.any()


def test_the_impact_speed_against_a_standing_car():
    results = system("system=acc").simulate(*steady(40, 30, 0))
    assert results.details["impact_speed"] == pytest.approx(np.sqrt(30**2 - 2 * 8 * (40 - 0.3 * 30)))
    assert results.unavoidable.all()


@pytest.mark.parametrize(
    ("words", "gap"),
    [((), 3 + 1.5 * 20), (("controller=idm",), (2 + 1.5 * 20) / np.sqrt(1 - (20 / 35) ** 4))],
)
def test_controllers_hold_their_equilibrium_gap(words, gap):
    np.testing.assert_allclose(
        system("system=acc", *words).trace(*steady(gap, 20, 20))["gap"], gap, atol=1e-6
    )


def test_the_needed_braking_uses_up_the_room():
    room, ego, lead, lead_brake = np.random.default_rng(0).uniform([5, 20, 0, 2], [40, 30, 20, 8], (200, 4)).T
    needed = np.asarray(needed_braking(room, ego, lead, lead_brake))
    np.testing.assert_allclose(closing(ego, lead, needed[:, None], lead_brake[:, None], 0), room, atol=0.01)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("system.nodes=100000", "GB"),
        ("system.delay=0.25", "whole number"),
        ("ev.duration=3", "can stop"),
        ("prior=my.py:Mine", "prior=svdd"),
    ],
)
def test_bad_settings_are_refused(word, message):
    with pytest.raises(InputError, match=message):
        system("system=acc", word)
