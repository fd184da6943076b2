"""`system=mppi` on the target."""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from falsify.cases.racing import replayed
from falsify.cases.racing.circuit import Circuit
from falsify.cases.racing.conditions import USUAL_PATCH
from falsify.cases.racing.driving import control_of
from falsify.cases.racing.kinds import KINDS
from falsify.cases.racing.lap import Lap, on_line
from falsify.cases.racing.layout import PASSABLE
from falsify.cases.racing.system import Race
from falsify.cases.racing.windows import RUN_OUT, RUN_UP
from falsify.cases.racing.world import RacingWorld, build_world
from falsify.closed_loop.runners import Rows
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.settings import Settings
from falsify.ev.composite import scenes
from falsify.ev.disturbances import kind_of
from falsify.export.disturbances import Conversion
from falsify.export.exporter import Control, Exporter
from falsify.export.scenario import Export, Layout, Patch, Trajectory, at_times, positions, rows, timed
from falsify.export.scoring import (
    RAMMED,
    Score,
    by_clearance,
    obstacle_clearance,
    opponent_clearance,
    poses_of,
    rammed,
    reaches,
    resampled,
)
from falsify.export.system import Alternatives, TargetSystem, changed, circles, moved_obstacles
from falsify.export.walls import WalledTrack
from falsify.geometry.collision import outline
from falsify.geometry.course import Course
from falsify.geometry.track import Track, at_index
from falsify.vehicles.single_track import VEHICLES

LAUNCH, RUN_UPS = 0.35, (1.0, 2.5)
"""A run-up lasts until this share of the vehicle's acceleration gives the top speed, within these bounds [s]."""
MARGIN = 0.15
"""By which simulators may disagree about a clearance, in widths of the car."""
LEAST_SPEED = 0.5
"""That `system.speed` allows [m/s]."""
STALL_SECONDS = 1.0
"""A car that crawls for this long has stalled, as in the requirement `progress`."""
_AT_REST = np.array([1, 1, 1, 0, 0, 0, 0])


