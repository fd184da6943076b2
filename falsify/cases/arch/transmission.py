"""The automatic transmission of ARCH-COMP (Hoxha, Abbas and Fainekos, 2014): an engine, a converter and four gears.

With the engine's rpm n, the wheels' rpm w, the ratio R of gear and final drive, and r = R w / n:

    impeller = (n / k_factor(r))^2
    engine_inertia n' = torque(throttle, n) - impeller
    vehicle_inertia w' = R torque_ratio(r) impeller - sign(speed) (40 + 0.02 speed^2 + brake)
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from falsify.cases.arch import transmission_tables as tables

START_RPM, MIN_RPM, MAX_RPM = 1000.0, 600.0, 6000.0
MPH_PER_RPM = 2 * np.pi * 60 / 5280  # wheels with a radius of 1 ft
FRICTION, DRAG = 40.0, 0.02  # [lb ft] and [lb ft / mph^2]

Signal = Callable[[Any], jax.Array]


class Gearbox(NamedTuple):
    gear: jax.Array
    waited: jax.Array
    """The ticks for which the speed has been beyond a threshold. It is negative for the lower one."""


def drive(throttle: Signal, brake: Signal, time: np.ndarray, step: float) -> dict[str, jax.Array]:
    """`speed` [mph], `rpm` and `gear` at each `time` [s], for a throttle [%] and a brake torque [lb ft].

    A classical Runge-Kutta step, with the inputs of its middle, leads from each time to the next.
    """
    pedal, middle, look_up = throttle(time), time + step / 2, jax.vmap(_look_up, (0, None, None))
    up = look_up(pedal, tables.UPSHIFT_THROTTLE, tables.UPSHIFT_SPEED)
    down = look_up(pedal, tables.DOWNSHIFT_THROTTLE, tables.DOWNSHIFT_SPEED)
    torques = look_up(throttle(middle), tables.ENGINE_THROTTLE, tables.ENGINE_TORQUE)
    ticks = np.arange(len(time)) % round(tables.TICK / step) == 0

    def advance(carry: tuple[jax.Array, Gearbox], inputs: Any) -> tuple[Any, Any]:
        (state, gearbox), (tick, up, down, torque, brake) = carry, inputs
        shifted = _shift(gearbox, MPH_PER_RPM * state[1], up, down)
        gearbox = Gearbox(*(jnp.where(tick, new, old) for new, old in zip(shifted, gearbox, strict=True)))
        ratio = tables.FINAL_DRIVE * jnp.array(tables.GEAR_RATIOS)[gearbox.gear - 1]
        first = _rates(state, ratio, torque, brake)
        second = _rates(state + step / 2 * first, ratio, torque, brake)
        third = _rates(state + step / 2 * second, ratio, torque, brake)
        fourth = _rates(state + step * third, ratio, torque, brake)
        rpm, wheels = state + step / 6 * (first + 2 * second + 2 * third + fourth)
        return (jnp.stack([jnp.clip(rpm, MIN_RPM, MAX_RPM), wheels]), gearbox), (state, gearbox.gear)

    start = jnp.array([START_RPM, 0.0]), Gearbox(jnp.array(1), jnp.array(0))
    states, gear = jax.lax.scan(advance, start, (ticks, up, down, torques, brake(middle)))[1]
    return {"speed": MPH_PER_RPM * states[:, 1], "rpm": states[:, 0], "gear": gear}


def _rates(state: jax.Array, ratio: jax.Array, torque: jax.Array, brake: jax.Array) -> jax.Array:
    """Of the engine's rpm and the wheels'. `torque` is the engine's curve at the present throttle."""
    rpm, wheels = jnp.clip(state[0], MIN_RPM, MAX_RPM), state[1]
    speed_ratios, k_factors, torque_ratios = np.array(tables.CONVERTER).T
    slip, speed = ratio * wheels / rpm, MPH_PER_RPM * wheels
    impeller = (rpm / _look_up(slip, speed_ratios, k_factors)) ** 2
    engine = _look_up(rpm, tables.ENGINE_RPM, torque) - impeller
    load = jnp.sign(speed) * (FRICTION + DRAG * speed**2 + brake)
    vehicle = ratio * _look_up(slip, speed_ratios, torque_ratios) * impeller - load
    return jnp.stack([engine / tables.ENGINE_INERTIA, vehicle / tables.VEHICLE_INERTIA])


def _shift(gearbox: Gearbox, speed: jax.Array, up: jax.Array, down: jax.Array) -> Gearbox:
    """One tick of the shift logic, given the speeds that divide each gear from the next on the way up and down."""
    gear, waited = gearbox
    lower = np.arange(1, len(tables.GEAR_RATIOS))
    wish = ((gear == lower) & (speed > up)).sum() - ((gear == lower + 1) & (speed < down)).sum()
    waited = jnp.where((waited == 0) | (jnp.sign(waited) == wish), waited + wish, 0)
    due = abs(waited) > tables.WAIT
    return Gearbox(gear + due * wish, jnp.where(due, 0, waited))


def _look_up(x: jax.Array, knots: Any, values: Any) -> jax.Array:
    """Linear between the knots and beyond them. `values` has an entry or a row for each knot."""
    knots, values = jnp.asarray(knots, dtype=float), jnp.asarray(values, dtype=float)
    i = (x >= knots[1:-1]).sum()
    return values[i] + (x - knots[i]) / (knots[i + 1] - knots[i]) * (values[i + 1] - values[i])
