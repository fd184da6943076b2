"""`system=lqr` and `system=sqp` on the target: a single-track car follows a timed path across an open floor."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.interpolate import CubicSpline

from falsify.cases.avoidance.system import Avoidance
from falsify.cases.racing.world import roll
from falsify.cases.tracking.bicycle import Bicycle
from falsify.cases.tracking.settings import LqrConfig
from falsify.cases.tracking.setup import Tracking
from falsify.cases.tracking.system import GUST, PathTracking
from falsify.closed_loop.world import FAR, Scenario
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.core.controller import Observation, pytree, static
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.settings import Settings
from falsify.ev.static import Obstacles
from falsify.export.scenario import Layout, Trajectory, rows, timed
from falsify.export.stage import Alternatives, Stage, changed, circles, driven, dumped, moved_obstacles
from falsify.geometry.collision import swept_distance
from falsify.geometry.path import judge_deviation
from falsify.vehicles.single_track import VEHICLES, Vehicle

SETTLE = 1.0
"""The least time to reach the path's first speed, and the time then spent at it [s]."""
PLAN_FOLLOWER = LqrConfig(
    name="lqr",
    lateral_weight=10,
    heading_weight=3,
    steer_weight=1,
    lag_weight=100,
    speed_weight=10,
    accel_weight=1,
)
PLAN_STEP = 0.05


def bicycle_of(car: Vehicle) -> Bicycle:
    return Bicycle(car.front + car.rear, car.max_steer, car.max_accel)


def natural_scale(source: PathTracking | Avoidance, vehicle: str) -> float:
    """Bends are measured in turning radii. The unicycle's is the one that it has at the reference's speed."""
    if isinstance(source, PathTracking):
        radius = source.car.wheelbase / math.tan(source.car.max_steer)
    else:
        world: Any = source.world
        radius = np.linalg.norm(source.reference[1] - source.reference[0]) / (world.dt * world.limit)
    car = bicycle_of(VEHICLES[vehicle])
    scale = float(car.wheelbase / math.tan(car.max_steer) / radius)
    return 1.0 if abs(scale - 1) < 0.03 else scale


def with_collision(deviation: Any, clearance: Any, threshold: float) -> jax.Array:
    """As in `system=sqp`, touching an obstacle fails whatever the deviation."""
    return deviation + jnp.where(clearance < 0, threshold - clearance, 0)


