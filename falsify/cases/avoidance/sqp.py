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
    start: jax.Array  # (3,): x [m], y [m], heading [rad]
    reference: jax.Array  # (T + 1, 2) [m]
    dt: jax.Array  # [s]
    control_limit: jax.Array  # on |v| [m/s] and |omega| [rad/s]: one for both, or (2,)
    obstacle_radius: jax.Array  # [m]: one for all, or (obstacles,)
    initial_controls: jax.Array  # the first guess: (T, 2), or (2,) for every step


class Plan(NamedTuple):
    """Unless `converged`, this is only the last iterate: it may cross obstacles and is no verdict."""

    controls: jax.Array  # (T, 2)
    states: jax.Array  # (T + 1, 3)
    objective: jax.Array
    converged: jax.Array
    iterations: jax.Array


_Scene = tuple[Task, jax.Array, jax.Array]
"""The task, the obstacles and the weight of the controls."""


def plan(config: SqpConfig, task: Task, obstacles: jax.Array) -> Plan:
    """Minimise sum_t |p_t - reference_t|^2 + w sum_t |u_t|^2 with |u_t| <= limit, |p_t - c| >= radius.

    `obstacles` holds the centres c, (obstacles, 2). The minimum is local, and differentiable in them and
    in the task. Trace and call this inside `with jax.enable_x64(True)`.
    """
    if jnp.result_type(float) != jnp.float64:
        raise RuntimeError("The SQP needs float64: call it inside `with jax.enable_x64(True)`.")
    task, obstacles = Task(*(jnp.asarray(field, float) for field in task)), jnp.asarray(obstacles, float)
    task = task._replace(
        control_limit=jnp.broadcast_to(task.control_limit, 2),
        obstacle_radius=jnp.broadcast_to(task.obstacle_radius, len(obstacles)),
        initial_controls=jnp.broadcast_to(task.initial_controls, (len(task.reference) - 1, 2)),
    )
    scene = task, obstacles, jnp.asarray(config.control_weight, float)
    starts = _from_guess, _from_detour, _from_standstill
    x, converged, iterations = sqp.minimise(_program, scene, starts, config.tolerance, config.max_iterations)
    controls = x.reshape(-1, 2)
    objective, _ = _program(scene).evaluate(x)
    return Plan(controls, rollout(task.start, controls, task.dt), objective, converged, iterations)


def _from_guess(scene: _Scene) -> tuple[jax.Array, jax.Array]:
    """A low penalty lets the path slide sideways off the obstacles that it crosses."""
    task = scene[0]
    return task.initial_controls.ravel(), _force(task)


def _from_detour(scene: _Scene) -> tuple[jax.Array, jax.Array]:
    """For a path that got wedged between obstacles. A high penalty keeps it from falling back in."""
    task, obstacles, _ = scene
    reach = task.dt * task.control_limit[0]
    path = lattice_path(task.start, task.reference, obstacles, task.obstacle_radius, reach)
    return chase(task.start, path, task.dt, task.control_limit).ravel(), 100 * _force(task)


def _from_standstill(scene: _Scene) -> tuple[jax.Array, jax.Array]:
    """Standing still is feasible even where there is no way round."""
    task = scene[0]
    return jnp.zeros(task.initial_controls.size), 400 * _force(task)


def _force(task: Task) -> jax.Array:
    """The scale of a multiplier: the objective pulls in proportion to how far an obstacle pushes."""
    return jnp.max(task.obstacle_radius, initial=1e-3)


def _program(scene: _Scene) -> sqp.Program:
    task, obstacles, control_weight = scene
    steps, radius = len(task.initial_controls), task.obstacle_radius

    def evaluate(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        positions = rollout(task.start, x.reshape(-1, 2), task.dt)[:, :2]
        objective = jnp.sum((positions - task.reference) ** 2) + control_weight * x @ x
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
        normals = (obstacles - states[:, None, :2]) / radius[:, None]
        rows = normals[..., :1] * jacobian[:, None, 0] + normals[..., 1:] * jacobian[:, None, 1]
        forces = errors + jnp.sum(multipliers[..., None] * normals, axis=1)
        curvatures = jnp.repeat(2 - multipliers @ (1 / radius), 2)
        hessian = (flat.T * curvatures) @ flat + position_hessian(states, task.dt, forces)
        return (
            errors.ravel() @ flat + 2 * control_weight * x,
            rows.reshape(-1, len(x)),
            hessian + 2 * control_weight * jnp.eye(len(x)),
        )

    # Steps are measured in speeds and headings, in which the dynamics' curvature is block diagonal.
    # A radian counts as much as the reference's speed, but no less than 1 m/s.
    pace = jnp.linalg.norm(jnp.diff(task.reference, axis=0), axis=1).mean()
    headings = jnp.maximum(pace, task.dt) * jnp.tri(steps)
    speed, turn = jnp.diag(jnp.array([1.0, 0.0])), jnp.diag(jnp.array([0.0, 1.0]))
    metric = jnp.kron(jnp.eye(steps), speed) + jnp.kron(headings.T @ headings, turn)
    limit = jnp.tile(task.control_limit, steps)
    return sqp.Program(evaluate, differentiate, -limit, limit, metric)


@pytree
class Sqp:
    """Plans the whole run at the start, and follows the plan."""

    setup: Planning
    control_weight: float
    config: SqpConfig = static()
    """For its limits. Its weight is a stand-in, so that a new one needs no compilation."""

    def reset(self, observation: Observation) -> Plan:
        dt, limit, reference, radius = (jnp.asarray(part) for part in self.setup)
        start = jnp.stack([observation[name] for name in ("x", "y", "heading")])
        # The first guess drives the reference's own arc.
        first, second = reference[1] - reference[0], reference[2] - reference[1]
        turn = jnp.arctan2(first[0] * second[1] - first[1] * second[0], first @ second)
        guess = jnp.stack([jnp.linalg.norm(first) / jnp.sinc(turn / (2 * jnp.pi)), turn]) / dt
        task = Task(start, reference, dt, limit, radius, jnp.clip(guess, -limit, limit))
        config = self.config.model_copy(update={"control_weight": self.control_weight})
        return plan(config, task, observation["obstacles"])

    def step(self, memory: Plan, observation: Observation) -> tuple[jax.Array, Plan]:
        return memory.controls[observation["step"]], memory

    def unconverged(self, memory: Plan) -> jax.Array:
        return ~memory.converged


def build(config: SqpConfig, setup: Planning) -> Sqp:
    return Sqp(setup, config.control_weight, config.model_copy(update={"control_weight": 1.0}))
