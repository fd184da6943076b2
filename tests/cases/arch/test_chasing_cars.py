import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from falsify.cases.arch.chasing_cars import BRAKING, CHASING, KEEPING, START, Follower, _follow, positions

FLOWS = {"keeping": (1, 0, 0), "chasing": (-1, 1, 0), "braking": (-1, 0, 1)}
EXITS = {
    "keeping": [(15, 1, "chasing"), (5, -1, "braking")],
    "chasing": [(10, -1, "keeping")],
    "braking": [(20, 1, "chasing")],
}


def reference(throttle, brake, end):
    """SciPy's adaptive integrator, stopped at every switch."""
    state, now, modes = np.r_[START, np.zeros(5)], 0.0, ["keeping"] * 4
    while now < end:
        segment = int(now // 5)
        sign, push, drag = np.array([(1, -throttle[segment], brake[segment]), *map(FLOWS.get, modes)]).T
        exits = [(car, *way) for car, mode in enumerate(modes) for way in EXITS[mode]]
        events = [lambda t, s, car=car, gap=gap: s[car + 1] - s[car] - gap for car, gap, *_ in exits]
        for event, (_, _, direction, _) in zip(events, exits, strict=True):
            event.terminal, event.direction = True, direction

        def flow(t, s, sign=sign, push=push, drag=drag):
            return np.r_[sign * s[5:], push - drag * s[5:]]

        part = solve_ivp(
            flow, (now, 5 * segment + 5), state, events=events, rtol=1e-9, atol=1e-9, max_step=0.2
        )
        now, state = part.t[-1], part.y[:, -1]
        for times, (car, _, _, mode) in zip(part.t_events, exits, strict=True):
            if len(times):
                modes[car] = mode
    return state[:5]


def test_it_matches_an_adaptive_integrator_with_events():
    simulate = jax.jit(lambda throttle, brake: positions(throttle, brake, 0.01))
    for inputs in np.random.default_rng(0).random((2, 2, 12)):
        expected = reference(*inputs, end=60)
        assert np.asarray(simulate(*np.repeat(inputs, 500, axis=1))[-1]) == pytest.approx(expected, abs=0.05)


def test_braking_which_random_inputs_hardly_reach():
    # The car ahead comes closer at 3 - 2 m/s, so braking starts after 0.105 s; then v = 2 exp(-t).
    follow = jax.jit(lambda car, ahead: _follow(car, ahead, 0.01)[0])
    car = Follower(5.105, 2.0, KEEPING)
    for _ in range(100):
        car = follow(car, 0.03)
    decay = np.exp(-0.895)
    assert car == pytest.approx((5 - 3 * 0.895 - 2 * (1 - decay), 2 * decay, BRAKING), abs=1e-4)
    assert follow(car, -15.0).mode == BRAKING
    assert follow(car, -20.0).mode == CHASING