@pytree
class FloorWorld:
    """A scenario has the path `ev`, a `start`, the `reference` that is scored, and `obstacles` (k, 2)."""

    car: Vehicle
    dt: float
    radius: float
    threshold: float
    steps: int = static()
    substeps: int = static()
    lead_in: int = static()
    stride: int = static()
    """Steps between the points of the reference."""

    def begin(self, scenario: Scenario) -> jax.Array:
        return scenario["start"]

    def observe(self, state: jax.Array, scenario: Scenario, step: jax.Array) -> Observation:
        return dict(zip(("x", "y", "heading", "speed"), state[:4], strict=True)) | {"path": scenario["ev"]}

    def advance(self, state: jax.Array, action: jax.Array, gust: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The friction, the steering's zero and the motor's strength are off. The motor absorbs any push."""
        steer, accel = action[0] + GUST * self.car.max_steer * gust[1], action[1] * (1 + GUST * gust[2])
        state = roll(self.car, state, jnp.stack([steer, accel]), gust.at[1:].set(0), self.dt, self.substeps)[
            0
        ]
        return state, state

    def ends(self, before: jax.Array, record: jax.Array, scenario: Scenario, step: jax.Array) -> jax.Array:
        """A path is followed to its end."""
        return jnp.array(False)

    def measure(self, records: jax.Array, actions: jax.Array, scenario: Scenario) -> dict[str, Any]:
        poses = jnp.concatenate([scenario["start"][None], records])[:, :3]
        outputs = judge_deviation(poses[self.lead_in :: self.stride], scenario["reference"])
        centres = jnp.broadcast_to(scenario["obstacles"], (len(poses), *scenario["obstacles"].shape))
        clearance = swept_distance(poses, centres, self.car.length, self.car.width).min() - self.radius
        cost = with_collision(outputs["cost"], clearance, self.threshold)
        signals = dict(zip(("x", "y", "heading"), poses.T, strict=True))
        return outputs | {"cost": cost, "collided": clearance < 0, "states": records, "signals": signals}


class FloorStage(Stage):
    world: FloorWorld
    radius = 0.0

    def __init__(
        self, settings: Settings, vehicle: Any, dt: float, steps: int, speed: float, stride: int = 1
    ) -> None:
        car = VEHICLES[vehicle]
        self.settings, self.vehicle, self.threshold = settings, vehicle, settings.system.threshold
        self.margin = 0.25 * self.threshold
        if speed > car.cruise:
            raise InputError(
                f"At a scale of {self.scale:.3g} the path goes at {speed:.1f} m/s, too fast for target={vehicle}. "
                f"Use scale={0.95 * self.scale * car.cruise / speed:.2g} or less."
            )
        ramp = np.linspace(0, 1, math.ceil(max(speed / (0.3 * car.max_accel), SETTLE) / dt) + 1)
        pace = np.append(ramp, np.ones(math.ceil(SETTLE / dt)))
        self._strides_to_go = np.cumsum(((pace[1:] + pace[:-1]) / 2)[::-1])[::-1]
        lead_in, substeps = len(self._strides_to_go), math.ceil(dt / 0.01 - 1e-9)
        world = FloorWorld(car, dt, self.radius, self.threshold, lead_in + steps, substeps, lead_in, stride)
        controller = settings.controller.build(Tracking(dt, bicycle_of(car)))
        super().__init__(settings, world, controller, 16)

    def carry(self, ev: Array) -> Array:
        return self.scale * ev

    def example(self) -> dict[str, Array]:
        return self.context(self.space.high[None], Variation())

    def _from_rest(self, paths: Array, reference: Array, obstacles: Array) -> dict[str, Array]:
        """A straight run-up leads into each path at the reference's first heading and speed."""
        first = (reference[:, 1] - reference[:, 0]) / self.world.stride
        lead_in = paths[:, :1] - self._strides_to_go[:, None] * first[:, None]
        start = np.pad(
            np.column_stack([lead_in[:, 0], np.arctan2(first[:, 1], first[:, 0])]), ((0, 0), (0, 4))
        )
        path = np.concatenate([lead_in, paths], axis=1)
        return {"ev": path, "start": start, "reference": reference, "obstacles": obstacles}

    def footprint(self, ev: Array) -> Array:
        """A car that fails strays far from the path, so it is simulated."""
        context, outputs = self._outputs(ev[None], ev[None], np.zeros(1), ("states",))
        return self.swept(np.vstack([context["ev"][0], np.nan_to_num(outputs["states"][0, :, :2])]))

    def swept(self, points: Array) -> Array:
        around = self.world.car.length * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
        return (points[:, None] + around).reshape(-1, 2)

    def play(self, anchor: Array, ev: Array, noise_seed: Array) -> tuple[Layout, Trajectory]:
        context, outputs = self._outputs(anchor, ev, noise_seed, ("states",))
        world, start = self.world, context["start"][0]
        layout = Layout(
            kind="plan" if self.radius else "path",
            vehicle=self.vehicle,
            scale=self.scale,
            start=rows(start[:3]),
            obstacles=rows(circles(ev[0], self.radius)) if self.radius else [],
            dt=world.dt,
            duration=round(world.steps * world.dt, 9),
            run_up=round(world.lead_in * world.dt, 9),
            threshold=self.threshold,
            path=timed(context["ev"][0], world.dt),
            reference=timed(context["reference"][0], world.stride * world.dt, world.lead_in * world.dt),
            settings=dumped(self.settings),
        )
        return layout, driven(start, outputs["states"][0], world.dt)


class PathStage(FloorStage):
    """The run's controller follows the path."""

    def __init__(self, source: PathTracking, settings: Settings, vehicle: str, scale: float) -> None:
        system = bicycle_of(VEHICLES[vehicle])._asdict() | {"threshold": scale**2 * source.threshold}
        paths: Any = source.space
        settings = changed(settings, system=system, ev={"speed": scale * paths.speed})
        self._ideal = PathTracking(settings)
        self.scale, self.space = scale, self._ideal.space
        super().__init__(settings, vehicle, paths.dt, paths.points - 1, scale * paths.speed)

    def context(self, ev: Array, variation: Variation) -> dict[str, Array]:
        return self._from_rest(ev, ev, np.full((len(ev), 1, 2), FAR))

    def careful(self, ev: Array, noise_seed: Array) -> Results | None:
        """The best inputs for a kinematic bicycle with the target's limits."""
        return self._ideal.careful(ev, noise_seed)

    def alternatives(self, ev: Array, trouble: Array) -> Alternatives:
        steps = np.diff(ev @ [1, 1j])
        lengths, bearings = np.abs(steps), np.unwrap(np.angle(steps))
        for share in np.arange(9, -1, -1) / 10:
            gentler = [column[0] + share * (column - column[0]) for column in (lengths, bearings)]
            points = np.cumsum(np.append(ev[0] @ [1, 1j], gentler[0] * np.exp(1j * gentler[1])))
            change = f"The path's turns and changes of speed are {1 - share:.0%} gentler."
            yield np.column_stack([points.real, points.imag])[None], [change]


class PlanStage(FloorStage):
    """The run's controller plans for its unicycle, and an LQR drives the car along that plan.

    The planner keeps a point out of discs. The obstacles to place are smaller by the car's width: half of it
    for the body, and half for the error of following.
    """

    space: Obstacles
    outputs = ("cost", "guide", "collided")

    def __init__(self, source: Avoidance, settings: Settings, vehicle: str, scale: float) -> None:
        config, self._source, self.scale = settings.system, source, scale
        self.stochastic, self.radius = source.stochastic, scale * source.radius - VEHICLES[vehicle].width
        if self.radius < 0.05:
            raise InputError(
                f"At a scale of {scale:.3g} the plans pass {scale * source.radius:.2f} m from the obstacles' "
                "centres, which leaves no room for the car. Use a larger floor or scale."
            )
        self.space = Obstacles(
            scale * source.space.low, scale * source.space.high, source.region, self.radius
        )
        stride = math.ceil(config.dt / PLAN_STEP - 1e-9)
        settings = changed(settings, system={"threshold": scale**2 * source.threshold})
        speed = scale * np.pi * config.radius / (config.steps * config.dt)
        settings = settings.model_copy(update={"controller": PLAN_FOLLOWER})
        super().__init__(settings, vehicle, config.dt / stride, config.steps * stride, speed, stride)

    def context(self, ev: Array, variation: Variation) -> dict[str, Array]:
        source = self._source
        task = source.context(ev / self.scale, variation)
        planned = source.run(source.scenarios(task, np.zeros(len(ev))), ("position", *source.outputs))
        plans, points = self.scale * np.nan_to_num(planned["position"]), len(source.reference)
        fine = np.linspace(0, points - 1, (points - 1) * self.world.stride + 1)
        context = self._from_rest(
            CubicSpline(np.arange(points), plans, axis=1)(fine),
            np.broadcast_to(self.scale * source.reference, plans.shape),
            np.where(task["present"][..., None], ev, FAR),
        )
        return context | {f"plan_{key}": planned[key] for key in ("cost", "collided", "unconverged")}

    def conclude(
        self, results: Results, context: Mapping[str, Array], outputs: Mapping[str, Array]
    ) -> Results:
        """A failure of the follower alone says nothing about the planner."""
        ours = (results.cost > self.threshold) & (context["plan_cost"] <= self._source.threshold)
        ours |= outputs["collided"] & ~context["plan_collided"]
        cost = np.where(np.isfinite(context["plan_cost"]), results.cost, np.nan)
        return replace(results, cost=cost, unconverged=context["plan_unconverged"] | ours)

    def alternatives(self, ev: Array, trouble: Array) -> Alternatives:
        ahead = ev[:, ::-1] * [-1, 1] / np.maximum(np.linalg.norm(ev, axis=1, keepdims=True), 1e-9)
        return moved_obstacles(ev, self.scale * self._source.radius, trouble, ahead)
