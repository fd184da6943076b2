"""What a policy does when nothing disturbs it, from which `falsify init` sizes disturbances and a requirement."""

from collections import deque
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from falsify.core.errors import InputError
from falsify.execution.randomness import seeded
from falsify.simulators.gymnasium.env import is_plain, layers, step_limit, step_time
from falsify.simulators.gymnasium.environment import Environment
from falsify.simulators.gymnasium.episode import Plan
from falsify.simulators.gymnasium.physics import AXES, Physics

EPISODES, MOST_STEPS = 10, 1000
"""The steps are those of an episode in an environment that sets no limit."""
MOST_LISTED = 30


class Survey(NamedTuple):
    returns: list[float]
    terminated: int
    """So many episodes were."""
    steps: int | None
    """To give as `system.steps`."""
    dt: float | None
    spread: float | None
    """The median of the observation's standard deviations, if it has any numbers that can be noisy."""
    measured: list[int] | None
    """The places of those in a vector that also holds flags."""
    reach: float | None
    """Half the range of a continuous action."""
    limits: list[str]
    """Comparisons that hold until the environment terminates, as far as they are known."""
    weight: float | None = None
    """Of a MuJoCo robot [N]."""
    axis: str | None = None
    """The first along which it can be pushed."""
    touches: bool = False
    """Whether friction matters to it."""


def survey(environment: Environment) -> Survey:
    from falsify.simulators.gymnasium.spaces import Layout  # Gymnasium is an extra.

    environment.start()
    plan = environment.plan
    with plan.open({"seed": 0}) as episode:
        episode.reset()
        env, physics = episode.env, Physics.of(episode.env)
        dt = plan.repeats * (step_time(env) or 0) or None
        steps = None if environment.steps or step_limit(env) else MOST_STEPS
    layout = Layout(getattr(env, "observation_space", None), "observation")
    seen: list[Any] = []
    plan = replace(plan, steps=steps or plan.steps)
    episodes = [seeded(seed, _play, plan, seed, layout, seen) for seed in range(EPISODES)]
    returns, terminated, touches = zip(*episodes, strict=True)
    if not np.isfinite(returns).all():
        raise InputError("The policy's return is not a number in an episode that nothing disturbed.")
    found = Survey(
        list(returns),
        sum(terminated),
        steps,
        dt,
        *_spread(layout, seen),
        _reach(env.action_space),
        _limits(env),
    )
    if not physics:
        return found
    body, model = physics.main_body, physics.model
    weight = float(model.body_subtreemass[body] * np.linalg.norm(model.opt.gravity))
    axis = next((name for i, name in enumerate(AXES) if physics.can_move(body, i)), None)
    return found._replace(weight=weight, axis=axis, touches=any(touches))


def _play(plan: Plan, seed: int, layout: Any, seen: list[Any]) -> tuple[float, bool, bool]:
    """Its return, whether it was terminated, and whether anything touched."""
    policy, touches = plan.new_policy(), False
    sample: deque[Any] = deque(maxlen=MOST_STEPS if layout.size <= MOST_STEPS else 10)

    def watched(observation: Any, /, **named: Any) -> Any:
        sample.append(layout.vector(observation))
        return policy.function(observation, **named)

    with replace(plan, new_policy=lambda: replace(policy, function=watched)).open({"seed": seed}) as episode:
        physics = Physics.of(episode.env)
        for _ in episode.steps():
            touches |= bool(physics and physics.data.ncon)
        seen += sample
        return float(episode.signals()["reward"][1:].sum()), episode.terminated, touches


def _spread(layout: Any, seen: list[Any]) -> tuple[float | None, list[int] | None]:
    values = np.array(seen)
    flags = np.isin(values, (0, 1)).all(axis=0)
    varying = layout.measured & ~flags & (np.ptp(values, axis=0) > 0)
    if not varying.any():
        return None, None
    places = np.flatnonzero(layout.measured & ~flags).tolist()
    listed = (flags & values.any(axis=0)).any() and layout.is_vector and len(places) <= MOST_LISTED
    return float(np.median(values.std(axis=0)[varying])), places if listed else None


def _limits(env: Any) -> list[str]:
    """A flag tells a search nothing until it is raised, so these are the rules of Gymnasium's own environments."""
    base, physics = layers(env)[-1], Physics.of(env)
    if type(base).__module__ == "gymnasium.envs.classic_control.cartpole" and is_plain(env):
        return [
            f"abs(obs[0]) / {base.x_threshold:g} < 1",
            f"abs(obs[2]) / {base.theta_threshold_radians:g} < 1",
        ]
    if not physics or not type(base).__module__.startswith("gymnasium.envs.mujoco."):
        return []
    torso = f"body.{physics.names('body')[physics.main_body]}"
    limits = [f"{torso}.z > {base._healthy_z_range[0]:g}"] if hasattr(base, "_healthy_z_range") else []
    if hasattr(base, "_healthy_angle_range"):
        limits.append(f"{torso}.tilt < {max(map(abs, base._healthy_angle_range)):g}")
    return limits


def _reach(space: Any) -> float | None:
    if not hasattr(space, "low") or space.dtype.kind != "f":
        return None
    reach = float(np.median(space.high.astype(float) - space.low)) / 2
    return reach if np.isfinite(reach) else 1.0
