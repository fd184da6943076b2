"""A single-track car on a track with circular obstacles, and the geometry that judges it."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from falsify.core.controller import Observation, pytree, static
from falsify.dynamics.single_track import GRAVITY, State, Vehicle, derivative
from falsify.geometry.collision import edge_clearance, outline, swept_distance
from falsify.geometry.lidar import scan
from falsify.geometry.track import project
from falsify.systems.closed_loop import FAR, Scenario

CAUSES = ("", "collision", "off_track", "stall")
GUST = 0.02
"""Disturbances at strength 1: this share of the friction limit as a push, and twice it of the friction."""


def roll(
    car: Vehicle, state: Array, action: Array, gust: Array, dt: float, substeps: int
) -> tuple[Array, Array]:
    """The state after `dt`, and the pose after each substep of classical Runge-Kutta."""
    friction: Any = car.friction * (1 + 2 * GUST * gust[0])
    slippery, h = car._replace(friction=friction), dt / substeps
    push = GUST * car.friction * GRAVITY * gust[1:] / jnp.stack([1, 1, car.length / 2])
    push = jnp.pad(push, (3, 1))

    def stage(carry: tuple[Array, Array, Array], weights: Array) -> tuple[tuple, None]:
        before, slope, total = carry
        slope = jnp.stack(derivative(slippery, State(*(before + h * weights[0] * slope)), *action)) + push
        return (before, slope, total + h * weights[1] * slope), None

    def substep(before: Array, _: None) -> tuple[Array, Array]:
        tableau = jnp.array([[0, 1 / 6], [0.5, 1 / 3], [0.5, 1 / 3], [1, 1 / 6]])
        unroll = jax.default_backend() != "cpu"  # On a GPU each turn of a loop launches kernels.
        carry = (before, jnp.zeros(7), jnp.zeros(7))
        after = before + jax.lax.scan(stage, carry, tableau, unroll=unroll)[0][2]
        return after, after[:3]

    return jax.lax.scan(substep, state, length=substeps)


@pytree
class RacingWorld:
    """A scenario has `ev`, `present` (k,), `start` (7,) and `start_index` on the track."""

    car: Vehicle
    dt: float
    radius: float
    track: Array  # (n, 4): x, y, left and right width
    edges: Array
    scan_angles: Array
    scan_range: float
    crawl: float
    """A car that ends slower than this has stalled."""
    steps: int = static()
    substeps: int = static()
    near: int = static()
    """How many of the track's points to each side can be the nearest to any part of the car."""
    scan_near: int = static()
    moving: bool = static()
    """Whether the EV is one opponent's path over the whole scenario, not the centres of obstacles."""
    pull_all: bool = static()

    def begin(self, scenario: Scenario) -> tuple[Array, Array]:
        return scenario["start"], self._locate(scenario["start"], scenario["start_index"])

    def observe(self, state: tuple[Array, Array], scenario: Scenario, step: Array) -> Observation:
        now, then = self._obstacles(scenario, step + jnp.arange(2.0))
        observation = dict(zip(State._fields, state[0], strict=True))
        observation |= {
            "track_index": state[1],
            "obstacles": now,
            "obstacle_velocities": (then - now) / self.dt,
        }
        if len(self.scan_angles):
            walls = self.edges[:, self._around(state[1], self.scan_near)]
            ranges = scan(state[0][:3], self.scan_angles, walls, now, self.radius, self.scan_range)
            observation |= {"scan": ranges, "scan_angles": self.scan_angles}
        return observation

    def advance(self, state: tuple[Array, Array], action: Array, gust: Array) -> tuple[tuple, tuple]:
        """In steps of 0.01 s at most: the controller's own model is much coarser."""
        after, poses = roll(self.car, state[0], action, gust, self.dt, self.substeps)
        index = self._locate(after, state[1])
        rows = self.track[self._around(state[1], self.near)]
        edge = edge_clearance(outline(poses, self.car.length, self.car.width).reshape(-1, 2), rows).min()
        return (after, index), (after, index, poses, edge)

    def judge(self, records: tuple[Array, ...], scenario: Scenario) -> dict[str, Array]:
        """The cost is minus the least clearance to an obstacle or an edge, and at most the car's length."""
        states, indices, poses, edge = records
        poses = jnp.concatenate([scenario["start"][None, :3], poses.reshape(-1, 3)])
        centres = self._obstacles(scenario, jnp.arange(len(poses)) / self.substeps)
        gaps = swept_distance(poses, centres, self.car.length, self.car.width) - self.radius
        gaps = gaps.reshape(self.steps, self.substeps, -1).min(axis=1)
        edge = jnp.maximum(edge, -self.car.length)
        clearance = jnp.minimum(gaps.min(axis=1), edge)

        soft = 0.05 * self.car.width
        nearest = gaps.min(axis=0)
        if self.pull_all:  # Eq. 13's intent: the obstacle that is farthest from the car's path leads.
            guide = -jnp.minimum(
                soft * jax.nn.logsumexp(nearest / soft), jnp.where(edge.min() < 0, 0, jnp.inf)
            )
        else:
            terms = -jnp.append(nearest, edge.min()) / soft
            # Terms below float32's rounding get no gradient at all, so that the steps up to them can be skipped.
            guide = soft * jax.nn.logsumexp(jnp.where(terms < terms.max() - 16, -jnp.inf, terms))

        crashed = clearance.min() < 0
        moment = jnp.where(crashed, jnp.argmax(clearance < 0), jnp.argmin(clearance))
        cause = jnp.where(gaps[moment].min() < edge[moment], 1, 2)
        return {
            "cost": -clearance.min(),
            "guide": guide,
            "cause": cause,
            "stalled": states[-1, 3] < self.crawl,
            "moment": moment + 1,
            "position": poses[:: self.substeps, :2],
            "heading": poses[:: self.substeps, 2],
            "states": states,
            "indices": indices,
            "edge": edge,
        }

    def _obstacles(self, scenario: Scenario, steps: Array) -> Array:
        """Their centres (m, k, 2) at fractional steps (m,)."""
        ev = scenario["ev"]
        if self.moving:
            place = steps * ((len(ev) - 1) / self.steps)
            row = jnp.minimum(place.astype(int), len(ev) - 2)
            ev = (ev[row] + (place - row)[:, None] * (ev[row + 1] - ev[row]))[:, None]
        centres = ev + jnp.where(scenario["present"], 0, FAR)[:, None]
        return jnp.broadcast_to(centres, (len(steps), *centres.shape[-2:]))

    def _around(self, index: Array, count: int) -> Array:
        return (jnp.floor(index).astype(int) + jnp.arange(-count, count + 2)) % len(self.track)

    def _locate(self, state: Array, last: Array) -> Array:
        """The car's fractional index on the track, near the last one. It counts on past the lap's end."""
        points = self.track[self._around(last, self.near), :2]
        share, offset = project(state[:2], points[:-1], jnp.diff(points, axis=0))
        best = jnp.argmin(jnp.abs(offset))
        return jnp.floor(last) - self.near + best + share[best]
