from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from own_systems import problem_of
from scipy.integrate import solve_ivp
from scipy.interpolate import make_interp_spline
from support import SHARED, needs_shared

from falsify.cases.arch import transmission_tables as tables
from falsify.cases.arch.settings import TRANSMISSION
from falsify.cases.arch.transmission import drive
from falsify.core.errors import InputError
from falsify.requirements.judge import Judge

TIME = np.arange(3401) * 0.01
ROWS = TIME[::4]


@jax.jit
def driven(throttle, brake):
    """For inputs at every fourth sample."""
    return drive(
        partial(jnp.interp, xp=ROWS, fp=throttle), partial(jnp.interp, xp=ROWS, fp=brake), TIME, 0.01
    )


def signals(throttle, brake):
    with jax.enable_x64():
        return jax.device_get(driven(throttle, brake))


@needs_shared
def test_it_matches_simulink():
    time, throttle, brake, speed, rpm, gear = np.loadtxt(
        SHARED / "data/transmission/simulink_trace.csv", delimiter=",", skiprows=1
    ).T
    found = signals(np.interp(ROWS, time, throttle), np.interp(ROWS, time, brake))
    assert found["speed"][:3001:4] == pytest.approx(speed, abs=0.02)
    assert found["rpm"][:3001:4] == pytest.approx(rpm, rel=0.01)
    assert found["gear"][:3001:4].tolist() == gear.tolist()


def test_braking_down_through_the_gears_matches_an_adaptive_integrator_and_the_thresholds():
    throttle, brake = np.interp(ROWS, [9, 10], [45, 0]), np.interp(ROWS, [9, 10], [0, 325])
    found = signals(throttle, brake)
    shifts = np.flatnonzero(np.diff(found["gear"])) + 1
    assert found["gear"][shifts].tolist() == [2, 3, 4, 3, 2, 1]
    for shift, threshold in zip(shifts[[0, 1, 3, 4, 5]], [61 / 3, 112 / 3, 35, 20, 5], strict=True):
        assert np.sign(found["speed"][[shift - 12, shift - 8]] - threshold).prod() == -1
    line = partial(make_interp_spline, k=1)
    curve = line(tables.ENGINE_THROTTLE, tables.ENGINE_TORQUE)
    converter = line(np.array(tables.CONVERTER)[:, 0], np.array(tables.CONVERTER)[:, 1:])

    def rates(time, state, gear):
        (rpm, speed), ratio, mph = state, 3.23 * tables.GEAR_RATIOS[gear - 1], np.pi / 44
        k_factor, gain = converter(ratio * speed / mph / rpm)
        impeller = (rpm / k_factor) ** 2
        engine = line(tables.ENGINE_RPM, curve(np.interp(time, ROWS, throttle)))(rpm) - impeller
        vehicle = ratio * gain * impeller - 40 - 0.02 * speed**2 - np.interp(time, ROWS, brake)
        engine = engine if rpm > 600 else max(engine, 0)
        return engine / tables.ENGINE_INERTIA, mph * vehicle / tables.VEHICLE_INERTIA

    states = np.column_stack([found["rpm"], found["speed"]])
    for first in shifts[:4]:
        last, gear = first + 50, found["gear"][first]
        expected = solve_ivp(rates, TIME[[first, last]], states[first], args=(gear,), rtol=1e-6).y[:, -1]
        assert states[last] == pytest.approx(expected, rel=1e-3)


def test_a_gear_fails_just_when_it_is_left_within_two_and_a_half_seconds():
    rng, names = np.random.default_rng(0), [f"AT5{gear}" for gear in range(1, 5)]
    # Stays in ticks: the shortest possible, either side of 2.5 s, and long.
    stays = rng.choice([3, 62, 63, 200], (60, 300), p=[0.1, 0.2, 0.4, 0.3]) * 4
    gears = np.array([np.repeat(rng.integers(1, 4, 300).cumsum() % 4 + 1, row)[: len(TIME)] for row in stays])
    judge = Judge.parse({name: TRANSMISSION[name] for name in names}, 0.0)
    results = judge.columns(judge({"time": TIME, "gear": gears}, len(gears), {}))
    entries = stays.cumsum(axis=1)[:, :-1]
    brief = (entries <= 3010) & (stays[:, 1:] <= 250)
    entered = np.take_along_axis(gears, np.minimum(entries, 3010), axis=1)
    for gear, name in enumerate(names, 1):
        expected = (brief & (entered == gear)).any(axis=1)
        assert 10 < expected.sum() < 50
        assert (results[f"result.{name}"] == "failed").tolist() == expected.tolist()
        assert "errored" not in results[f"result.{name}"]


def test_full_throttle_is_too_fast_and_a_braked_car_stays_put():
    ev = np.repeat([[100.0, 0], [0, 325]], 10, axis=1)
    with problem_of("system=transmission") as problem:
        details = problem.system.simulate(ev, np.zeros(2, np.uint32)).details
    assert details["result.AT2"].tolist() == ["failed", "passed"]
    assert details["robustness.AT1"][1] == pytest.approx(120, abs=0.5)
    assert details["result.AT51"].tolist() == ["vacuous", "vacuous"]


def test_a_step_that_misses_the_ticks_is_refused():
    with (
        pytest.raises(InputError, match="must divide"),
        problem_of("system=transmission", "system.step=0.015"),
    ):
        pass
