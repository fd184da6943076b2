"""The SQP trajectory optimiser: time per solve beside Google's trajax, and how often it converges."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from falsify.cases.avoidance.settings import SqpConfig
from falsify.cases.avoidance.sqp import Task, plan
from falsify.cases.avoidance.unicycle import rollout
from falsify.core.arrays import Array

ANGLES = np.linspace(0, np.pi, 41)
TASK = Task(
    start=np.array([3, 0, np.pi / 2]),
    reference=3 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]),
    dt=0.2,
    control_limit=2.0,
    obstacle_radius=0.5,
    initial_controls=np.tile([3 * np.pi / 8, np.pi / 8], (40, 1)),
)


def scatter(rng: np.random.Generator, count: int, on_reference: bool = False) -> Array:
    """Centres at least 1 m from the start: in the half annulus, or on points of the reference."""
    centres = []
    while len(centres) < count:
        radius, angle = (
            (3, rng.choice(ANGLES)) if on_reference else (rng.uniform(2.3, 3.7), rng.uniform(0, np.pi))
        )
        centre = radius * np.array([np.cos(angle), np.sin(angle)])
        if np.linalg.norm(centre - TASK.start[:2]) >= 1:
            centres.append(centre)
    return np.array(centres)


def timed(function: Callable, scenes: list[Array]) -> tuple[Any, float, Array]:
    """Stacked results, CPU seconds to compile, and CPU milliseconds for each scene."""
    began = time.process_time()
    compiled = jax.jit(function).lower(scenes[0]).compile()
    results, clock = [], [time.process_time()]
    for scene in scenes:
        results.append(jax.block_until_ready(compiled(scene)))
        clock.append(time.process_time())
    return jax.tree.map(lambda *leaves: np.array(leaves), *results), clock[0] - began, 1e3 * np.diff(clock)


def trajax_controls(config: SqpConfig, obstacles: jax.Array) -> jax.Array:
    from trajax.optimizers import constrained_ilqr

    reference, limit = jnp.asarray(TASK.reference), TASK.control_limit
    return constrained_ilqr(
        lambda x, u, t: jnp.sum((x[:2] - reference[t]) ** 2) + config.control_weight * u @ u,
        lambda x, u, t: x + TASK.dt * jnp.array([u[0] * jnp.cos(x[2]), u[0] * jnp.sin(x[2]), u[1]]),
        TASK.start,
        TASK.initial_controls,
        lambda x, u, t: jnp.zeros(1),
        lambda x, u, t: jnp.concatenate(
            [TASK.obstacle_radius**2 - jnp.sum((x[:2] - obstacles) ** 2, axis=1), u - limit, -u - limit]
        ),
        maxiter_al=30,
        maxiter_ilqr=500,
        grad_norm_threshold=config.tolerance,
        constraints_threshold=config.tolerance,
    )[1]


def judge(config: SqpConfig, controls: Array, scenes: list[Array]) -> tuple[Array, Array]:
    """Each plan's objective and worst violation, from its controls alone."""
    positions = np.array(jax.vmap(rollout, (None, 0, None))(TASK.start, controls, TASK.dt))[..., :2]
    objectives = ((positions - TASK.reference) ** 2).sum((1, 2))
    objectives += config.control_weight * (controls**2).sum((1, 2))
    nearest = np.linalg.norm(positions[:, :, None] - np.array(scenes)[:, None], axis=-1).min((1, 2))
    excess = np.abs(controls).max((1, 2)) - TASK.control_limit
    return objectives, np.maximum(np.maximum(TASK.obstacle_radius - nearest, excess), 0)


def speed(default: SqpConfig, with_trajax: bool) -> None:
    rng = np.random.default_rng(0)
    scenes = [scatter(rng, 2) for _ in range(100)]
    print("| Solver | Tolerance | Compile [s] | Median [ms] | Mean [ms] | Feasible | And within 1% |")
    print("|---|---|---|---|---|---|---|")
    for tolerance in (default.tolerance, 1e-4):
        config = default.model_copy(update={"tolerance": tolerance})
        runs = {"falsify": timed(lambda o, config=config: plan(config, TASK, o).controls, scenes)}
        if with_trajax:
            runs["trajax"] = timed(lambda o, config=config: trajax_controls(config, o), scenes)
        costs = {}
        for name, (controls, _, _) in runs.items():
            objectives, violations = judge(config, controls, scenes)
            costs[name] = np.where(violations <= tolerance, objectives, np.inf)
        best = np.min(list(costs.values()), axis=0)
        for name, (_, compiling, each) in runs.items():
            feasible = np.isfinite(costs[name])
            print(
                f"| {name} | {tolerance:.0e} | {compiling:.1f} | {np.median(each):.1f} | {each.mean():.1f} "
                f"| {feasible.sum()} of {len(scenes)} | {np.sum(feasible & (costs[name] <= 1.01 * best))} |"
            )


def convergence(config: SqpConfig, count: int) -> None:
    print("| Obstacles | Not converged | Worst violation if converged | Mean iterations | Mean [ms] |")
    print("|---|---|---|---|---|")
    for obstacles in (1, 2, 5, 10):
        rng = np.random.default_rng(100 + obstacles)
        scenes = [scatter(rng, obstacles, on_reference=index % 4 == 0) for index in range(count)]
        plans, _, each = timed(lambda o: plan(config, TASK, o), scenes)
        violation = judge(config, plans.controls, scenes)[1][plans.converged].max()
        print(
            f"| {obstacles} | {np.sum(~plans.converged)} of {count} | {violation:.0e} "
            f"| {plans.iterations.mean():.1f} | {each.mean():.1f} |"
        )


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trajax", type=Path, help="a checkout of github.com/google/trajax")
    parser.add_argument("--scenes", type=int, default=2000, help="scenes for each number of obstacles")
    arguments = parser.parse_args(argv)
    if arguments.trajax:
        sys.path.insert(0, str(arguments.trajax))
    config = SqpConfig()
    with jax.enable_x64(True):
        speed(config, arguments.trajax is not None)
        print()
        convergence(config, arguments.scenes)
