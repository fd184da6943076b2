"""A bicycle follows a timed reference path: case 1 of Parashar et al. (2024)."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from falsify.cases.tracking import bicycle
from falsify.cases.tracking.bicycle import Bicycle, Tracking
from falsify.closed_loop.disturbances import displaced
from falsify.closed_loop.planar import PlanarLoop
from falsify.closed_loop.system import rms_rate
from falsify.closed_loop.world import Scenario, from_start
from falsify.core.arrays import Array
from falsify.core.controller import Observation, pytree, static
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.settings import Settings
from falsify.ev.composite import composed
from falsify.ev.disturbances import fitted
from falsify.ev.inputs import Inputs
from falsify.ev.sequence import Paths
from falsify.execution.compiled import Compiled
from falsify.geometry.path import DEVIATION_SIGNALS, demands, deviation_signals, judge_deviation
from falsify.report.illustration import Illustration, Subject

DISTURBANCE = 0.05
"""Disturbances at strength 1: this share of each control's limit is added to it."""
USUAL_SPEED = 5.0
"""At which paths start, unless `ev.speed` says otherwise [m/s]."""
MOST_DIFFERENTIATED = 2000
"""A path's points. The built-in controllers remember them all, and a gradient keeps that memory for each step."""
WITNESS_ITERATIONS, WITNESS_SHARE = 1000, 0.999
"""Of the witness's optimiser. Its controls stay just inside their limits, where saturation leaves a gradient."""


@pytree
class OpenLoop:
    """The same bicycle without its limits, from the origin along +x: its paths can ask for too much."""

    car: Bicycle
    dt: float
    speed: float

    def __call__(self, signals: jax.Array, anchor: jax.Array) -> jax.Array:
        def advance(state: jax.Array, signal: jax.Array) -> tuple[jax.Array, jax.Array]:
            steer = jnp.clip(signal[0] * self.car.max_steer, -1.3, 1.3)
            accel = jnp.maximum(signal[1] * self.car.max_accel, (0.1 * self.speed - state[3]) / self.dt)
            state = bicycle.step(self.car.wheelbase, state, jnp.stack([steer, accel]), self.dt)
            return state, state[:2]

        points = jax.lax.scan(advance, jnp.array([0, 0, 0, self.speed]), signals)[1]
        return jnp.concatenate([jnp.zeros((1, 2)), points])


@pytree
class TrackingWorld:
    """The vehicle starts on the path, at its heading and speed."""

    car: Bicycle
    dt: float
    steps: int = static()
    action_parts: ClassVar = ("steer", "accel")
    measured: ClassVar = ("x", "y", "heading", "speed")
    given: ClassVar = ("path",)
    unblended: ClassVar = ()

    def begin(self, scenario: Scenario) -> jax.Array:
        return displaced(demands(scenario["ev"][:3], self.dt)[0, :4], scenario.get("conditions", {}))

    def observe(self, state: jax.Array, scenario: Scenario, step: jax.Array) -> Observation:
        return dict(zip(self.measured, state, strict=True)) | {"path": scenario["ev"]}

    def advance(
        self, state: jax.Array, action: jax.Array, noise: jax.Array, scenario: Scenario
    ) -> tuple[jax.Array, jax.Array]:
        error = DISTURBANCE * noise[:2] * jnp.stack([self.car.max_steer, self.car.max_accel])
        state = bicycle.step(self.car.wheelbase, state, bicycle.saturate(self.car, action) + error, self.dt)
        return state, state

    def ends(self, before: jax.Array, record: jax.Array, scenario: Scenario, step: jax.Array) -> jax.Array:
        return jnp.array(False)

    def measure(self, records: jax.Array, actions: jax.Array, scenario: Scenario) -> dict[str, Any]:
        states = jnp.concatenate([self.begin(scenario)[None], records])
        outputs = judge_deviation(states, scenario["ev"])
        steer, accel = from_start(jax.vmap(lambda action: bicycle.saturate(self.car, action))(actions)).T
        signals = {"speed": states[:, 3], "steer": steer, "accel": accel}
        return outputs | {"signals": deviation_signals(states, scenario["ev"]) | signals}