class RaceOnTarget(TargetSystem, Race):
    """With an opponent that is a car, an EV ends in its `replayed` path, which is NaN once it is taken away."""

    course: Course
    judged_by = ("no_collision", "on_track")

    def __init__(self, source: Race, settings: Settings, vehicle: str, scale: float | None) -> None:
        settings, track = source.settings, source.course.track
        if source.for_the_gym and scale not in (None, 1):
            raise InputError(
                "A racer for the gym may read its own waypoints and sets its own speed, so its failures cannot be "
                "rescaled. Leave out scale and floor, or search on a track that fits."
            )
        vehicle, config = source.vehicle if source.for_the_gym else vehicle, settings.system
        car = source.car if vehicle == source.vehicle else VEHICLES[vehicle]
        natural = car.width / source.car.width  # The gaps that matter are measured in widths of the car.
        self.scale = scale = scale or natural
        self.margin = MARGIN * car.width
        if scale != 1:
            self.advice = (
                "Few failures survive rescaling: search on the lab's own system.track and system.vehicle."
            )
        self.track = Track(scale * track.points, scale * track.right, scale * track.left)
        if walls := [scale * wall for wall in source.circuit.walls]:
            self.track = WalledTrack.of(self.track, walls)
        if (narrowest := (self.track.left + self.track.right).min()) < PASSABLE * car.width:
            raise InputError(
                f"At a scale of {scale:.3g} the track narrows to {narrowest:.2f} m, too little for a car "
                f"{car.width} m wide. Use a larger floor or scale, or search on a track that fits."
            )
        # Another vehicle uses the same share of its grip in each bend. A smaller floor slows it in proportion.
        speed = float(source.course.speed.max())
        if vehicle != source.vehicle:
            speed = min(speed * math.sqrt(natural * car.friction / source.car.friction), car.cruise)
        speed = max(speed * min(scale / natural, 1.0), LEAST_SPEED)
        pace = scale * source.course.speed.max() / speed
        self.lead_in = math.ceil(np.clip(speed / (LAUNCH * car.max_accel), *RUN_UPS) / config.dt)
        # At a slower pace an opponent takes longer, and so does the stretch between the obstacles.
        between = max(config.steps - (RUN_UP + RUN_OUT) / config.dt, 0)
        steps = config.steps * pace if source.moving else config.steps + between * max(pace - 1, 0)
        self._window = round(steps)
        steps = self.lead_in + self._window
        system = {"vehicle": vehicle, "speed": speed, "steps": steps, "threshold": scale * config.threshold}
        system |= {"track": None, "track_width": None, "reverse": False, "section": None, "start": None}
        own = {name: x for name, x in car._asdict().items() if x != getattr(VEHICLES[vehicle], name)}
        system |= {"car": own or None, "opponent": source.opposed}
        ev: dict[str, Any] = {"points": steps + 1, "speed": None} if source.moving else {}
        settings = changed(settings, system=system, ev=ev | {"radius": scale * source.radius})
        if source.disturbances:
            times = np.arange(-self.lead_in, self._window + 1) * config.dt * config.steps / self._window
            self.conversion = Conversion(source, KINDS, scale, float(pace), times)
            settings = settings.model_copy(update={"disturbances": self.conversion.forms})
        if source.for_the_gym and source.lap.incidents:
            self.advice = "The controller does not lap the empty track, as `falsify lap` shows."
        lap = None
        if source.for_the_gym:
            # It sets off on its own line, newly made, towards the very places at which the run's scenarios began.
            at_rest, points = source.lap.starts * _AT_REST, dict.fromkeys(source.lap.controllers, b"")
            lap = Lap(at_rest, [], pace=source.course.speed, controllers=points)
        Race.__init__(self, settings, Circuit(self.track, vehicle, walls=walls), lap)
        self.run_up, self.crawl = self.lead_in * config.dt, float(self.world.crawl)

    def build_world(self, *arguments: Any, **options: Any) -> RacingWorld:
        world = build_world(*arguments, **options)
        return replayed.FromRest(**vars(world), lead_in=self.lead_in) if self.conversion else world

    @cached_property
    def lap(self) -> Lap:
        return Lap(on_line(self.course, self.car) * _AT_REST, [])

    @cached_property
    def _gained(self) -> float:
        """How far the run-up takes the car, in seconds of the lap. Obstacles alone do not need it exactly."""
        if not (self.moving or self.conversion or self.for_the_gym):
            return self.run_up / 2
        course, reached = self.course, []
        for index in np.linspace(0, len(course.line), 3 if self.slow else 5, endpoint=False).astype(int):
            end = self._alone(index)[self.lead_in]
            reached.append((course.time_at(end) - course.time_at(index)) % course.lap_time)
        return min(float(np.median(reached)), self.run_up)

    def _alone(self, index: int) -> Array:
        """The car's indices (steps + 1,) as it drives the empty track from rest at this one."""
        empty = self.undisturbed(self._empty_track(self.lap.starts[index], float(index)))
        indices = self.run(self.scenarios(empty, np.array([index])), ("indices",))["indices"][0]
        return np.fmax.accumulate(np.append(index, indices))

    def to_target(self, ev: Array, noise_seed: Array | None = None) -> Array:
        """Without seeds, any opponent is left out."""
        converted = super().to_target(ev)
        if not (self.opposed and self.conversion):
            return converted
        if noise_seed is None:
            return np.pad(converted, ((0, 0), (0, 4 * (self.world.steps + 1))), constant_values=np.nan)
        source, paths = self.conversion.source, []
        poses = source.trace(ev, noise_seed)["opponent"][:, : source.world.steps + 1]
        starts = self.context(scenes(self.space, converted), Variation())["start_index"].astype(int)
        opened = source.situation(ev, Variation())["start_index"]
        for driven, start, opens in zip(poses, starts, opened, strict=True):
            points, ahead = self.scale * np.nan_to_num(driven[:, :2]), (opens - start) % len(self.course.line)
            paths.append(
                replayed.path(self.world, self.course, points, self._window, self._alone(start), ahead)
            )
        return np.hstack([converted, np.reshape(paths, (len(ev), -1))])

    def scene_to_target(self, ev: Array) -> Array:
        scaled = self.scale * ev
        return np.array([self._from_rest(path) for path in scaled]) if self.moving else scaled

    def _from_rest(self, path: Array) -> Array:
        """The opponent has a run-up too: along the track, at an even acceleration."""
        table = np.column_stack([np.linspace(0, 1, len(path)), path])
        path = at_times(table, np.linspace(0, 1, self._window + 1))
        course, index = self.course, self.course.track.locate(path[0]).position
        stride = np.linalg.norm(path[1] - path[0]) / at_index(course.spacing, index)
        before = index - stride * self.lead_in / 2 * (1 - np.linspace(0, 1, self.lead_in + 1) ** 2)
        line, normal = at_index(course.line, before), at_index(course.normal, before)
        lead_in = line + ((path[0] - line[-1]) @ normal[-1]) * normal
        return np.vstack([lead_in[:-1] + path[0] - lead_in[-1], path])

    def context(self, ev: Array, variation: Variation) -> dict[str, Array]:
        window = Race.context(self, ev[:, self.lead_in :] if self.moving else ev, variation)
        time = self.course.time_at(window["start_index"]) - self._gained
        index = self.course.index_at(time).astype(int) % len(self.course.line)
        context = window | ({"ev": ev} if self.moving else {})
        context |= {"start": self.lap.starts[index], "start_index": index.astype(float)}
        if "place" in window:  # It counts on from the start, which may now lie on the lap before.
            context["place"] = window["place"] + len(self.course.line) * (index > window["start_index"])
        return context

    def anchored_context(self, anchor: Array, ev: Array, variation: Variation) -> dict[str, Array]:
        return self.context(anchor, variation) | ({} if self.empty else {"ev": ev})

    def _staging(self, context: Rows, opposed: Array, staged: bool = True) -> dict[str, Array]:
        nowhere = {"opponent_path": np.zeros((len(opposed), self.lead_in + self._window + 1, 4))}
        return super()._staging(context, opposed, staged) | (nowhere if self.opposed else {})

    def _context_from(self, anchor: Array, ev: Array) -> dict[str, Array]:
        context = super()._context_from(anchor, ev)
        if not self.opposed:
            return context
        path = ev[:, self.space.low.size :].reshape(len(ev), -1, 4)
        return context | {"opponent_path": np.nan_to_num(path), "opposed": np.isfinite(path[:, 0, 0])}

    def conclude(self, results: Results, context: Rows, outputs: Rows) -> Results:
        """A hit that the opponent forced in one trial says nothing of the scenario's others."""
        results = super().conclude(results, context, outputs)
        early = (results.cost > self.threshold) & (outputs["moment"] < self.lead_in)
        results = replace(results, details={**results.details, "early": early})
        forced = (results.cost > self.threshold) & outputs.get("forced", False)
        return replace(
            results, unavoidable=results.unavoidable & ~forced, unconverged=results.unconverged | forced
        )

    def careful(self, ev: Array, noise_seed: Array) -> Results | None:
        """A slower car would meet signals elsewhere, and an opponent that keeps to its path not at all."""
        return None if self.conversion else super().careful(ev, noise_seed)

    def undisturbed_controls(self, ev: Array, trouble: Array) -> Alternatives:
        if not self.opposed:
            yield from super().undisturbed_controls(ev, trouble)
            return
        rest, path = np.split(ev, [self.space.low.size])
        for others, changes in replayed.aside(self.world, path.reshape(-1, 4)):
            yield np.array([np.append(rest, other) for other in others]), changes
        for evs, changes in super().undisturbed_controls(np.append(rest, np.nan * path), trouble):
            yield evs, [f"{change} {replayed.TAKEN_AWAY}" for change in changes]

    def alternatives(self, ev: Array, trouble: Array) -> Alternatives:
        if self.empty:
            return
        course, index = self.course, self.course.track.locate(ev).position
        normal = at_index(course.normal, index)
        if not self.moving:
            off_track = course.track.locate(ev).clearance < 0
            ahead = normal[:, ::-1] * [1, -1]
            for moved, changes in moved_obstacles(ev, self.radius, trouble, ahead, few=self.slow):
                outside = course.track.locate(np.where(np.isnan(moved), ev, moved)).clearance < 0
                if len(kept := np.flatnonzero((~outside | off_track).all(axis=1))):
                    yield moved[kept], [changes[row] for row in kept]
            return
        offset = np.sum((ev - at_index(course.line, index)) * normal, axis=1)
        left, right = (np.maximum(at_index(course.room, index) - self.radius, 0) * [1, -1]).T
        lanes = {"the left edge": left, "the right edge": right, "the middle": 0 * left}
        shifts = np.array([(lane - offset)[:, None] * normal for lane in lanes.values()])
        shifts = gaussian_filter1d(shifts, 2, axis=1, mode="nearest")
        for share in (0.2, 0.4, 0.6, 0.8, 1.0):
            yield ev + share * shifts, [f"The opponent keeps {share:.0%} nearer {lane}." for lane in lanes]

    def footprint(self, ev: Array) -> Array:
        course, index = self.course, self._context_from(ev[None], ev[None])["start_index"][0]
        behind = self.car.length / course.speed.min()
        since = (course.times[:-1] - course.time_at(index) + behind) % course.lap_time - behind
        return course.track.edges[:, since < self.duration - self.run_up + self._gained].reshape(-1, 2)

    def predict(self, anchor: Array, ev: Array, noise_seed: Array) -> tuple[Layout, Trajectory]:
        context, driven = self._drive_once(anchor, ev, noise_seed)
        scene, world = scenes(self.space, ev)[0], self.world
        own: dict[str, Any] = {
            "start": rows(context["start"][:3]),
            "parameters": self.settings.system.car or {},
            "contact_length": world.contact_length if world.contact_length < self.car.length else None,
            "contact_margin": world.contact_margin,
            "commands": world.action_parts[1],
            "patches": self._patches(context) if self.conversion else [],
        }
        layout = partial(self._layout, context.get("inputs"), **own)
        if self.moving:
            return layout(
                kind="opponent", opponent=timed(scene, world.dt), opponent_radius=self.radius
            ), driven
        if context.get("opposed"):
            poses = replayed.poses(world, context["opponent_path"])
            other = {"opponent": timed(poses[:, :2], world.dt), "opponent_heading": rows(poses[:, 2])}
            layout = partial(layout, opponent_radius=self.car.length / 2, **other)
        finish = self._finish(context["ev"], context["start_index"])
        obstacles = [] if self.empty else circles(scene, self.radius)
        return layout(kind="obstacles", obstacles=obstacles, finish=finish), driven

    def past(self, layout: Layout, driven: Trajectory, time: float) -> Layout:
        if self.moving or not self.conversion:
            return layout
        reached = np.interp(time, driven["time"], _progress(self.course.track, positions(driven)))
        return layout.model_copy(update={"finish": max(layout.finish, round(reached + self.car.length, 3))})

    def _patches(self, context: Rows) -> list[Patch]:
        space: Any = self.space
        given, track, patches = space.inputs.arguments(context["inputs"]), self.course.track, []
        for name, friction in given.items():
            if kind_of(name) == "patch_friction" and friction != 1:
                middle = context["place"] * self.world.spacing + given.get(
                    name.replace("friction", "offset", 1), 0
                )
                usual = USUAL_PATCH * np.mean(track.left + track.right)
                length = given.get(name.replace("friction", "length", 1), usual)
                ends = at_index(track.points, (middle + np.array([-length, length]) / 2) / self.world.spacing)
                place = {"station": rows(middle % track.length), "length": rows(length), "ends": rows(ends)}
                patches.append(Patch(friction=rows(friction), **place))
        return patches

    def _finish(self, centres: Array, index: Array) -> float:
        """A car's length past the last obstacle that the scenario's time reaches."""
        course, track = self.course, self.course.track
        place = track.locate(centres)
        due = (course.time_at(place.position) - course.time_at(index)) % course.lap_time
        met = (place.clearance > -self.radius) & (due < self.duration - self._gained - RUN_OUT / 2)
        ahead = (place.position - index) % len(track.points) * track.length / len(track.points)
        return round(float(ahead[met].max(initial=0)) + self.radius + self.car.length, 3)


