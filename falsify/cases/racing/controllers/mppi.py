"""Model predictive path integral control (Williams et al., 2017) on the single-track car.

A plan holds two targets for each step: an offset from the racing line, and a pace, a share of the planned speed.
Each rollout follows its own plan by pure pursuit. Noise alone seldom leaves a plan that passes an obstacle on the wrong
side or stops before it, so half the rollouts are fresh lane changes, as in Trevisan and Alonso-Mora (2024).
"""

from functools import reduce
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from falsify.cases.racing.controllers.bounds import at_least, at_most, within
from falsify.cases.racing.controllers.prediction import Motion, predict
from falsify.cases.racing.controllers.settings import MppiConfig
from falsify.cases.racing.world import Racing
from falsify.core import arrays
from falsify.core.controller import Observation, pytree, static
from falsify.geometry.lane import Lane
from falsify.vehicles.single_track import CRAWL, GRAVITY, Vehicle
from falsify.vehicles.trig import sincos

GROUPS = 4
"""The kinds of rollout: near the last plan, nearer still but hurrying, lane changes, and slow lane changes."""
POOL = 1024
"""Samples drawn in advance. Each step takes a random run of them for each target, with a random
sign: drawing afresh would take several times as long as the rollouts themselves."""
NOISE_MEMORY = 0.3
"""The correlation time of the noise [s]. White noise averages out before it moves the car sideways."""
LAST_STEP = 0.1
"""A rollout's steps grow from the controller's own to this [s], so that it sees further than the car needs to stop."""
LOOKAHEAD, LEAST_LOOKAHEAD = 0.4, 1.5
"""Of the pursuit, in seconds and in wheelbases."""
MOST_GRIP = 1.2
"""The pursuit asks for no sharper turn than this share of the tyres' friction allows."""
SPEED_LAG = 0.15
"""The time constant with which a target speed is reached [s]."""
APEX = 0.55
"""The racing line lies inside the course's own by this many track widths, times the share of the grip in use."""
BARRIER, BARRIER_SLOPE = 0.8, 200.0
"""Past this share of the margin the crash cost rises so steeply that stopping is cheaper than touching."""


def careful(dt: float) -> MppiConfig:
    """The driver that shows a scenario to be avoidable: it looks 2.25 s ahead, and minds little but crashing."""
    horizon = round(2.25 / np.mean([dt, LAST_STEP]))
    weights = {"track_weight": 0.2, "speed_weight": 300.0, "crash_weight": 30.0}
    return MppiConfig(name="mppi", samples=1024, horizon=horizon, temperature=1.0, margin=0.15, **weights)


