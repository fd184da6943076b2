"""A trajectory optimiser: a unicycle follows a reference and stays out of circular obstacles."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from falsify.cases.avoidance.detour import chase, lattice_path
from falsify.cases.avoidance.settings import SqpConfig
from falsify.cases.avoidance.unicycle import Planning, position_hessian, position_jacobian, rollout
from falsify.core.controller import Observation, pytree, static
from falsify.solvers import sqp


class Task(NamedTuple):
    """Minimise sum_t |p_t - reference_t|^2 + weight sum_t |u_t|^2 with |u_t| <= limit, |p_t - c| >= radius."""

    dt: jax.Array
    limit: jax.Array
    reference: jax.Array  # (T + 1, 2)
    radius: jax.Array
    weight: jax.Array
    start: jax.Array  # (3,)
    obstacles: jax.Array  # the centres c, (k, 2)


def _from_arc(task: Task) -> tuple[jax.Array, jax.Array]:
    """Along the reference. A low penalty lets the path slide sideways off the obstacles that it crosses.

    Penalties are in radii, since the objective pulls in proportion to how far an obstacle pushes.
    """
    first, second = jnp.diff(task.reference[:3], axis=0)
    turn = jnp.arctan2(first[0] * second[1] - first[1] * second[0], first @ second)
    control = jnp.stack([jnp.linalg.norm(first) / jnp.sinc(turn / (2 * jnp.pi)), turn]) / task.dt
    return jnp.tile(jnp.clip(control, -task.limit, task.limit), len(task.reference) - 1), task.radius


def _from_detour(task: Task) -> tuple[jax.Array, jax.Array]:
    """For a path that got wedged between obstacles. A high penalty keeps it from falling back in."""
    path = lattice_path(task.start, task.reference, task.obstacles, task.radius, task.dt * task.limit)
    return chase(task.start, path, task.dt, task.limit).ravel(), 100 * task.radius


def _from_standstill(task: Task) -> tuple[jax.Array, jax.Array]:
    """Standing still is feasible even where there is no way round."""
    return jnp.zeros(task.reference[1:].size), 400 * task.radius


def _program(task: Task) -> sqp.Program:
    steps, obstacles, radius = len(task.reference) - 1, task.obstacles, task.radius

    def evaluate(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        positions = rollout(task.start, x.reshape(-1, 2), task.dt)[:, :2]
        objective = jnp.sum((positions - task.reference) ** 2) + task.weight * x @ x
        squares = (positions[:, :1] - obstacles[:, 0]) ** 2 + (positions[:, 1:] - obstacles[:, 1]) ** 2
        # Near the rim this is the depth in metres; unlike the depth, it is smooth at the centre.
        return objective, ((radius**2 - squares) / (2 * radius)).ravel()

    def differentiate(x: jax.Array, multipliers: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The chain rule through the positions, written out: a solve takes half as long as with autodiff."""
        states = rollout(task.start, x.reshape(-1, 2), task.dt)
        jacobian = position_jacobian(states, task.dt)
        flat = jacobian.reshape(-1, len(x))
        multipliers = multipliers.reshape(steps + 1, len(obstacles))
        errors = 2 * (states[:, :2] - task.reference)
        normals = (obstacles - states[:, None, :2]) / radius
        rows = normals[..., :1] * jacobian[:, None, 0] + normals[..., 1:] * jacobian[:, None, 1]
        forces = errors + jnp.sum(multipliers[..., None] * normals, axis=1)
        curvatures = jnp.repeat(2 - multipliers.sum(axis=1) / radius, 2)
        hessian = (flat.T * curvatures) @ flat + position_hessian(states, task.dt, forces)
        return (
            errors.ravel() @ flat + 2 * task.weight * x,
            rows.reshape(-1, len(x)),
            hessian + 2 * task.weight * jnp.eye(len(x)),
        )

    # Steps are measured in speeds and headings, in which the dynamics' curvature is block diagonal.
    # A radian counts as much as the reference's speed, but no less than 1 m/s.
    pace = jnp.linalg.norm(jnp.diff(task.reference, axis=0), axis=1).mean()
    headings = jnp.maximum(pace, task.dt) * jnp.tri(steps)
    speed, turn = jnp.diag(jnp.array([1.0, 0.0])), jnp.diag(jnp.array([0.0, 1.0]))
    metric = jnp.kron(jnp.eye(steps), speed) + jnp.kron(headings.T @ headings, turn)
    limit = jnp.full(2 * steps, task.limit)
    return sqp.Program(evaluate, differentiate, -limit, limit, metric)


@pytree
class Sqp:
    """Plans the whole run at the start, and follows the plan."""

    setup: Planning
    control_weight: float
    tolerance: float = static()
    max_iterations: int = static()

    def plan(self, start: jax.Array, obstacles: jax.Array) -> sqp.Solution:
        """A local minimum, which is differentiable in the obstacles. It needs `jax.enable_x64`."""
        parts = *self.setup, self.control_weight, start, obstacles
        task = Task(*(jnp.asarray(part, float) for part in parts))
        starts = _from_arc, _from_detour, _from_standstill
        return sqp.minimise(_program, task, starts, self.tolerance, self.max_iterations)

    def reset(self, observation: Observation) -> sqp.Solution:
        start = jnp.stack([observation[name] for name in ("x", "y", "heading")])
        return self.plan(start, observation["obstacles"])

    def step(self, memory: sqp.Solution, observation: Observation) -> tuple[jax.Array, sqp.Solution]:
        return memory.x.reshape(-1, 2)[observation["step"]], memory

    def unconverged(self, memory: sqp.Solution) -> jax.Array:
        """The plan is then only the last iterate: it may cross obstacles, and is no verdict."""
        return ~memory.converged


def build(config: SqpConfig, setup: Planning) -> Sqp:
    return Sqp(setup, config.control_weight, config.tolerance, config.max_iterations)
