"""`system=lqr` on the target: a single-track car follows a timed path across an open floor."""

import math
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from falsify.cases.tracking.bicycle import Bicycle, Tracking
from falsify.cases.tracking.system import DISTURBANCE, PathTracking, TrackingWorld
from falsify.closed_loop.disturbances import displaced
from falsify.closed_loop.world import FAR, Scenario
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.core.controller import Observation, pytree, static
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.settings import Settings
from falsify.ev.composite import composed
from falsify.ev.disturbances import CHANNELS, START, fitted
from falsify.ev.inputs import Inputs
from falsify.export.disturbances import Conversion, after_run_up
from falsify.export.exporter import Control, Exporter
from falsify.export.scenario import Expected, Export, Layout, Trajectory, positions, rows, timed
from falsify.export.scoring import Score, by_clearance, obstacle_clearance, poses_of, reaches, resampled
from falsify.export.system import Alternatives, TargetSystem, changed, circles
from falsify.geometry.collision import swept_distance
from falsify.geometry.path import judge_deviation
from falsify.geometry.track import Track
from falsify.vehicles.single_track import LONGEST_SUBSTEP, VEHICLES, Vehicle, roll

SETTLE = 1.0
"""The least time to reach the path's first speed, and the time then spent at it [s]."""
LAUNCH = 0.3
"""The share of the vehicle's acceleration that the run-up asks for, at most."""


def bicycle_of(car: Vehicle) -> Bicycle:
    return Bicycle(car.wheelbase, car.max_steer, car.max_accel)


def natural_scale(turning_radius: Any, vehicle: str) -> float:
    """Bends are measured in turning radii. Within 3% it is the same car, with its parameters rounded."""
    car = VEHICLES[vehicle]
    scale = float(car.wheelbase / math.tan(car.max_steer) / turning_radius)
    return 1.0 if abs(scale - 1) < 0.03 else scale


def with_collision(deviation: Any, clearance: Any, threshold: float) -> jax.Array:
    """Touching an obstacle fails whatever the deviation."""
    return deviation + jnp.where(clearance < 0, threshold - clearance, 0)


def _run_up(car: Vehicle, speed: float, dt: float) -> Array:
    """Before each of its steps, the distance that is left, in steps at this speed."""
    ramp = np.linspace(0, 1, math.ceil(max(speed / (LAUNCH * car.max_accel), SETTLE) / dt) + 1)
    pace = np.append(ramp, np.ones(math.ceil(SETTLE / dt)))
    return np.cumsum(((pace[1:] + pace[:-1]) / 2)[::-1])[::-1]


def _observation(state: Any, speed: Any, path: Any) -> Observation:
    return {"x": state[0], "y": state[1], "heading": state[2], "speed": speed, "path": path}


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
    action_parts: ClassVar = TrackingWorld.action_parts
    measured: ClassVar = TrackingWorld.measured
    given: ClassVar = TrackingWorld.given
    unblended: ClassVar = TrackingWorld.unblended

    def begin(self, scenario: Scenario) -> jax.Array:
        return scenario["start"]

    def observe(self, state: jax.Array, scenario: Scenario, step: jax.Array) -> Observation:
        return _observation(state, state[3], scenario["ev"])

    def advance(
        self, state: jax.Array, action: jax.Array, noise: jax.Array, scenario: Scenario
    ) -> tuple[jax.Array, jax.Array]:
        """The friction, the steering's zero and the motor's strength are off. The motor absorbs any push."""
        steer = action[0] + DISTURBANCE * self.car.max_steer * noise[1]
        accel = action[1] * (1 + DISTURBANCE * noise[2])
        action, slippery = jnp.stack([steer, accel]), noise.at[1:].set(0)
        state, _ = roll(self.car, state, action, slippery, self.dt, self.substeps)
        displace = partial(displaced, conditions=scenario.get("conditions", {}))
        state = after_run_up(displace, state, scenario, self.lead_in)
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


class FloorSystem(TargetSystem):
    world: FloorWorld
    radius = 0.0
    """Of its obstacles, if it has any."""

    def __init__(
        self, settings: Settings, vehicle: Any, dt: float, steps: int, speed: float, stride: int = 1
    ) -> None:
        car = VEHICLES[vehicle]
        self.settings, self.vehicle, self.threshold = settings, vehicle, settings.system.threshold
        self.margin = 0.25 * self.threshold
        if speed > car.cruise:
            raise InputError(
                f"At a scale of {self.scale:.3g} the path goes at {speed:.1f} m/s, too fast for the target's car. "
                f"Use scale={0.95 * self.scale * car.cruise / speed:.2g} or less."
            )
        self._strides_to_go = _run_up(car, speed, dt)
        self.lead_in, substeps = len(self._strides_to_go), math.ceil(dt / LONGEST_SUBSTEP - 1e-9)
        steps += self.lead_in
        world = FloorWorld(car, dt, self.radius, self.threshold, steps, substeps, self.lead_in, stride)
        controller = settings.controller.build(Tracking(dt, bicycle_of(car)))
        super().__init__(settings, world, controller, 16)

    def example(self) -> dict[str, Array]:
        return self.context(self.scene.high[None], Variation())

    def _from_rest(self, paths: Array, reference: Array, obstacles: Array) -> dict[str, Array]:
        """A straight run-up leads into each path at the reference's first heading and speed."""
        first = (reference[:, 1] - reference[:, 0]) / self.world.stride
        lead_in = paths[:, :1] - self._strides_to_go[:, None] * first[:, None]
        poses = np.column_stack([lead_in[:, 0], np.arctan2(first[:, 1], first[:, 0])])
        start = np.pad(poses, ((0, 0), (0, 4)))
        path = np.concatenate([lead_in, paths], axis=1)
        return {"ev": path, "start": start, "reference": reference, "obstacles": obstacles}

    def footprint(self, ev: Array) -> Array:
        """A car that fails strays far from the path, so it is simulated."""
        context, driven = self._drive_once(ev[None], ev[None], np.zeros(1))
        return self.swept(np.vstack([context["ev"], np.nan_to_num(positions(driven))]))

    def swept(self, points: Array) -> Array:
        around = self.world.car.length * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
        return (points[:, None] + around).reshape(-1, 2)

    def predict(self, anchor: Array, ev: Array, noise_seed: Array) -> tuple[Layout, Trajectory]:
        (context, driven), world = self._drive_once(anchor, ev, noise_seed), self.world
        layout = self._layout(
            context.get("inputs"),
            kind="plan" if self.radius else "path",
            start=rows(context["start"][:3]),
            obstacles=circles(ev[0], self.radius) if self.radius else [],
            path=timed(context["ev"], world.dt),
            reference=timed(context["reference"], world.stride * world.dt, world.lead_in * world.dt),
        )
        return layout, driven


