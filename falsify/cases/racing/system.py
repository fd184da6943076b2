"""A car races on a track with obstacles or an opponent: case 3 of Parashar et al. (2024)."""

from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, Self

import loky
import numpy as np

from falsify.analysis.review import Review
from falsify.cases.racing import circuit, entry, layout, opponent_path, stints, witness
from falsify.cases.racing.conditions import disturbances_of
from falsify.cases.racing.controllers.settings import MppiConfig
from falsify.cases.racing.corners import Corners
from falsify.cases.racing.encounters import Encounters
from falsify.cases.racing.lap import Lap, drive_lap
from falsify.cases.racing.overtime import drive_on
from falsify.cases.racing.windows import RUN_OUT, RUN_UP, Stretch
from falsify.cases.racing.world import SIGNALS, Racing, RacingWorld, build_world
from falsify.closed_loop.planar import PlanarLoop
from falsify.closed_loop.runners import Rows
from falsify.closed_loop.settings import CustomControllerConfig, LidarConfig
from falsify.closed_loop.stepped import RESUMED, SNAPSHOTS
from falsify.closed_loop.system import rms_rate
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Outcome, Results
from falsify.core.nested import KeyPath
from falsify.core.problem import Problem
from falsify.core.section import Choice
from falsify.core.settings import Settings
from falsify.ev.composite import composed
from falsify.ev.disturbances import parts_of
from falsify.ev.inputs import Inputs
from falsify.execution.compiled import Compiled
from falsify.geometry.track import Track, at_index
from falsify.report.illustration import Illustration, Subject
from falsify.requirements.settings import defaults_of

CAUSES = {"no_collision": "collision", "on_track": "off_track", "progress": "stall"}
"""The default requirements, and what a failure of each is called."""
GPU_ROLLOUT_STEPS = 4096 * 256 * 20
"""Scenarios times samples times horizon that fill a large GPU."""
MOST_WORKERS = 8
"""For a racer in Python, by default. As many scenarios are under way on any machine, so that searches agree."""
FLYING = 4.0
"""A racer's own lap goes on for so long past its start, to pass there at speed [s]."""


