"""A unicycle follows a semicircle among obstacles: case 2 of Parashar et al. (2024)."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from falsify.cases.avoidance.settings import GRAZE
from falsify.cases.avoidance.unicycle import Planning, rollout
from falsify.closed_loop.planar import PlanarLoop
from falsify.closed_loop.runners import Rows
from falsify.closed_loop.world import FAR, Scenario, deepest, from_start
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.core.controller import Observation, pytree
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.settings import Settings
from falsify.ev.static import Obstacles
from falsify.geometry.path import DEVIATION_SIGNALS, deviation_signals, judge_deviation
from falsify.report.illustration import Illustration, Subject

USUAL_RADIUS = 0.5
"""Of the obstacles, unless `ev.radius` says otherwise [m]."""
CAUSES = {"tracking": "deviation", "no_collision": "collision"}
"""The default requirements, and what a failure of each is called."""


@dataclass(frozen=True)
class HalfRing:
    """The track, less what lies within `keep_off` of the start at (radius, 0)."""

    radius: float
    width: float
    keep_off: float

    @property
    def high(self) -> Array:
        return np.full(2, self.radius + self.width / 2)

    @property
    def low(self) -> Array:
        return self.high * [-1, 0]

    def contains(self, points: Array) -> Array:
        x, y = points[..., 0], points[..., 1]
        on_track = (np.abs(np.hypot(x, y) - self.radius) <= self.width / 2) & (y >= 0)
        return on_track & (np.hypot(x - self.radius, y) >= self.keep_off)


class RingObstacles(Obstacles):
    def relocated(self, rng: np.random.Generator, ev: Array) -> Array:
        """Turned together about the ring's centre, as far as keeps them all on its upper half."""
        points = ev @ [1, 1j]
        angles = np.angle(points)
        turn = -angles.min(axis=1) + rng.random(len(ev)) * (np.pi - np.ptp(angles, axis=1))
        points = points * np.exp(1j * turn)[:, None]
        return np.stack([points.real, points.imag], axis=-1)


@pytree
class PlanningWorld:
    dt: float
    limit: float
    reference: Array
    radius: float
    threshold: float

    @property
    def steps(self) -> int:
        return len(self.reference) - 1

    def begin(self, scenario: Scenario) -> jax.Array:
        return jnp.append(self.reference[0], jnp.pi / 2)

    def observe(self, state: jax.Array, scenario: Scenario, step: jax.Array) -> Observation:
        return dict(zip(("x", "y", "heading"), state, strict=True)) | {"obstacles": _centres(scenario)}

    def advance(
        self, state: jax.Array, action: jax.Array, noise: jax.Array, scenario: Scenario
    ) -> tuple[jax.Array, jax.Array]:
        # Not `clip`, which halves the gradient of a control that sits on its limit.
        action = jnp.where(jnp.abs(action) > self.limit, jnp.sign(action) * self.limit, action)
        state = rollout(state, action[None], jnp.asarray(self.dt))[1]
        return state, state

    def ends(self, before: jax.Array, record: jax.Array, scenario: Scenario, step: jax.Array) -> jax.Array:
        return self._clearance(record[None, :2], scenario)[0] < -GRAZE

    def measure(self, records: jax.Array, actions: jax.Array, scenario: Scenario) -> dict[str, Any]:
        """Driving through an obstacle keeps to the reference, so the guide adds the threshold for that."""
        states = jnp.concatenate([self.begin(scenario)[None], records])
        outputs = judge_deviation(states, self.reference)
        clearance = self._clearance(outputs["position"], scenario)
        collided, (speed, turn_rate) = clearance < -GRAZE, from_start(actions.clip(-self.limit, self.limit)).T
        cost = outputs["cost"] + jnp.where(collided.any(), self.threshold - clearance.min(), 0)
        outputs["signals"] = deviation_signals(states, self.reference) | {
            "clearance": deepest(clearance + GRAZE) - GRAZE,
            "speed": speed,
            "turn_rate": turn_rate,
        }
        return outputs | {"cost": cost, "guide": cost, "ended": collided, "collided": collided.any()}

    def _clearance(self, positions: jax.Array, scenario: Scenario) -> jax.Array:
        squares = jnp.sum((positions[:, None] - _centres(scenario)) ** 2, axis=-1)
        return jnp.sqrt(squares + 1e-18).min(axis=1) - self.radius


def _centres(scenario: Scenario) -> jax.Array:
    return scenario["ev"] + jnp.where(scenario["present"], 0, FAR)[:, None]


class Avoidance(PlanarLoop):
    seconds = 3e-3
    signals = (*DEVIATION_SIGNALS, "clearance", "speed", "turn_rate")
    pass_fail_only = ("no_collision",)
    outputs = ("cost", "guide", "collided", "unconverged")
    # A plan is followed blindly and grazes the obstacles, so any disturbance would be a collision.
    noisy = False
    space: Obstacles

    def __init__(self, settings: Settings) -> None:
        config, self.radius = settings.system, settings.ev.radius or USUAL_RADIUS
        self._prior = settings.prior.name
        self.region = HalfRing(config.radius, config.width, 2 * self.radius)
        if not settings.ev.count:
            raise InputError("system=sqp has nothing to search with ev.count=0. Give it an obstacle.")
        if max(config.width / 2, self.radius) >= config.radius:
            raise InputError("system.radius must exceed ev.radius and half of system.width.")
        if (speed := np.pi * config.radius / (config.steps * config.dt)) > config.control_limit:
            raise InputError(
                f"The reference goes at {speed:.2f} m/s, above system.control_limit, so every scenario would "
                "fail. Raise the limit, system.steps or system.dt."
            )
        self.space = RingObstacles.inside(self.region, settings.ev.count, self.radius)
        self.threshold = config.threshold
        angles = np.linspace(0, np.pi, config.steps + 1)
        self.reference = config.radius * np.column_stack([np.cos(angles), np.sin(angles)])
        outer, inner = (self.reference * (1 + side * config.width / config.radius) for side in (0.5, -0.5))
        self.edges = np.concatenate([outer, inner[::-1]])[None]
        setup = Planning(config.dt, config.control_limit, self.reference, self.radius)
        world = PlanningWorld(*setup, config.threshold)
        super().__init__(settings, world, settings.controller.build(setup), 1, float64=True)

    def example(self) -> dict[str, Array]:
        return self.context(self.space.low[None], Variation())

    def context(self, ev: Array, variation: Variation) -> dict[str, Array]:
        present = np.ones(ev.shape[:2], bool) if variation.present is None else variation.present
        return {"ev": ev, "present": present}

    def conclude(self, results: Results, context: Rows, outputs: Rows) -> Results:
        # The first step runs straight ahead, so an obstacle over the start itself leaves no plan at all.
        on_start = np.linalg.norm(context["ev"] - self.reference[0], axis=-1) < self.radius
        cause = np.where(results.cost > self.threshold, self.worst_broken(outputs, CAUSES), "")
        return replace(
            results,
            unavoidable=(on_start & context["present"]).any(axis=1),
            unconverged=outputs["unconverged"],
            details={**results.details, "cause": cause},
        )

    def scene_out_of_range(self, ev: Array) -> Array:
        return self.space.out_of_range(ev, self._prior)

    def illustrate(self, subject: Subject) -> Illustration:
        from falsify.cases.avoidance import pictures  # Matplotlib is slow to import.

        return pictures.illustrate(subject)