def _best_effort(world: TrackingWorld, scenario: Scenario) -> dict[str, jax.Array]:
    """The least cost that Adam finds over all controls within the limits, knowing the whole path."""
    import optax

    limit = jnp.stack([world.car.max_steer, world.car.max_accel])

    def cost(shares: jax.Array) -> jax.Array:
        records = jax.lax.scan(
            lambda s, u: world.advance(s, u, jnp.zeros(4), scenario), world.begin(scenario), shares * limit
        )
        return world.measure(records[1], shares * limit, scenario)["cost"]

    def improve(carry: tuple[jax.Array, optax.OptState], _: None) -> tuple[tuple, jax.Array]:
        value, slope = jax.value_and_grad(cost)(carry[0])
        update, state = optimiser.update(slope / (value + 1e-6), carry[1])
        return (jnp.clip(carry[0] + update, -WITNESS_SHARE, WITNESS_SHARE), state), value

    wanted = demands(scenario["ev"], world.dt)[:-1]
    guess = jnp.column_stack([jnp.arctan(world.car.wheelbase * wanted[:, 4]), wanted[:, 5]]) / limit
    guess = jnp.clip(guess, -WITNESS_SHARE, WITNESS_SHARE)
    optimiser = optax.adam(optax.cosine_decay_schedule(0.05, WITNESS_ITERATIONS))
    return {"cost": jax.lax.scan(improve, (guess, optimiser.init(guess)), length=WITNESS_ITERATIONS)[1].min()}


class PathTracking(PlanarLoop):
    seconds = 5e-5
    signals = (*DEVIATION_SIGNALS, "speed", "steer", "accel")
    allowances = MappingProxyType({"tracking_error": "+5%", "steering_rate": "+25%", "jerk": "+25%"})
    measured = ("action",)

    def __init__(self, settings: Settings) -> None:
        config, ev = settings.system, settings.ev
        if ev.radius is not None:
            raise InputError("ev.radius is an opponent's size, and system=lqr has none. Leave it out.")
        car, speed = Bicycle(config.wheelbase, config.max_steer, config.max_accel), ev.speed or USUAL_SPEED
        # Distances between paths are measured against the square that a path could reach at its first speed.
        reach = np.full((ev.points, 2), speed * config.dt * (ev.points - 1))
        paths = Paths(-reach, reach, OpenLoop(car, config.dt, speed), config.dt, anchored=False, speed=speed)
        forms = fitted(settings.disturbances or {}, config.disturbable, "system=lqr")
        self.space = composed(paths, Inputs.disturbing(forms, config.dt * (ev.points - 1)))
        self.threshold, self.car = config.threshold, car
        controller = settings.controller.build(Tracking(config.dt, car))
        self._remembers_path = settings.controller.name in ("lqr", "pure_pursuit")
        world = TrackingWorld(car, config.dt, ev.points - 1)
        super().__init__(settings, world, controller, 16, gpu_chunk=2048)

    def prepare(self, gradient: bool) -> None:
        if gradient and self._remembers_path and (points := self.world.steps + 1) > MOST_DIFFERENTIATED:
            raise InputError(
                f"ev.points={points} needs too much memory for gradients; the limit is {MOST_DIFFERENTIATED}. "
                "Use sampler=auto."
            )
        super().prepare(gradient)

    def example(self) -> dict[str, Array]:
        return {"ev": self.scene.low[None]}

    def performance(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        limit = np.array([self.car.max_steer, self.car.max_accel])
        steer, accel = np.moveaxis(np.clip(outputs["action"], -limit, limit), -1, 0)
        return {
            "tracking_error": np.sqrt(outputs["cost"] / (self.world.steps + 1)),
            "steering_rate": rms_rate(steer, self.world.dt),
            "jerk": rms_rate(accel, self.world.dt),
        }

    @cached_property
    def _optimiser(self) -> Compiled:
        return Compiled(_best_effort, self.world, chunk=1)

    def careful(self, ev: Array, noise_seed: Array) -> Results | None:
        if self.disturbances:  # It knows nothing of them.
            return None
        return Results(self._optimiser({"ev": ev}, ["cost"])["cost"].astype(float))

    def illustrate(self, subject: Subject) -> Illustration:
        from falsify.cases.tracking import pictures  # Matplotlib is slow to import.

        return pictures.illustrate(subject)
