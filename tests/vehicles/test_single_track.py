import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support import system

from falsify.cases.racing.world import RaceState
from falsify.cases.tracking import bicycle
from falsify.vehicles import trig
from falsify.vehicles.single_track import VEHICLES


def test_the_polynomials_and_their_slopes_are_close_to_the_true_functions():
    x = np.concatenate([np.linspace(-40, 40, 20_001), [0.0]]).astype(np.float32)
    np.testing.assert_allclose(trig.arctan(x), np.arctan(x), atol=2e-5)
    np.testing.assert_allclose(trig.sincos(x), [np.sin(x), np.cos(x)], atol=2e-5)
    np.testing.assert_allclose(jax.jvp(trig.arctan, [x], [x * 0 + 1])[1], 1 / (1 + x**2), atol=1e-6)
    np.testing.assert_allclose(jax.jvp(trig.sincos, [x], [x * 0 + 1])[1], [np.cos(x), -np.sin(x)], atol=2e-5)


def textbook(car, state, steer, accel):
    """The single-track model in float64, with true trigonometry."""
    _, _, heading, vx, vy, rate, wheel = state
    wheelbase = car.front + car.rear
    slips = [wheel - np.arctan2(vy + car.front * rate, vx), -np.arctan2(vy - car.rear * rate, vx)]
    loads = (
        car.mass
        * (9.81 * np.array([car.rear, car.front]) + accel * car.height * np.array([-1, 1]))
        / wheelbase
    )
    stiffness = np.array([car.front_stiffness, car.rear_stiffness])
    front, rear = car.friction * loads * np.sin(1.3 * np.arctan(stiffness / 1.3 * slips))
    return [
        vx * np.cos(heading) - vy * np.sin(heading),
        vx * np.sin(heading) + vy * np.cos(heading),
        rate,
        accel - front * np.sin(wheel) / car.mass + vy * rate,
        (front * np.cos(wheel) + rear) / car.mass - vx * rate,
        (car.front * front * np.cos(wheel) - car.rear * rear) / car.inertia,
        np.clip((steer - wheel) / 0.05, -car.max_steer_rate, car.max_steer_rate),
    ]


@pytest.mark.parametrize("name", VEHICLES)
def test_the_simulated_car_follows_scipys_solution_through_a_slalom(name):
    car, world = VEHICLES[name], system("system=mppi").world
    advance = jax.jit(
        lambda w, state, action: w.advance(RaceState(state, 0.0), action, jnp.zeros(4), {})[0][0]
    )
    world = type(world)(**{**vars(world), "car": car})
    ours = exact = np.array([0, 0, 1, car.cruise, 0, 0, 0])
    for step in range(60):
        action = np.array([7 * (car.front + car.rear) / car.cruise**2 * np.sin(step / 5), np.cos(step / 7)])
        ours = advance(world, ours, action)
        exact = solve_ivp(
            lambda t, s, u=action: textbook(car, s, *u), (0, 0.05), exact, rtol=1e-9, atol=1e-9
        ).y[:, -1]
    np.testing.assert_allclose(ours, exact, atol=2e-3)


def test_the_bicycle_drives_an_exact_circle_and_never_reverses():
    state, radius = jnp.array([0.0, 0, 0, 5]), 2.7 / np.tan(0.4)
    for _ in range(20):
        state = bicycle.step(2.7, state, jnp.array([0.4, 0.0]), 0.1)
    np.testing.assert_allclose(
        state[:2], radius * np.array([np.sin(10 / radius), 1 - np.cos(10 / radius)]), atol=1e-4
    )
    assert bicycle.step(2.7, state, jnp.array([0.0, -100.0]), 0.1)[3] == 0