class Race(PlanarLoop):
    seconds = 1e-3
    outputs: tuple[str, ...] = ("cost", "guide", "stalled")
    signals = SIGNALS
    pass_fail_only = ("progress",)
    allowances = MappingProxyType({"speed": "-3%", "steering_rate": "+25%", "stalls": "+0.02"})
    measured = ("indices", "states")
    world: RacingWorld
    build_world = staticmethod(build_world)

    def __init__(
        self, settings: Settings, track: Track | circuit.Circuit | None = None, lap: Lap | None = None
    ) -> None:
        """A `track` that is already evenly spaced, or a whole circuit, takes the place of the config's.

        A `lap` that the controller has driven on it sets the pace, in place of our plan.
        """
        settings = entry.settled(settings)
        config, ev = settings.system, settings.ev
        self.settings, self.threshold = settings, config.threshold
        given = circuit.Circuit(track, config.vehicle) if isinstance(track, Track) else track
        self.circuit = given or circuit.choose(config)
        track, self.vehicle = self.circuit.track, self.circuit.vehicle
        self.car = car = entry.car_of(config, self.vehicle)
        self.for_the_gym = entry.for_the_gym(settings.controller)
        course, speed = layout.planned_course(track, car, self.vehicle, config.speed)
        if lap and lap.pace is not None:
            course = replace(course, speed=lap.pace)
            self.lap, speed = lap, float(lap.pace.max())
        self.course, self._stretch = course, Stretch.of(course, config.section)
        self.duration = config.steps * config.dt
        self.moving, self.empty = ev.name == "sequence", ev.name == "static" and not ev.count
        scene, self.radius = layout.scene(ev, course, self._stretch, car, speed, self.duration)
        self._encounters = Encounters(course, car, self.radius, self.duration)
        self.setup, driver = Racing(config.dt, car, course, self.radius), settings.controller
        lidar = driver if isinstance(driver, LidarConfig) else LidarConfig(name="none", beams=0)
        forms = disturbances_of(settings.disturbances or {}, config.opponent, lidar.beams or 0)
        self.space = composed(scene, Inputs.disturbing(forms, self.duration))
        self.opposed = "opponent_gap" in forms
        if self.opposed and self.moving:
            raise InputError(
                "ev=sequence is an opponent already. Drop it, or system.opponent and its disturbances."
            )
        self.outputs += ("forced",) * bool(forms) + ("met_opponent",) * self.opposed
        self.drawn += ("opponent",) * self.opposed
        self.holds_path = config.gradient == "auto" and not self.empty
        self._world = partial(
            self.build_world,
            lidar=lidar,
            speed=speed,
            moving=self.moving,
            opposed=self.opposed,
            walls=self.circuit.walls,
        )
        world, gpu_chunk = self._world(config, self.setup, by_speed=self.for_the_gym), 256
        if isinstance(driver, MppiConfig):
            self.stochastic = True
            gpu_chunk = int(np.clip(GPU_ROLLOUT_STEPS // (driver.samples * driver.horizon), 1, 4096))
        if shared := not settings.workers and _may_share_cores(settings):
            settings = settings.model_copy(
                update={"workers": int(np.clip(loky.cpu_count(), 2, MOST_WORKERS))}
            )
        super().__init__(
            settings, world, entry.controller_of(driver, self.setup, self.moving), 1, gpu_chunk=gpu_chunk
        )
        if shared:
            self.concurrency = MOST_WORKERS

    @classmethod
    def build(cls, config: Choice, settings: Settings) -> Self:
        """A racer for the gym is told no speed, so it first drives a lap to show its own."""
        settings = entry.settled(settings)
        if not entry.for_the_gym(settings.controller) or settings.system.speed:
            return cls(settings)
        with closing(cls(settings.model_copy(update={"workers": 1}))) as trial:
            return cls(settings, trial.circuit, trial.lap)

    def requirement_texts(self, settings: Settings) -> dict[str, str]:
        """Alone on an empty track there is nothing to collide with, and no such pass to report."""
        texts = super().requirement_texts(settings)
        others = {name: text for name, text in texts.items() if name != "no_collision"}
        usual = texts.get("no_collision") == defaults_of(settings.system)["no_collision"]
        return others if self.empty and not self.opposed and usual and others else texts

    def example(self) -> dict[str, Array]:
        return self._empty_track(np.zeros(7), 0.0)

    def _empty_track(self, start: Array, index: float) -> dict[str, Array]:
        ev = np.zeros((1, 1, 2)) if self.empty else self.scene.high[None]
        present = np.zeros((1, 1 if self.moving else ev.shape[1]), dtype=bool)
        context = {"ev": ev, "present": present, "start": start[None], "start_index": np.array([index])}
        return context | self._staging(context, np.zeros(1, dtype=bool), staged=False)

    @cached_property
    def lap(self) -> Lap:
        if self.for_the_gym:
            driven = self.drive(1 + min(FLYING / self.course.lap_time, 0.5), for_scenarios=True)
            return stints.lap_of(driven, self.course, self.car, self.world.dt)

        def run(start: Array, index: float) -> dict[str, Array]:
            scenario = self.scenarios(
                self.undisturbed(self._empty_track(start, index)), np.array([abs(int(index))])
            )
            return {name: rows[0] for name, rows in self.run(scenario, ("states", "indices", "edge")).items()}

        return drive_lap(self.course, self.car, run)

    def drive(self, laps: float, for_scenarios: bool = False) -> list[stints.Stint]:
        """From rest on the empty track, with nominal disturbances.

        A drive `for_scenarios` keeps copies of the controller, is the same for any seed, and has no patch or offset.
        """
        keys = {"states", "indices", "edge", "action", "ended"} | ({SNAPSHOTS} if for_scenarios else set())
        seed = np.array([0 if for_scenarios else self.settings.seed])

        def run(start: Array, index: float, goal: float, steps: int, first: bool) -> dict[str, Any]:
            context = self._empty_track(start, index)
            context |= self._staging(context, np.zeros(1, dtype=bool), staged=first and not for_scenarios)
            context |= {"goal": np.array([goal]), "lap": np.ones(1, dtype=bool)}
            scenario = self.scenarios(self.undisturbed(context), seed)
            judged = PlanarLoop.judged_outputs(self, scenario, keys, steps=steps)
            outputs = {name: rows[0] for name, rows in judged.items()}
            if first and self.for_the_gym and isinstance(self.settings.controller, CustomControllerConfig):
                stints.require_order(outputs["action"][: outputs["last"]], self.car)
            return outputs

        return stints.drive(self.course, self.car, self.circuit.start, laps, self.world.dt, run)

    def prepare(self, gradient: bool) -> None:
        super().prepare(gradient)
        _ = self.lap

    def tune(self, tuning: Mapping[KeyPath, float]) -> None:
        super().tune(tuning)
        vars(self).pop("lap", None)  # Scenarios start from the tuned controller's lap, as in a new run.

    def context(self, ev: Array, variation: Variation) -> dict[str, Array]:
        if self.empty:  # An absent obstacle marks the place.
            track = self.course.track
            along = np.interp(ev % track.length, track.stations, np.arange(len(track.stations)))
            variation = variation._replace(present=np.zeros(ev.shape, bool))
            ev = at_index(track.points, along)
        centres, lead = (ev[:, :1], opponent_path.HEAD_START) if self.moving else (ev, RUN_UP)
        index = stints.with_memory(self.lap, self.course, self._encounters.start_index(centres, lead))
        present = np.ones(centres.shape[:2], dtype=bool) if variation.present is None else variation.present
        context = {
            "ev": ev,
            "present": present,
            "start": self.lap.starts[index],
            "start_index": index.astype(float),
        }
        opposed = np.ones(len(ev), dtype=bool) if variation.opposed is None else variation.opposed
        return context | self._staging(context, opposed)

    def _staging(self, context: Rows, opposed: Array, staged: bool = True) -> dict[str, Array]:
        """What the world needs to know for its disturbances."""
        if self.scene is self.space:
            return {}
        start = context["start_index"]
        staging = {
            "staged": np.full(len(start), staged),
            "place": self._encounters.index_after(start, RUN_UP),
        }
        if self.opposed:
            staging |= {"opposed": opposed, "obstacle_places": self._encounters.along_and_across(context)}
        return staging

    def judged_outputs(
        self, scenarios: Rows, keys: Collection[str], gradient: bool = False, steps: int | None = None
    ) -> dict[str, Array]:
        """A car that has neither failed nor got past its obstacles has not been tested yet, so it drives on."""
        keys = {*keys, "indices", "ended", "stalled", "moment"}
        if kept := self.lap.controllers:
            resumed = [kept.get(int(index), b"") for index in scenarios["start_index"]]
            scenarios = {**scenarios, RESUMED: np.array(resumed, dtype=object)}
        outputs = self._located_outputs(scenarios, keys, gradient)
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
        run = partial(self._located_outputs, keys=keys)
        return outputs | {
            "too_slow": drive_on(run, scenarios, outputs, late, self.world.steps, self.threshold)
        }

    def _located_outputs(
        self, scenarios: Rows, keys: Collection[str], gradient: bool = False, steps: int | None = None
    ) -> dict[str, Array]:
        """With the `station` at which the car failed, or came nearest to it. `indices` has no row for the start."""
        outputs = super().judged_outputs(scenarios, keys, gradient, steps)
        index = np.take_along_axis(outputs["indices"], outputs["moment"][:, None] - 1, axis=1)[:, 0]
        return outputs | {"station": self.course.track.station_at(index)}

    def conclude(self, results: Results, context: Rows, outputs: Rows) -> Results:
        cases = [results.cost > self.threshold, outputs["contact"], outputs["too_slow"], outputs["stalled"]]
        cause = np.select(cases, [self.worst_broken(outputs, CAUSES), "contact", "too_slow", "stall"], "")
        forced = (results.cost > self.threshold) & outputs.get("forced", False)
        # A contact excuses no other failure, such as a stall.
        for name, formula in self.requirements.items():
            if {"clearance", "edge_clearance"}.isdisjoint(formula.signals):
                forced &= outputs[f"result.{name}"] != "failed"
        if self.opposed:
            cause = np.where((cause == "collision") & outputs["met_opponent"], "opponent", cause)
        broken = sum(outputs[f"result.{name}"] == "failed" for name in self.requirements)
        widths = np.where((cause == "stall") & (broken == 1), layout.PASSABLE, 1.0)
        unavoidable = forced | (False if self.moving else self._encounters.unavoidable(context, widths))
        if self.empty and results.gradient is not None:  # The station chooses among the lap's stored states.
            results = replace(
                results, gradient=np.pad(results.gradient.reshape(len(cause), -1)[:, 2:], [(0, 0), (1, 0)])
            )
        details = {
            **results.details,
            "cause": cause,
            "start": context["start"],
            "station": outputs["station"],
        }
        return replace(results, details=details, unconverged=outputs["too_slow"], unavoidable=unavoidable)

    def scene_out_of_range(self, ev: Array) -> Array:
        if self.empty:
            return self.scene.out_of_range(ev)
        if not self.moving:
            return self.scene.out_of_range(ev, self.settings.prior.name)
        follows = opponent_path.follows(self.course.track, ev)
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

    def careful(self, ev: Array, noise_seed: Array) -> Results | None:
        """MPPI with more samples and a longer horizon, from the same start, at 60% of the speed."""
        parts = {part for name, x in (self.settings.disturbances or {}).items() for part in parts_of(name, x)}
        if parts & {"scan", "speed"}:  # It has no lidar, and commands an acceleration.
            return None
        scenarios = self.scenarios(context := self.situation(ev, Variation()), noise_seed)
        outputs = self._careful(scenarios, ("cost", "indices"))
        # Stopping short of the obstacles proves nothing about a way past them. Behind an opponent it is fine.
        past = outputs["indices"][:, -1] > self._goal(context, self.duration)
        return Results(outputs["cost"].astype(float), unconverged=~past)

    def _goal(self, context: Rows, within: float) -> Array:
        """An opponent need not be passed."""
        if self.moving:
            return np.full(len(context["ev"]), -np.inf)
        return self._encounters.goal({**context, "present": context["present"] | self.empty}, within)

    @cached_property
    def _careful(self) -> Compiled:
        return witness.driver(self.settings, self.setup, self._world, self.disturbances_in, self.moving)

    def facts(self) -> Mapping[str, float | str]:
        planned = {} if self.course.speed is self.lap.pace else {"top_speed": float(self.course.speed.max())}
        driven: dict[str, float | str] = {"driven_speed": self.lap.speed} if self.runs_user_code else {}
        if self.for_the_gym:
            driven["controller_starts"] = "as it was on its own lap" if self.lap.controllers else "newly made"
        return {
            **self.track_facts(),
            **planned,
            **driven,
            "obstacle_radius": self.radius,
            "lap_without_obstacles": str(self.lap),
        }

    def track_facts(self) -> dict[str, float | str]:
        """What was settled about the track, the car, and how the controller is called."""
        return {
            "vehicle": self.vehicle,
            **entry.facts(self.settings, self.world, self.vehicle, bool(self.circuit.walls)),
            "lap_length": self.course.track.length,
            "direction": "clockwise" if self.course.track.clockwise else "counter-clockwise",
            **self.circuit.facts,
        }

    @cached_property
    def corners(self) -> Corners:
        return Corners.of(self.course)

    def place_at(self, station: float) -> str:
        return f"{station:.0f} m, {self.corners.names(np.array([station]))[0]}"

    def review(self, problem: Problem, settings: Settings, evaluations: Evaluations) -> Review:
        """A run from before stations were stored has none, even if it was resumed since."""
        if "station" not in evaluations.details:
            return Review({}, {}, {}, {})
        names = self.corners.names(evaluations.details["station"][evaluations.failed])
        summary = {
            "corners": [x._asdict() for x in self.corners.corners],
            "places": self.corners.group(evaluations),
        }
        return Review(summary, {"place": names}, {}, {})

    def illustrate(self, subject: Subject) -> Illustration:
        from falsify.cases.racing import pictures  # Matplotlib is slow to import.

        return pictures.illustrate(subject)


def _may_share_cores(settings: Settings) -> bool:
    """Copies of a program may share a port or a topic, and a cluster has its own number of workers."""
    in_python = entry.has_own_process(settings.controller) and settings.controller.backend == "python"
    return in_python and not settings.dask.scheduler