class PathOnTarget(FloorSystem):
    """The run's controller follows the path."""

    def __init__(self, source: PathTracking, settings: Settings, vehicle: str, scale: float | None) -> None:
        scale = scale or natural_scale(source.car.wheelbase / math.tan(source.car.max_steer), vehicle)
        system = bicycle_of(VEHICLES[vehicle])._asdict() | {"threshold": scale**2 * source.threshold}
        paths = source.scene
        settings = changed(settings, system=system, ev={"speed": scale * paths.speed})
        if source.disturbances:
            lead_in = len(_run_up(VEHICLES[vehicle], scale * paths.speed, paths.dt))
            times = paths.dt * np.arange(-lead_in, paths.points)
            self.conversion = Conversion(source, CHANNELS | START, scale, 1.0, times)
            settings = settings.model_copy(update={"disturbances": None})
        self._ideal = PathTracking(settings)
        self.scale, self.space = scale, self._ideal.space
        if self.conversion:
            forms = fitted(self.conversion.forms, CHANNELS | START, "system=lqr")
            self.space = composed(self.space, Inputs.disturbing(forms, times[-1] - times[0]))
        super().__init__(settings, vehicle, paths.dt, paths.points - 1, scale * paths.speed)

    def context(self, ev: Array, variation: Variation) -> dict[str, Array]:
        return self._from_rest(ev, ev, np.full((len(ev), 1, 2), FAR))

    def careful(self, ev: Array, noise_seed: Array) -> Results | None:
        """The best inputs for a kinematic bicycle with the target's limits."""
        return None if self.conversion else self._ideal.careful(ev, noise_seed)

    def alternatives(self, ev: Array, trouble: Array) -> Alternatives:
        steps = np.diff(ev @ [1, 1j])
        lengths, bearings = np.abs(steps), np.unwrap(np.angle(steps))
        for share in np.arange(9, -1, -1) / 10:
            gentler = [column[0] + share * (column - column[0]) for column in (lengths, bearings)]
            points = np.cumsum(np.append(ev[0] @ [1, 1j], gentler[0] * np.exp(1j * gentler[1])))
            change = f"The path's turns and changes of speed are {1 - share:.0%} gentler."
            yield np.column_stack([points.real, points.imag])[None], [change]


class PathExporter(Exporter):
    system: Any = PathOnTarget

    def control(self, export: Export, settings: Settings, dt: float | None) -> Control:
        scenario, car = export.scenario, export.scenario.car
        path = np.reshape(scenario.path, (-1, 3))[:, 1:]
        return Control(
            settings.controller.build(Tracking(scenario.dt, bicycle_of(car))),
            lambda now, last: _observation(now.state, now.speed, path),
            (-car.max_accel, car.max_accel),
            scenario.duration,
            scenario.dt,
            FloorWorld,
            CHANNELS | START,
        )

    def score(self, layout: Layout, track: Track | None, driven: Trajectory, tolerance: float = 0.0) -> Score:
        """By the deviation from as much of the reference as the drive lasts for, and by contact."""
        times, poses = resampled(driven, layout.duration)
        gaps = {"collision": obstacle_clearance(layout, times, poses)}
        complete = reaches(layout, driven, layout.duration)
        contact = by_clearance(gaps, times, 0.0, tolerance, complete)
        reference = np.reshape(layout.reference, (-1, 3))
        reference = reference[complete | (reference[:, 0] <= driven["time"][-1] + LONGEST_SUBSTEP)]
        reference = reference if len(reference) else np.array([[0, *poses[0, :2]]])
        deviation = judge_deviation(jnp.asarray(poses_of(driven, reference[:, 0])), reference[:, 1:])
        cost = float(with_collision(deviation["cost"], -contact.cost, layout.threshold))
        judged = contact._replace(cost=cost, until=float(times[-1]))
        if contact.outcome == "failed":
            return judged
        judged = judged._replace(time=round(float(reference[deviation["moment"], 0]), 6))
        return judged._replace(outcome="failed", cause="deviation") if cost > layout.threshold else judged

    def describe(self, layout: Layout, result: Score | Expected) -> str:
        if result.outcome != "passed" and result.cause != "deviation":
            return super().describe(layout, result)
        error, limit = ((total / len(layout.reference)) ** 0.5 for total in (result.cost, layout.threshold))
        verb = "Passes: it keeps to" if result.outcome == "passed" else "Fails: it strays from"
        return f"{verb} the reference, with an RMS error of {error:.2f} m against a limit of {limit:.2f} m"


EXPORTER = PathExporter()
