"""One control step of a car, for either model and for either kind of command."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from falsify.core.controller import pytree, static
from falsify.vehicles import gym
from falsify.vehicles.single_track import Vehicle, perturbed, roll, runge_kutta


@pytree
class Chassis:
    """An action is a steering angle [rad] and an acceleration [m/s^2], or with `by_speed` a speed [m/s].

    Besides the state (7,) of `single_track`, the gym's model has a memory: its speed and slip angle, which the
    velocity does not tell apart in a spin, and the steering commands that wait.
    """

    of_the_gym: bool = static()
    by_speed: bool = static()
    substeps: int = static()

    def begin(self, state: Array) -> Any:
        if not self.of_the_gym:
            return None
        forward = jnp.maximum(state[3], 1e-9)
        speed, slip = jnp.hypot(forward, state[4]), jnp.arctan2(state[4], forward)
        return jnp.stack([jnp.where(state[3] > 0, speed, 0), slip, *[state[6]] * gym.STEER_BUFFER])

    def roll(
        self, car: Vehicle, state: Array, memory: Any, action: Array, noise: Array, dt: float
    ) -> tuple[tuple[Array, Any], Array]:
        """The state and the memory after `dt`, and the pose after each substep."""
        if not (self.of_the_gym or self.by_speed):
            after, poses = roll(car, state, action, noise, dt, self.substeps)
            return (after, None), poses

        def substep(before: tuple[Array, Any], _: None) -> tuple[tuple[Array, Any], Array]:
            state, memory = before
            speed = memory[0] if self.of_the_gym else state[3]
            accel = gym.speed_control(car, speed, action[1]) if self.by_speed else action[1]
            after: tuple[Array, Any]
            if self.of_the_gym:
                # As in our own model, a command to brake does not make the car reverse.
                accel = accel if self.by_speed else jnp.maximum(accel, -10 * speed)
                after = _gym_step(car, state, memory, action[0], accel, noise, dt / self.substeps)
            else:
                after = roll(car, state, action.at[1].set(accel), noise, dt / self.substeps, 1)[0], None
            return after, after[0][:3]

        return jax.lax.scan(substep, (state, memory), length=self.substeps)


def _gym_step(
    car: Vehicle, state: Array, memory: Array, steer: Array, accel: Array, noise: Array, dt: float
) -> tuple[Array, Array]:
    slippery, push = perturbed(car, noise)
    push = push.at[4].divide(jnp.maximum(jnp.abs(memory[0]), gym.KINEMATIC))  # It turns the velocity.
    rate = gym.servo(car, state[6], memory[2])
    own = runge_kutta(
        lambda x: gym.derivative(slippery, x, rate, accel) + push, state.at[3:5].set(memory[:2]), dt
    )
    own = gym.bounded(own)
    velocity = own[3] * jnp.stack([jnp.cos(own[4]), jnp.sin(own[4])])
    return own.at[3:5].set(velocity), jnp.concatenate([own[3:5], memory[3:], steer[None]])
