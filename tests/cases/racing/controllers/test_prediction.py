import jax
import jax.numpy as jnp
import numpy as np
import pytest

from falsify.cases.racing.controllers.prediction import Motion, predict
from falsify.vehicles.single_track import VEHICLES, State, roll


@jax.jit
def predicted(car, state, steer, accel, dt, steps):
    start = Motion.of(State(*state)._asdict())
    return jax.lax.fori_loop(0, steps, lambda _, motion: predict(car, motion, steer, accel, dt), start)


@pytest.mark.parametrize("name", VEHICLES)
@pytest.mark.parametrize("speed", [0.3, 2.0, 5.0])
@pytest.mark.parametrize("dt", [0.05, 0.1])
def test_the_planners_long_step_is_stable_and_corners_like_the_linear_model(name, speed, dt):
    car = VEHICLES[name]
    end = predicted(car, jnp.array([0, 0, 0, speed, 0, 0, 0]), 0.01, 0.0, dt, 60)
    understeer = (1 / car.front_stiffness - 1 / car.rear_stiffness) / (car.friction * 9.81)
    assert end.yaw_rate == pytest.approx(0.01 * speed / (car.wheelbase + understeer * speed**2), rel=0.02)


@pytest.mark.parametrize("name", VEHICLES)
def test_half_a_second_of_swerving_ends_within_a_third_of_a_width_of_the_simulated_car(name):
    car, simulate = VEHICLES[name], jax.jit(roll, static_argnums=5)
    for heading, pace, turn, push in np.random.default_rng(0).uniform(
        [-9, 0.5, -0.7, -0.2], [9, 1, 0.7, 0.4], (20, 4)
    ):
        speed = pace * car.cruise
        action = jnp.array([turn * car.wheelbase * car.friction * 9.81 / speed**2, push * car.max_accel])
        start = jnp.array([1, 2, heading, speed, 0, 0, 0])
        real, end = (
            simulate(car, start, action, jnp.zeros(4), 0.5, 50)[0],
            predicted(car, start, *action, 0.05, 10),
        )
        assert np.hypot(end.x - real[0], end.y - real[1]) < car.width / 3
        assert (end.cos, end.sin) == pytest.approx((np.cos(real[2]), np.sin(real[2])), abs=0.1)
