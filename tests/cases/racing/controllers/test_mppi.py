import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import system

from falsify.core.abilities import Variation
from falsify.core.evaluations import Outcome
from falsify.vehicles.single_track import State

pytestmark = pytest.mark.xdist_group("mppi")


def test_it_passes_a_lone_obstacle_in_mid_lane_all_round_a_bend():
    angles, radii = np.linspace(-np.pi / 2, np.pi / 2, 20), 6.35 + np.tile([0, 0.3, 0.4, -0.3], 5)
    places = np.column_stack([5.5 + radii * np.cos(angles), radii * np.sin(angles)])
    alone = Variation(np.tile([True, False], (20, 1)))
    results = system("system=mppi").vary(np.stack([places, places], axis=1), np.arange(20), alone)
    assert (results.outcome(0.0) == Outcome.PASSED).all()


def test_it_fails_under_two_in_a_hundred_avoidable_draws_and_keeps_its_pace():
    race = system("system=mppi")
    ev = race.space.complete(np.random.default_rng(0), np.empty((200, 0, 2)))
    results = race.measure(ev, np.arange(200), ["speed"])
    avoidable = results.outcome(0.0) != Outcome.UNAVOIDABLE
    assert np.mean(results.outcome(0.0)[avoidable] != Outcome.PASSED) < 0.02
    assert results.details["speed"][avoidable].mean() > race.course.track.length / race.course.lap_time


def test_it_stops_before_a_blocked_track_and_does_not_turn_back():
    # On the straight at y = -6.35, which is driven towards +x.
    ev = np.array([[[x, -7.1], [x + stagger, -5.6]] for x in (-2, 3) for stagger in (-0.3, 0, 0.3)])
    race, seeds = system("system=mppi"), np.arange(6)
    assert set(race.simulate(ev, seeds).details["cause"]) == {"stall"}
    assert (np.cos(race.trace(ev, seeds)["heading"][:, -1]) > 0).all()


def test_each_obstacle_has_its_own_radius_where_the_observation_gives_one():
    race = system("system=mppi")
    index = np.linalg.norm(race.course.line - [-4, -6.35], axis=1).argmin()
    seen = State(*race.lap.starts[index])._asdict() | {
        "track_index": float(index),
        "key": jnp.array([1, 2], dtype="uint32"),
        "obstacles": jnp.array([[2, -5.7], [1e4, 1e4]]),
        "obstacle_velocities": jnp.zeros((2, 2)),
    }
    step = jax.jit(lambda seen: race.controller.step(race.controller.reset(seen), seen)[1])
    usual, same, small = (
        step(seen | more)
        for more in ({}, *({"obstacle_radii": jnp.array([r, 5])} for r in (race.radius, 0.01)))
    )
    np.testing.assert_allclose(same, usual, atol=1e-3)
    assert usual[0].min() < small[0].min() - 0.1  # It plans to pass further to the right.
