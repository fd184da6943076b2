"""`system=mppi` on the target."""

import math
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from scipy.ndimage import gaussian_filter1d

from falsify.cases.racing.entry import settled
from falsify.cases.racing.lap import Lap
from falsify.cases.racing.system import PASSABLE, Race
from falsify.cases.racing.windows import RUN_OUT, RUN_UP
from falsify.cases.racing.world import RaceState, RacingWorld
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.core.controller import Observation
from falsify.core.errors import InputError
from falsify.core.settings import Settings
from falsify.export.exporter import Control, Exporter
from falsify.export.scenario import Export, Layout, Trajectory, at_times, positions, rows, timed
from falsify.export.scoring import Score, by_clearance, obstacle_clearance, reaches, resampled
from falsify.export.system import Alternatives, TargetSystem, changed, circles, moved_obstacles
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
_observe = jax.jit(RacingWorld.observe)


class RaceOnTarget(TargetSystem, Race):
    course: Course
    judged_by = ("no_collision", "on_track")

    def __init__(self, source: Race, settings: Settings, vehicle: str, scale: float | None) -> None:
        settings = settled(settings)
        car, track, config = VEHICLES[vehicle], source.course.track, settings.system
        natural = car.width / source.car.width  # The gaps that matter are measured in widths of the car.
        self.scale = scale = scale or natural
        self.margin = MARGIN * car.width
        if scale != 1:
            self.advice = (
                "Few failures survive rescaling: search on the lab's own system.track and system.vehicle."
            )
        self.track = Track(scale * track.points, scale * track.right, scale * track.left)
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
        system |= {"car": None} if vehicle != source.vehicle else {}
        ev: dict[str, Any] = {"points": steps + 1, "speed": None} if source.moving else {}
        ev |= {"radius": scale * source.radius}
        Race.__init__(self, changed(settings, system=system, ev=ev), self.track)
        self.run_up, self.crawl = self.lead_in * config.dt, float(self.world.crawl)

    @cached_property
    def lap(self) -> Lap:
        """At rest on the line."""
        heading = np.arctan2(-self.course.normal[:, 0], self.course.normal[:, 1])
        return Lap(np.pad(np.column_stack([self.course.line, heading]), ((0, 0), (0, 4))), [])

    @cached_property
    def _gained(self) -> float:
        """How far the run-up takes the car, in seconds of the lap. Only an opponent needs it exactly."""
        if not self.moving:
            return self.run_up / 2
        course, reached = self.course, []
        for index in np.linspace(0, len(course.line), 5, endpoint=False).astype(int):
            empty = self._empty_track(self.lap.starts[index], float(index))
            scenario = self.scenarios(empty, np.array([index]))
            end = self.run(scenario, ("indices",))["indices"][0, self.lead_in - 1]
            reached.append((course.time_at(np.nan_to_num(end)) - course.time_at(index)) % course.lap_time)
        return min(float(np.median(reached)), self.run_up)

    def to_target(self, ev: Array) -> Array:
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
        return window | {"ev": ev, "start": self.lap.starts[index], "start_index": index.astype(float)}

    def anchored_context(self, anchor: Array, ev: Array, variation: Variation) -> dict[str, Array]:
        return self.context(anchor, variation) | {"ev": ev}

    def alternatives(self, ev: Array, trouble: Array) -> Alternatives:
        course, index = self.course, self.course.track.locate(ev).position
        normal = at_index(course.normal, index)
        if not self.moving:
            off_track = course.track.locate(ev).clearance < 0
            for moved, changes in moved_obstacles(ev, self.radius, trouble, normal[:, ::-1] * [1, -1]):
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
        course, index = self.course, self.context(ev[None], Variation())["start_index"][0]
        behind = self.car.length / course.speed.min()
        since = (course.times[:-1] - course.time_at(index) + behind) % course.lap_time - behind
        return course.track.edges[:, since < self.duration - self.run_up + self._gained].reshape(-1, 2)

    def predict(self, anchor: Array, ev: Array, noise_seed: Array) -> tuple[Layout, Trajectory]:
        context, driven = self._drive_once(anchor, ev, noise_seed)
        layout = partial(self._layout, start=rows(context["start"][:3]))
        if self.moving:
            path = timed(ev[0], self.world.dt)
            return layout(kind="opponent", opponent=path, opponent_radius=self.radius), driven
        finish = self._finish(context["ev"], context["start_index"])
        return layout(kind="obstacles", obstacles=circles(ev[0], self.radius), finish=finish), driven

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

    def control(self, export: Export, settings: Settings) -> Control:
        scenario, race = export.scenario, Race(settings, export.track)
        if scenario.opponent:
            ev, present = np.array(scenario.opponent)[:, 1:], np.ones(1, dtype=bool)
        else:
            ev = np.resize(scenario.circles[:, :2], race.space.low.shape)
            present = np.arange(len(ev)) < len(scenario.circles)
        others, track = jax.device_put({"ev": ev, "present": present}), race.course.track

        def observe(step: int, state: Any, speed: float, last: Observation) -> Observation:
            index: Any = float(track.locate(state[:2]).position)
            before = float(last.get("track_index", index))  # It counts on past the lap's end.
            index = before + math.remainder(index - before, len(track.points))
            return _observe(race.world, RaceState(state, index), others, step)

        return Control(race.controller, observe, (-race.car.max_accel, race.car.max_accel), math.inf)

    def score(self, layout: Layout, track: Track | None, driven: Trajectory, tolerance: float = 0.0) -> Score:
        assert track
        # An opponent need not be passed, but a car that never got to where it started has not met it.
        finish = layout.finish or _progress(track, np.array([layout.start[:2], layout.opponent[0][1:]]))[1]
        past = _progress(track, positions(driven)) >= finish
        needed = float(driven["time"][past.argmax()]) if past.any() else np.inf
        if layout.opponent:
            until, needed = layout.duration, max(needed, layout.duration)
        else:  # A slower car meets its obstacles later.
            until = max(layout.duration, needed + RUN_OUT)
        times, poses = resampled(driven, until)
        body = outline(poses, layout.car.length, layout.car.width)
        edge = np.maximum(track.locate(body).clearance.min(axis=1), -layout.car.length)
        gaps = {"collision": obstacle_clearance(layout, times, poses), "off_track": edge}
        judged = by_clearance(gaps, times, -layout.threshold, tolerance, reaches(layout, driven, needed))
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