@pytree
class Mppi:
    """Its memory is the plan (2, horizon)."""

    car: Vehicle
    dts: Array  # (horizon,)
    lanes: Array
    spacing: float
    """The lanes' mean [m]."""
    pool: Array  # (2, horizon, GROUPS, POOL + group_size)
    temperature: float
    track_weight: float
    speed_weight: float
    slip_weight: float
    crash_weight: float
    margin: float
    obstacle_radius: float
    group_size: int = static()
    taped: ClassVar[bool] = True

    def reset(self, observation: Observation) -> Array:
        return jnp.stack([jnp.zeros_like(self.dts), jnp.ones_like(self.dts)])

    def step(self, plan: Array, observation: Observation) -> tuple[Array, Array]:
        now, place = Motion.of(observation), observation["track_index"]
        samples = self._sample(plan, observation["key"])
        costs = self._roll_out(now, samples, observation)
        least = reduce(at_most, costs).min()
        weights = jnp.exp((jax.lax.stop_gradient(least) - costs) / self.temperature)
        plan = jnp.stack([_total(targets * weights) for targets in samples]) / _total(weights)
        action = jnp.stack(self._pursue(now, Lane.at(self.lanes, place), *plan[:, 0]))
        return action, plan + jnp.diff(plan, append=plan[:, -1:]) * self.dts[0] / self.dts

    def _sample(self, plan: Array, key: Array) -> tuple[Array, Array]:
        """Offsets and paces (horizon, GROUPS, group_size). Each group's first has no noise, so the last plan is one."""
        noise = [
            jax.lax.dynamic_slice_in_dim(pool, (bits >> 1) % POOL, self.group_size, axis=2)
            * (1.0 - 2.0 * (bits & 1))
            * np.sign(np.arange(self.group_size, dtype=np.float32))
            for pool, bits in zip(self.pool, key, strict=True)
        ]
        hurry, slow = (key >> 16) / 2**16
        near, hurrying, changing, slowing = np.eye(GROUPS, dtype=np.float32)
        offsets = plan[0, :, None] * (near + hurrying)
        paces = plan[1, :, None] * (near + (1 - hurry) * hurrying) + (
            hurry * hurrying + changing + slow * slowing
        )
        return offsets[..., None] + noise[0], at_least(paces[..., None] + noise[1], 0)

    def _roll_out(self, now: Motion, samples: tuple[Array, Array], observation: Observation) -> Array:
        """The samples' costs. A group keeps together, so all of it sees the course as it is at its first rollout."""
        obstacles = self._forecast(observation)
        radii = observation.get("obstacle_radii", jnp.full(obstacles.shape[1], self.obstacle_radius))

        def advance(carry: tuple[Motion, Lane, Array, Array], inputs: tuple) -> tuple[tuple, None]:
            (motion, lane, place, costs), (targets, centres, dt) = carry, inputs
            motion = predict(self.car, motion, *self._pursue(motion, lane, *targets), dt)
            beyond = (motion.x[:, :1] - lane.x) * lane.normal_y - (motion.y[:, :1] - lane.y) * lane.normal_x
            place += beyond / jnp.maximum(lane.spacing, self.spacing)
            lane = Lane.at(self.lanes, place)
            return (motion, lane, place, costs + self._cost(motion, lane, centres, radii)), None

        shape, place = (GROUPS, self.group_size), jnp.full((GROUPS, 1), observation["track_index"])
        start = (
            Motion(*(jnp.full(shape, value) for value in now)),
            Lane.at(self.lanes, place),
            place,
            jnp.zeros(shape),
        )
        return jax.lax.scan(
            jax.checkpoint(advance, prevent_cse=False), start, (samples, obstacles, self.dts)
        )[0][-1]

    def _forecast(self, observation: Observation) -> Array:
        """The obstacles' centres after each step (horizon, k, 2). Those that move turn as the course does here."""
        lane, (vx, vy) = Lane.at(self.lanes, observation["track_index"]), observation["obstacle_velocities"].T
        turn = (
            lane.curvature
            * (vx * lane.normal_y - vy * lane.normal_x)
            * (jnp.cumsum(self.dts) - self.dts / 2)[:, None]
        )
        sin, cos = sincos(turn)
        velocities = jnp.stack([vx * cos - vy * sin, vx * sin + vy * cos], axis=-1)
        return observation["obstacles"] + jnp.cumsum(self.dts[:, None, None] * velocities, axis=0)

    def _pursue(self, motion: Motion, lane: Lane, target: Array, pace: Array) -> tuple[Array, Array]:
        """The steering angle and the acceleration, allowing for the car's slip and understeer in a steady turn."""
        car, (offset, slope) = self.car, _locate(lane, motion)
        grip, speed_squared = car.friction * GRAVITY, motion.vx**2
        reach = at_least(LOOKAHEAD * motion.vx, LEAST_LOOKAHEAD * car.wheelbase)
        slip = lane.curvature * (car.rear - speed_squared / (grip * car.rear_stiffness))
        curvature = lane.curvature + 2 * (lane.apex + target - offset - reach * (slope + slip)) / reach**2
        sharpest = MOST_GRIP * grip / at_least(speed_squared, CRAWL**2)
        understeer = (1 / car.front_stiffness - 1 / car.rear_stiffness) / grip
        steer = within(curvature, sharpest) * (car.wheelbase + understeer * speed_squared)
        accel = (pace * lane.speed - motion.vx) / SPEED_LAG
        return within(steer, car.max_steer), within(accel, car.max_accel)

    def _cost(self, motion: Motion, lane: Lane, centres: Array, radii: Array) -> Array:
        """Only the least clearance counts, so that the middle of a narrow gap is the cheapest way through it."""
        car, (offset, slope) = self.car, _locate(lane, motion)
        to_edge = at_most(lane.left - offset, offset - lane.right) - car.length / 2 * jnp.abs(slope)

        def nearer(clearance: Array, obstacle: tuple[Array, Array]) -> tuple[Array, None]:
            centre, radius = obstacle
            x, y = centre[0] - motion.x, centre[1] - motion.y
            along = at_least(jnp.abs(motion.cos * x + motion.sin * y) - car.length / 2, 0)
            # Never quite zero, where the root has no derivative.
            across = at_least(jnp.abs(motion.cos * y - motion.sin * x) - car.width / 2, 1e-3)
            return at_most(jnp.sqrt(along**2 + across**2) - radius, clearance), None

        # Written out, a few obstacles fuse with the rest of the step.
        clearance = jax.lax.scan(nearer, to_edge, (centres, radii), unroll=len(radii) <= 4)[0]
        intrusion = at_least(1 - clearance / self.margin, 0)
        # Only speed along the course counts, or it would turn back.
        onward = motion.vx * (lane.normal_y * motion.cos - lane.normal_x * motion.sin)
        return (
            self.track_weight * (offset - lane.apex) ** 2
            + self.speed_weight * (onward - lane.speed) ** 2
            + self.slip_weight * motion.vy**2
            + self.crash_weight * (intrusion**2 + BARRIER_SLOPE * at_least(intrusion - BARRIER, 0))
        )


