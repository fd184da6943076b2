"""The Chasing Cars of ARCH-COMP (Hu, Lygeros and Sastry, 2000): a driven lead and four switching followers.

Every mode has the linear flow y' = sign v, v' = push - drag v, which a step solves to fifth order. A switch
is located inside its step: switching only between steps invents failures.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

START = (0.0, 10.0, 20.0, 30.0, 40.0)
KEEPING, CHASING, BRAKING = range(3)
KEEP_LOW, KEEP_HIGH, CHASE_LOW, BRAKE_HIGH = 5, 15, 10, 20
"""The gaps [m] at which each mode ends."""


class Follower(NamedTuple):
    gap: jax.Array
    speed: jax.Array
    mode: jax.Array


def positions(throttle: jax.Array, brake: jax.Array, step: float) -> jax.Array:
    """Positions [m], (steps + 1, 5), for inputs in [0, 1] that are each held for one step [s].

    The lead has y' = v and v' = -throttle - brake v. A follower at the gap d behind the car ahead is

        Keeping  y' = v,  v' = 0    until d >= 15 (to Chasing) or d <= 5 (to Braking)
        Chasing  y' = -v, v' = 1    until d <= 10 (to Keeping)
        Braking  y' = -v, v' = -v   until d >= 20 (to Chasing)
    """

    def drive(speed: jax.Array, inputs: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        move, speed = _flow(speed, -inputs[0], inputs[1], step)
        return speed, move

    def trail(moves: jax.Array, gap: jax.Array) -> tuple[jax.Array, jax.Array]:
        start = Follower(gap, jnp.zeros_like(gap), jnp.full_like(gap, KEEPING))
        moves = jax.lax.scan(lambda car, ahead: _follow(car, ahead, step), start, moves)[1]
        return moves, moves

    start = jnp.array(START, dtype=throttle.dtype)
    lead = jax.lax.scan(drive, jnp.zeros_like(start[0]), (throttle, brake))[1]
    followers = jax.lax.scan(trail, lead, jnp.diff(start))[1]
    moves = jnp.concatenate([start[None], jnp.concatenate([lead[None], followers]).T])
    return jax.lax.scan(lambda y, move: (y + move, y + move), jnp.zeros_like(start), moves)[1]


def _flow(speed: jax.Array, push: Any, drag: Any, time: Any) -> tuple[jax.Array, jax.Array]:
    """The integral of v, and v, after `time`. The series is (exp(-x) - 1 + x) / x^2."""
    x = drag * time
    series = 1 / 2 - x * (1 / 6 - x * (1 / 24 - x / 120))
    change = (push - drag * speed) * time
    return (speed + change * series) * time, speed + change * (1 - x * series)


def _coast(speed: jax.Array, mode: jax.Array, time: Any) -> tuple[jax.Array, jax.Array]:
    distance, speed = _flow(speed, 1.0 * (mode == CHASING), 1.0 * (mode == BRAKING), time)
    return jnp.where(mode == KEEPING, distance, -distance), speed


def _follow(car: Follower, ahead: jax.Array, step: float) -> tuple[Follower, jax.Array]:
    """One step, in which the car ahead moves by `ahead`: the new state, and how far this car moves."""
    change = _coast(car.speed, car.mode, step)[0] - ahead
    keeping = car.mode == KEEPING
    rising = jnp.where(keeping, change > 0, car.mode == BRAKING)
    guard = jnp.where(
        rising, jnp.where(keeping, KEEP_HIGH, BRAKE_HIGH), jnp.where(keeping, KEEP_LOW, CHASE_LOW)
    )
    switches = jnp.where(rising, car.gap + change >= guard, car.gap + change <= guard)
    share = jnp.clip((guard - car.gap) / jnp.where(switches & (change != 0), change, 1), 0, 1)
    before = jnp.where(switches, share, 1) * step
    mode = jnp.where(switches, jnp.where(rising, CHASING, jnp.where(keeping, BRAKING, KEEPING)), car.mode)
    first, speed = _coast(car.speed, car.mode, before)
    second, speed = _coast(speed, mode, step - before)
    return Follower(car.gap + first + second - ahead, speed, mode), first + second
