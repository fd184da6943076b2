"""A car races on a track with obstacles or an opponent: case 3 of Parashar et al. (2024)."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType

import jax.numpy as jnp
import numpy as np

from falsify.cases.racing import circuit, mppi
from falsify.cases.racing.lap import Lap, drive_lap
from falsify.cases.racing.opponent import HEAD_START, opponent_paths
from falsify.cases.racing.settings import RaceConfig
from falsify.cases.racing.setup import Racing
from falsify.cases.racing.windows import RUN_OUT, RUN_UP, Gaps, Stretch, WindowObstacles, first_and_spread
from falsify.cases.racing.world import SIGNALS, RacingWorld
from falsify.closed_loop.runners import Rows
from falsify.closed_loop.settings import LidarConfig
from falsify.closed_loop.system import ClosedLoop, rms_rate
from falsify.closed_loop.world import Loop, Monitor, drive
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome, Results
from falsify.core.nested import KeyPath
from falsify.core.settings import Settings
from falsify.execution.compiled import Compiled
from falsify.geometry.course import Course
from falsify.geometry.track import Track
from falsify.vehicles.single_track import GRAVITY, VEHICLES

CAUSES = {"no_collision": "collision", "on_track": "off_track", "progress": "stall"}
"""The default requirements, and what a failure of each is called."""
OVERTIME = (2, 5)
"""A car that is still on its way gets so many windows. The last is enough for one that just keeps `progress`."""
PASSABLE = 1.5
"""The narrowest gap that a racer must take rather than stop, in car widths. The witness seldom gets through less."""
GPU_ROLLOUT_STEPS = 4096 * 256 * 20
"""Scenarios times samples times horizon that fill a large GPU."""


class Race(ClosedLoop):
    seconds = 1e-3
    outputs: tuple[str, ...] = ("cost", "guide", "stalled")
    signals, unscored = SIGNALS, ("progress",)
    allowances = MappingProxyType({"speed": "-3%", "steering_rate": "+25%", "stalls": "+0.02"})
    measured = ("indices", "states")
    world: RacingWorld

    def __init__(self, settings: Settings, track: Track | None = None) -> None:
        """A `track` that is already evenly spaced takes the place of the config's."""
        config, ev = settings.system, settings.ev
        self.settings, self.threshold = settings, config.threshold
        self.stochastic = settings.controller.name == "mppi"
        self.circuit = circuit.Circuit(track, config.vehicle) if track else circuit.choose(config)
        track, self.vehicle = self.circuit.track, self.circuit.vehicle
        self.car = car = VEHICLES[self.vehicle]
        if (narrowest := (track.left + track.right).min()) < PASSABLE * car.width:
            raise InputError(
                f"The track narrows to {narrowest:.2f} m, too little for system.vehicle={self.vehicle}, which is "
                f"{car.width} m wide. Choose a smaller vehicle, or check that the track is in metres."
            )
        speed = config.speed or car.cruise * min(1.0, np.sqrt(track.width / (6.5 * car.width)))
        grip = car.friction * GRAVITY
        self.course = course = Course.plan(track, speed, 0.55 * grip, 0.4 * min(grip, car.max_accel))
        stretch, self.duration = _stretch(course, config.section), config.steps * config.dt
        self._stretch = stretch
        if min(self.duration - RUN_OUT, course.lap_time - 0.5) < RUN_UP + 0.1:
            raise InputError(
                f"A scenario needs {RUN_UP + RUN_OUT + 0.1:.1f} s, and a lap {RUN_UP + 0.6:.1f} s, but they last "
                f"{self.duration:.1f} and {course.lap_time:.1f} s. Raise system.steps or lower system.speed."
            )

        self.moving = ev.name == "sequence"
        if self.moving:
            self.radius = ev.radius or 0.6 * car.length
            self.space = opponent_paths(stretch, ev.points, self.duration, ev.speed or speed / 2, self.radius)
        else:
            self.radius = ev.radius or 0.2 * track.width
            reach = min(self.duration - RUN_OUT, course.lap_time - 0.5) - RUN_UP
            low, high = np.tile(stretch.low, (ev.count, 1)), np.tile(stretch.high, (ev.count, 1))
            self.space = WindowObstacles(low, high, stretch, self.radius, reach)
        if self.radius >= track.width:
            raise InputError(
                f"ev.radius={self.radius} blocks the track, {track.width:.1f} m wide, wherever it lies."
            )
        self.setup = Racing(config.dt, car, course, self.radius)
        controller = settings.controller.build(self.setup)
        work = getattr(settings.controller, "samples", 0) * getattr(settings.controller, "horizon", 0)
        gpu_chunk = int(np.clip(GPU_ROLLOUT_STEPS // work, 1, 4096)) if work else 256
        super().__init__(settings, self._world(config, speed), controller, 1, gpu_chunk=gpu_chunk)

    def _world(self, config: RaceConfig, speed: float) -> RacingWorld:
        track, lidar = self.course.track, self.settings.controller
        spacing = track.length / len(track.points)
        has_scan = isinstance(lidar, LidarConfig)
        scan_range = (has_scan and lidar.range) or 5 * track.width
        return RacingWorld(
            car=self.car,
            dt=config.dt,
            radius=self.radius,
            track=jnp.asarray(np.column_stack([track.points, track.left, track.right])),
            edges=jnp.asarray(track.edges),
            planned_speed=jnp.asarray(self.course.speed),
            spacing=spacing,
            scan_angles=jnp.asarray(
                np.linspace(-lidar.field_of_view / 2, lidar.field_of_view / 2, lidar.beams)
                if has_scan
                else np.zeros(0)
            ),
            scan_range=scan_range,
            crawl=0.1 * self.course.speed.min(),
            steps=config.steps,
            substeps=int(np.ceil(config.dt / 0.01 - 1e-9)),
            near=int(np.ceil((track.width + self.car.length / 2 + 2 * speed * config.dt) / spacing)),
            scan_near=min(int((scan_range + 2 * track.width) / spacing), len(track.points) // 2),
            moving=self.moving,
            pull_all=config.guide == "all",
        )

    def example(self) -> dict[str, Array]:
        return self._empty_track(np.zeros(7), 0.0)

    def _empty_track(self, start: Array, index: float) -> dict[str, Array]:
        present = np.zeros((1, 1 if self.moving else len(self.space.low)), dtype=bool)
        return {
            "ev": self.space.high[None],
            "present": present,
            "start": start[None],
            "start_index": np.array([index]),
        }

    @cached_property
    def lap(self) -> Lap:
        def run(start: Array, index: float) -> dict[str, Array]:
            scenario = self.scenarios(self._empty_track(start, index), np.array([abs(int(index))]))
            return {name: rows[0] for name, rows in self.run(scenario, ("states", "indices", "edge")).items()}

        return drive_lap(self.course, self.car, run)

    @cached_property
    def _gaps(self) -> Gaps:
        return Gaps(self.course, self.radius)

    def prepare(self, gradient: bool) -> None:
        super().prepare(gradient)
        _ = self.lap

    def tune(self, tuning: Mapping[KeyPath, float]) -> None:
        super().tune(tuning)
        vars(self).pop("lap", None)  # Scenarios start from the tuned controller's lap, as in a new run.

    def context(self, ev: Array, variation: Variation) -> dict[str, Array]:
        centres = ev[:, :1] if self.moving else ev
        times, touching = self._places(centres)
        # Obstacles that cannot touch the track have no say in where the window opens, unless none can.
        leading = np.take_along_axis(times, touching.argmax(axis=1)[:, None], axis=1)
        first = first_and_spread(np.where(touching, times, leading), self.course.lap_time)[0]
        index = self.course.index_at(first - (HEAD_START if self.moving else RUN_UP)).astype(int) % len(
            self.course.line
        )
        present = np.ones(centres.shape[:2], dtype=bool) if variation.present is None else variation.present
        return {
            "ev": ev,
            "present": present,
            "start": self.lap.starts[index],
            "start_index": index.astype(float),
        }

    def _places(self, centres: Array) -> tuple[Array, Array]:
        """The obstacles' times along the lap, and which of them reach onto the track."""
        place = self.course.track.locate(centres)
        nearest = place.clearance == place.clearance.max(axis=1, keepdims=True)
        return self.course.time_at(place.position), (place.clearance > -self.radius) | nearest

    def drive(
        self, scenarios: Rows, keys: Collection[str], gradient: bool = False, steps: int | None = None
    ) -> dict[str, Array]:
        """A car that has neither failed nor got past its obstacles has not been tested yet, so it drives on."""
        keys = {*keys, "indices", "ended", "stalled"}
        outputs = super().drive(scenarios, keys, gradient)
        drives_on = "progress" in self.requirements and not self.moving
        # Under prior=npo every obstacle is meant to be met, also in a replay at a lower system.speed.
        meets_all = drives_on and self.settings.prior.name == "npo"
        goal = self._goal(scenarios, np.inf if meets_all else self.duration - RUN_OUT + 0.1)
        short = ~(outputs["indices"][:, -1] > goal) & ~outputs["ended"]
        late = (outputs["judged_cost"] <= self.threshold) & (short | outputs["stalled"])
        if not drives_on:
            # Only the user's controller may ignore system.speed, by which the window is sized.
            return outputs | {"too_slow": late & short & ~outputs["stalled"] & self.runs_user_code}
        # A second more at least, which shows whether a car that stood at the window's end sets off again.
        least = np.full(len(goal), self.world.steps + round(1 / self.world.dt))
        scenarios = {**scenarios, "goal": goal, "least_steps": least}
        for windows in OVERTIME:
            if late.any():
                again = {name: rows[late] for name, rows in scenarios.items()}
                _replace_rows(outputs, late, super().drive(again, keys, steps=windows * self.world.steps))
                late &= (outputs["judged_cost"] <= self.threshold) & ~outputs["ended"]
        return outputs | {"too_slow": late}

    def conclude(self, results: Results, context: Rows, outputs: Rows) -> Results:
        cases = [results.cost > self.threshold, outputs["contact"], outputs["too_slow"], outputs["stalled"]]
        cause = np.select(cases, [self.worst_broken(outputs, CAUSES), "contact", "too_slow", "stall"], "")
        broken = sum(outputs[f"result.{name}"] == "failed" for name in self.requirements)
        only_stalled = (cause == "stall") & (broken == 1)
        return replace(
            results,
            details={**results.details, "cause": cause, "start": context["start"]},
            unconverged=outputs["too_slow"],
            unavoidable=False
            if self.moving
            else self._hopeless(context, np.where(only_stalled, PASSABLE, 1.0)),
        )

    def out_of_range(self, ev: Array) -> Array:
        if isinstance(self.space, WindowObstacles):
            return self.space.out_of_range(ev, self.settings.prior.name)
        place = self.course.track.locate(ev)
        gained = np.diff(np.unwrap(place.position, period=len(self.course.line), axis=1), axis=1).sum(axis=1)
        # A learned path may cut a corner here and there.
        follows = (gained > 0) & (np.mean(place.clearance > 0, axis=1) > 0.8)
        return np.where(follows, "", "the opponent does not follow today's track")

    def incidents(self) -> Mapping[Outcome, str]:
        """A car that cannot drive the empty track has not passed, even if no scenario happened to lie there."""
        if self.lap.error:
            return {Outcome.ERRORED: f"The controller erred on the lap without obstacles: {self.lap.error}"}
        course, stretch = self.course, self._stretch
        for station, stopped in self.lap.incidents:
            time = np.interp(station, course.track.stations, course.times)
            requirement, what = ("progress", "stopped") if stopped else ("on_track", "left the track")
            if requirement in self.requirements and (time - stretch.opens) % course.lap_time <= stretch.lasts:
                return {Outcome.FAILED: f"Without obstacles, the car {what} at {station:.0f} m."}
        return {}

    def performance(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        """The speed is that of the progress along the track, which weaving does not raise."""
        track, indices, dt = self.course.track, outputs["indices"], self.world.dt
        return {
            "speed": np.diff(indices).mean(axis=1) * track.length / len(track.points) / dt,
            "steering_rate": rms_rate(outputs["states"][..., 6], dt),
            "stalls": outputs["stalled"].astype(float),
        }

    def _hopeless(self, context: Rows, widths: Array | float = 1.0) -> Array:
        """No gap of so many car widths is left, or an obstacle is so near the start that there is no run-up."""
        times, touching = self._places(context["ev"])
        behind = self.car.length / self.course.speed.min()
        after = (
            times - self.course.time_at(context["start_index"])[:, None] + behind
        ) % self.course.lap_time - behind
        counted = context["present"] & touching & (after < self.duration)
        needed = np.broadcast_to(widths * self.car.width, len(counted))
        return (counted & (after < RUN_UP / 2)).any(axis=1) | self._gaps.blocked(
            context["ev"], counted, needed
        )

    def careful(self, ev: Array, noise_seed: Array) -> Results | None:
        """MPPI with more samples and a longer horizon, from the same start, at 60% of the speed."""
        scenarios = self.scenarios(context := self.context(ev, Variation()), noise_seed)
        outputs = self._careful(scenarios, ("cost", "indices"))
        # Stopping short of the obstacles proves nothing about a way past them. Behind an opponent it is fine.
        past = outputs["indices"][:, -1] > self._goal(context, self.duration)
        return Results(outputs["cost"].astype(float), unconverged=~past)

    def _goal(self, context: Rows, within: float) -> Array:
        """The index on the track at which the car is past every obstacle due within this time of its start."""
        if self.moving:
            return np.full(len(context["ev"]), -np.inf)
        times, touching = self._places(context["ev"])
        course, start = self.course, context["start_index"]
        began = course.time_at(start)
        due = np.where(touching & context["present"], (times - began[:, None]) % course.lap_time, 0)
        laps, past = np.divmod(np.where(due < within, due, 0).max(axis=1) + 0.3, course.lap_time)
        return start + laps * len(course.line) + (course.index_at(began + past) - start) % len(course.line)

    @cached_property
    def _careful(self) -> Compiled:
        config = mppi.careful(self.world.dt)
        slow = replace(self.course, speed=(0.3 if self.moving else 0.6) * self.course.speed)
        world = replace(
            self.world, steps=self.world.steps * (1 if self.moving else 2), scan_angles=jnp.zeros(0)
        )
        careful, crashes = config.build(self.setup._replace(course=slow)), Monitor.of_nothing()
        return Compiled(drive, Loop(world, careful, crashes), 1, self.settings.workers)

    def facts(self) -> Mapping[str, float | str]:
        incidents = ", ".join(f"{station:.0f} m" for station, _ in self.lap.incidents[:10])
        lap = f"incidents at {incidents}" if incidents else "clean"
        driven = {"driven_speed": self.lap.speed} if self.runs_user_code else {}
        return {
            "vehicle": self.vehicle,
            "top_speed": float(self.course.speed.max()),
            **driven,
            "obstacle_radius": self.radius,
            "lap_length": self.course.track.length,
            "direction": "clockwise" if self.course.track.clockwise else "counter-clockwise",
            **self.circuit.facts,
            "lap_without_obstacles": "errored" if self.lap.error else lap,
        }

    def scene(self) -> Mapping[str, Array]:
        body = np.array([self.car.length, self.car.width])
        sizes = {"radius": np.array(self.radius), "body": body}
        return {"paths": np.array(self.moving), "edges": self.course.track.edges, **sizes}


def _replace_rows(outputs: dict[str, Array], rows: Array, longer: Rows) -> None:
    """With the outputs of a longer run. The guide and the measures of performance stay those of the window."""
    for key, values in longer.items():
        if key in ("position", "heading"):  # The other scenarios' pictures keep their last pose.
            outputs[key] = outputs[key][:, np.minimum(np.arange(values.shape[1]), outputs[key].shape[1] - 1)]
        if key != "guide" and outputs[key].shape[1:] == values.shape[1:]:
            outputs[key][rows] = values


def _stretch(course: Course, section: tuple[float, float] | None) -> Stretch:
    if section is None:
        return Stretch(course, 0.0, course.lap_time)
    length = course.track.length
    if (
        not all(0 <= end <= length for end in section)
        or (section[1] - section[0]) % length < course.track.width
    ):
        raise InputError(
            f"system.section={list(section)} must be two stations between 0 and {length:.0f} m, at least a "
            "track's width apart. Leave it out for the whole lap."
        )
    opens, closes = np.interp(section, course.track.stations, course.times)
    return Stretch(course, opens, (closes - opens) % course.lap_time)


def build(config: RaceConfig, settings: Settings) -> Race:
    return Race(settings)
