"""The gym's car and a team's own parameters. The comparison with the gym itself needs it to be installed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from falsify.core.errors import InputError
from falsify.vehicles.chassis import Chassis
from falsify.vehicles.parameters import in_gym_names, with_parameters
from falsify.vehicles.single_track import VEHICLES

CAR = VEHICLES["f1tenth"]
STEPS = 600


@jax.jit
def drive(car, actions):
    """From rest, the state after each 10 ms."""
    chassis = Chassis(of_the_gym=True, by_speed=True, substeps=1)

    def step(before, action):
        after = chassis.roll(car, *before, action, jnp.zeros(4), 0.01)[0]
        return after, after[0]

    return jax.lax.scan(step, (jnp.zeros(7), chassis.begin(jnp.zeros(7))), actions)[1]


@pytest.mark.parametrize(("speed", "friction"), [(3.0, 1.0489), (8.0, 1.0489), (6.0, 0.5)])
def test_it_corners_as_the_linear_model_does_however_hard(speed, friction):
    states = np.asarray(drive(CAR._replace(friction=friction), np.tile([0.16, speed], (STEPS, 1))))
    understeer = (1 / CAR.front_stiffness - 1 / CAR.rear_stiffness) / (friction * 9.81)
    assert np.hypot(*states[-1, 3:5]) == pytest.approx(speed, abs=1e-3)
    assert states[-1, 5] == pytest.approx(0.16 * speed / (CAR.wheelbase + understeer * speed**2), rel=1e-3)


def test_the_servo_waits_two_steps_and_then_turns_at_its_full_rate_up_to_its_limit():
    wheel = np.asarray(drive(CAR, np.tile([1.0, 1.0], (STEPS, 1))))[:, 6]
    np.testing.assert_allclose(wheel[:6], 0.032 * np.array([0, 0, 1, 2, 3, 4]), atol=1e-6)
    assert CAR.max_steer <= wheel[-1] < CAR.max_steer + 0.032


def test_reversing_stays_finite_though_the_model_is_unstable_there():
    assert np.isfinite(drive(CAR, np.tile([0.3, -4.0], (STEPS, 1)))).all()


@pytest.mark.filterwarnings("ignore:Chosen integrator")
@pytest.mark.parametrize("changed", [{}, {"mu": 0.7, "m": 3.2, "lf": 0.14, "v_max": 9.0, "v_switch": 4.0}])
def test_it_follows_the_real_gym_step_by_step(changed):
    classes = pytest.importorskip("f110_gym.envs.base_classes")
    car, rng = with_parameters(CAR, changed, "test", strict=True), np.random.default_rng(0)
    theirs = classes.RaceCar(in_gym_names(car), 0, integrator=classes.Integrator.RK4)
    theirs.reset(np.zeros(3))
    actions = np.repeat(rng.uniform([-0.2, 0], [0.2, 10], (STEPS // 20, 2)), 20, axis=0)
    actions[:20], actions[100:140] = (0.6, 0.3), (-0.6, 2.0)
    expected = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(classes.RaceCar.scan_simulator, "scan", lambda *_: None)
        for action in actions:
            theirs.update_pose(*action)
            x, y, wheel, speed, heading, yaw_rate, slip = theirs.state
            expected.append([x, y, heading, speed * np.cos(slip), speed * np.sin(slip), yaw_rate, wheel])
    expected = np.array(expected)
    expected[:, 2] = np.unwrap(expected[:, 2])
    with jax.enable_x64(True):
        np.testing.assert_allclose(drive(car, actions), expected, atol=1e-8)
    np.testing.assert_allclose(drive(car, actions), expected, atol=2e-3)


def test_parameters_are_taken_by_either_name_and_from_anywhere_in_a_file():
    given = {"seed": 1, "sim": {"params": {"mu": 0.8, "s_min": -0.3, "s_max": 0.3, "v_min": -4, "mass": 3}}}
    expected = CAR._replace(friction=0.8, max_steer=0.3, max_reverse=4, mass=3)
    assert with_parameters(CAR, given, "file", strict=False) == expected
    assert with_parameters(VEHICLES["autorally"], in_gym_names(CAR), "all", True) == CAR._replace(cruise=6)


@pytest.mark.parametrize(
    ("given", "strict", "message"),
    [
        ({"C_sf": 4}, True, "Did you mean 'C_Sf'"),
        ({"seed": 1}, False, "none of a car's parameters"),
        ({"mu": 0.8, "friction": 0.9}, True, "both set the car's friction"),
        ({"s_min": -0.3, "s_max": 0.4}, True, "the same to the left and to the right"),
        ({"s_max": 24}, True, "not degrees"),
        ({"lf": 158}, True, "in metres"),
        ({"h": 0.5}, True, "lift an axle"),
        ({"m": "heavy"}, True, "must be a number"),
        ({"m": float("nan")}, True, "above 0"),
        ({"v_min": 5}, True, "below 0"),
    ],
)
def test_wrong_parameters_are_refused(given, strict, message):
    with pytest.raises(InputError, match=message):
        with_parameters(CAR, given, "system.car", strict)