class RaceExporter(Exporter):
    system = RaceOnTarget

    def default_target(self, source: Race) -> str:
        """Failures hold up best with the car that they were found with."""
        return source.vehicle if source.vehicle in self.targets else super().default_target(source)

    def control(self, export: Export, settings: Settings, dt: float | None) -> Control:
        return control_of(export, settings, dt)

    def score(self, layout: Layout, track: Track | None, driven: Trajectory, tolerance: float = 0.0) -> Score:
        assert track
        # An opponent need not be passed, but a car that never got to where it started has not met it.
        finish = layout.finish or _progress(track, np.array([layout.start[:2], layout.opponent[0][1:]]))[1]
        past = _progress(track, positions(driven)) >= finish
        needed = float(driven["time"][past.argmax()]) if past.any() else np.inf
        # A slower car meets its obstacles later. An opponent's path ends with the scenario.
        until = layout.duration if layout.kind == "opponent" else max(layout.duration, needed + RUN_OUT)
        if layout.opponent or layout.disturbances or layout.patches or not layout.obstacles:
            needed = max(needed, layout.duration)
        (times, poses), car = resampled(driven, until), layout.car
        size = layout.contact_length or car.length, car.width
        if isinstance(track, WalledTrack):
            edge = track.clearance(poses, *size)
        else:
            edge = track.locate(outline(poses, *size)).clearance.min(axis=1)
        gaps = {
            "collision": obstacle_clearance(layout, times, poses),
            "off_track": np.maximum(edge - layout.contact_margin, -car.length),
        }
        if layout.opponent_heading:
            racing = times <= layout.duration + 1e-9
            gaps["opponent"] = np.where(racing, opponent_clearance(layout, times, poses), np.inf)
        judged = by_clearance(gaps, times, -layout.threshold, tolerance, reaches(layout, driven, needed))
        if judged.cause == "opponent" and rammed(
            layout, judged.time, poses_of(driven, np.array([judged.time]))[0]
        ):
            return judged._replace(outcome="undecided", cause=RAMMED)
        if judged.outcome == "passed" and tolerance and layout.contact_length:
            whole = layout.model_copy(update={"contact_length": None, "contact_margin": 0.0, "crawl": 0.0})
            if self.score(whole, track, driven, tolerance).outcome != "passed":
                return judged._replace(
                    outcome="undecided", cause="its nose or tail touches, which the gym ignores"
                )
        if judged.outcome == "failed" or not layout.crawl:
            return judged
        began = _stall(layout, _progress(track, poses[:, :2]), times)
        if began is None:
            return judged
        return Score("failed", judged.cost, "stall", round(began, 6), began + STALL_SECONDS)


def _progress(track: Track, points: Array) -> Array:
    count = len(track.points)
    index = np.unwrap(track.locate(points).position, period=count)
    return (index - index[0]) * track.length / count


def _stall(layout: Layout, progress: Array, times: Array) -> float | None:
    """When the car began to crawl, if it did so after the run-up and short of the finish."""
    gained = np.interp(times + STALL_SECONDS, times, progress, right=np.inf) - progress
    slow = (gained < layout.crawl * STALL_SECONDS) & (times >= layout.run_up) & (progress < layout.finish)
    return float(times[slow.argmax()]) if slow.any() else None


EXPORTER = RaceExporter()