def _locate(lane: Lane, car: Motion) -> tuple[Array, Array]:
    """The car's offset to the left, and how much that grows for each metre along its heading.

    The offset is n - curvature n^2 / 2, where n is the distance from the circle. `left` and `right` are alike.
    """
    x, y = car.x - lane.x, car.y - lane.y
    offset = x * lane.normal_x + y * lane.normal_y - lane.curvature / 2 * (x * x + y * y)
    slope_x, slope_y = lane.normal_x - lane.curvature * x, lane.normal_y - lane.curvature * y
    return offset, slope_x * car.cos + slope_y * car.sin


def _total(values: Array) -> Array:
    """The sum over all samples (..., GROUPS, group_size).

    XLA hands a larger sum to a library, and a loop that calls one is not compiled into a single kernel.
    """
    return reduce(jnp.add, jnp.unstack(values, axis=-2)).sum(axis=-1)


def _draw_pool(config: MppiConfig, setup: Racing, dts: arrays.Array, count: int) -> arrays.Array:
    """What each group adds to its offsets and paces (2, horizon, GROUPS, count)."""
    car, course, rng = setup.vehicle, setup.course, np.random.default_rng(0)
    pool = rng.standard_normal((2, len(dts), GROUPS, count))
    for step, kept in enumerate(np.exp(-dts[1:] / NOISE_MEMORY), 1):
        pool[:, step] = kept * pool[:, step - 1] + np.sqrt(1 - kept**2) * pool[:, step]
    # The errors in the targets at which the pursuit would saturate the tyres, and the drive.
    offset, pace = car.friction * GRAVITY * LOOKAHEAD**2 / 2, car.max_accel * SPEED_LAG / course.speed.max()
    pool[0] *= config.steer_noise * offset * np.array([[1], [0.3], [0], [0]])
    pool[1] *= config.accel_noise * pace * np.array([[1], [1], [0], [0]])
    before, after = course.track.width * rng.uniform(-0.5, 0.5, (2, 2, count))
    changed = np.arange(len(dts))[:, None, None] > rng.uniform(0, len(dts), (2, count))
    pool[0, :, 2:] = np.where(changed, after, before)
    return pool


def build(config: MppiConfig, setup: Racing) -> Mppi:
    """Weights are per half of the track's width and per top speed, so that they suit any size of car."""
    car, course = setup.vehicle, setup.course
    room = np.maximum(course.room - car.width / 2, 0) * [1, -1]
    bend = course.curvature[:, None] * room
    room *= 0.9 / np.maximum(bend, 0.9)  # Offsets past the circle's centre would count as small ones.
    limits = room - course.curvature[:, None] * room**2 / 2
    apex = APEX * course.track.width * course.curvature * course.speed**2 / (car.friction * GRAVITY)
    apex = np.clip(apex, limits[:, 1] / 2, limits[:, 0] / 2)
    lanes = [course.line, course.normal, course.spacing, course.curvature, limits, course.speed, apex]
    dts, group_size = np.linspace(setup.dt, LAST_STEP, config.horizon), int(np.ceil(config.samples / GROUPS))
    return Mppi(
        car=car,
        dts=jnp.asarray(dts),
        lanes=jnp.asarray(np.column_stack(lanes)),
        spacing=course.spacing.mean(),
        pool=jnp.asarray(_draw_pool(config, setup, dts, POOL + group_size)),
        temperature=config.temperature,
        track_weight=config.track_weight / (course.track.width / 2) ** 2,
        speed_weight=config.speed_weight / course.speed.max() ** 2,
        slip_weight=config.slip_weight / course.speed.max() ** 2,
        crash_weight=config.crash_weight,
        margin=config.margin * car.width,
        obstacle_radius=setup.obstacle_radius,
        group_size=group_size,
    )
