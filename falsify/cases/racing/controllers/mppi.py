"""Model predictive path integral control (Williams et al., 2017) on the single-track car."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from falsify.cases.racing.controllers.settings import MppiConfig
from falsify.cases.racing.world import Racing
from falsify.core.controller import Observation, pytree, static
from falsify.geometry.track import at_index
from falsify.vehicles.single_track import GRAVITY, State, Vehicle, predict
from falsify.vehicles.trig import sincos

POOL = 8192
"""Noise sequences drawn in advance. Each step takes a random run of them for each control, with a random
sign: drawing afresh would take several times as long as the rollouts themselves."""
NOISE_MEMORY = 0.15
"""The correlation time of the noise [s]. White noise averages out before it moves the car sideways."""


def careful(dt: float) -> MppiConfig:
    """The driver that shows a scenario to be avoidable: it looks 1.5 s ahead, and minds little but crashing."""
    noise = {"temperature": 1.0, "steer_noise": 0.8, "accel_noise": 0.2}
    weights = {"track_weight": 0.2, "speed_weight": 50.0, "slip_weight": 30.0, "crash_weight": 100.0}
    return MppiConfig(name="mppi", samples=1024, horizon=round(1.5 / dt), margin=0.25, **noise, **weights)


class Lane(NamedTuple):
    """The course near one point: the circle that touches its line there, and what is wanted around it."""

    x: Array
    y: Array
    normal_x: Array
    normal_y: Array
    spacing: Array
    curvature: Array
    left: Array
    right: Array
    speed: Array
    steer_noise: Array


class Memory(NamedTuple):
    plan: Array  # (horizon, 2)
    places: Array  # (horizon,): the course's index at which the plan was after each step


@pytree
class Mppi:
    car: Vehicle
    dt: float
    lanes: Array
    pool: Array
    accel_noise: float
    temperature: float
    track_weight: float
    speed_weight: float
    slip_weight: float
    crash_weight: float
    margin: float
    keep_out: float
    """From an obstacle's centre to the car's axis, where the crash cost begins [m]."""
    samples: int = static()
    taped: ClassVar[bool] = True

    def reset(self, observation: Observation) -> Memory:
        horizon, place = len(self.pool), observation["track_index"]
        stride = self.dt * observation["vx"] / Lane(*at_index(self.lanes, place)).spacing
        plan = jnp.zeros((horizon, 2)).at[:, 0].set(observation["steer"])
        return Memory(plan, place + stride * jnp.arange(1, horizon + 1))

    def step(self, memory: Memory, observation: Observation) -> tuple[Array, Memory]:
        # As in contouring control, each step of the horizon sees the track as it is where the last plan was.
        lane = Lane(*at_index(self.lanes, memory.places).T)
        noise = self._noise(observation["key"])
        steer = memory.plan[:, :1] + lane.steer_noise[:, None] * noise[0]
        steer = jnp.clip(steer, -self.car.max_steer, self.car.max_steer)
        accel = jnp.clip(
            memory.plan[:, 1:] + self.accel_noise * noise[1], -self.car.max_accel, self.car.max_accel
        )
        ahead = self.dt * jnp.arange(1, len(self.pool) + 1)
        obstacles = observation["obstacles"] + ahead[:, None, None] * observation["obstacle_velocities"]

        def advance(
            carry: tuple[State, Array], inputs: tuple[Array, Array, Lane, Array]
        ) -> tuple[tuple, tuple]:
            state = predict(self.car, carry[0], inputs[0], inputs[1], self.dt)
            return (state, carry[1] + self._cost(state, *inputs[2:])), (state.x[0], state.y[0])

        start = State(*(jnp.full(self.samples, observation[name]) for name in State._fields))
        (_, costs), (x, y) = jax.lax.scan(
            jax.checkpoint(advance, prevent_cse=False),
            (start, jnp.zeros(self.samples)),
            (steer, accel, lane, obstacles),
        )
        weights = jax.nn.softmax(-costs / self.temperature)
        plan = jnp.stack([jnp.sum(steer * weights, axis=1), jnp.sum(accel * weights, axis=1)], axis=1)

        beyond = (x - lane.x) * lane.normal_y - (y - lane.y) * lane.normal_x
        places = memory.places + beyond / jnp.maximum(lane.spacing, lane.spacing.mean())
        places = jnp.append(places[1:], 2 * places[-1] - places[-2])
        return plan[0], Memory(jnp.concatenate([plan[1:], plan[-1:]]), places)

    def _noise(self, key: Array) -> list[Array]:
        """For each control (horizon, samples). Sample 0 has none: it is the last plan itself."""
        spare = self.pool.shape[1] - self.samples
        runs = [
            jax.lax.dynamic_slice_in_dim(self.pool, (bits >> 1) % spare, self.samples, axis=1) for bits in key
        ]
        signs = 1.0 - 2.0 * (key & 1)
        return [run * sign * (jnp.arange(self.samples) > 0) for run, sign in zip(runs, signs, strict=True)]

    def _cost(self, state: State, lane: Lane, obstacles: Array) -> Array:
        x, y = state.x - lane.x, state.y - lane.y
        # n - curvature n^2 / 2, where n is the offset from the circle. `lane.left` and `right` are alike.
        offset = x * lane.normal_x + y * lane.normal_y - lane.curvature / 2 * (x * x + y * y)
        crash = jnp.maximum(jnp.maximum(offset - lane.left, lane.right - offset), 0) ** 2
        sin, cos = sincos(state.heading)

        def intrusion(centre: Array) -> Array:
            x, y = centre[0] - state.x, centre[1] - state.y
            past_end = jnp.maximum(jnp.abs(cos * x + sin * y) - self.car.length / 2, 0)
            depth = self.keep_out**2 - past_end**2 - (cos * y - sin * x) ** 2
            return (jnp.maximum(depth, 0) * (0.5 / self.keep_out)) ** 2

        if len(obstacles) <= 4:  # Written out, they fuse with the rest of the step.
            crash = sum(map(intrusion, obstacles), crash)
        else:
            crash = jax.lax.scan(lambda total, centre: (total + intrusion(centre), None), crash, obstacles)[0]
        return (
            self.track_weight * offset**2
            + self.speed_weight * (state.vx - lane.speed) ** 2
            + self.slip_weight * state.vy**2
            + self.crash_weight / self.margin**2 * crash
        )


def build(config: MppiConfig, setup: Racing) -> Mppi:
    """Weights are per half of the track's width and per top speed, so that they suit any size of car."""
    car, course = setup.vehicle, setup.course
    margin, top_speed = config.margin * car.width, course.speed.max()
    room = np.maximum(course.room - car.width / 2 - margin, 0) * [1, -1]
    bend = course.curvature[:, None] * room
    room *= 0.9 / np.maximum(bend, 0.9)  # Offsets past the circle's centre would count as small ones.
    limits = room - course.curvature[:, None] * room**2 / 2
    saturating_steer = (car.front + car.rear) * car.friction * GRAVITY / course.speed**2
    steer_noise = config.steer_noise * np.minimum(saturating_steer, car.max_steer)
    lanes = [course.line, course.normal, course.spacing, course.curvature, limits, course.speed, steer_noise]

    pool = np.random.default_rng(0).standard_normal((config.horizon, POOL + config.samples))
    kept = np.exp(-setup.dt / NOISE_MEMORY)
    for step in range(1, config.horizon):
        pool[step] = kept * pool[step - 1] + np.sqrt(1 - kept**2) * pool[step]
    return Mppi(
        car=car,
        dt=setup.dt,
        lanes=jnp.asarray(np.column_stack(lanes)),
        pool=jnp.asarray(pool),
        accel_noise=config.accel_noise * car.max_accel,
        temperature=config.temperature,
        track_weight=config.track_weight / (course.track.width / 2) ** 2,
        speed_weight=config.speed_weight / top_speed**2,
        slip_weight=config.slip_weight / top_speed**2,
        crash_weight=config.crash_weight,
        margin=margin,
        keep_out=setup.obstacle_radius + car.width / 2 + margin,
        samples=config.samples,
    )
