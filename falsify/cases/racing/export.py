"""`system=mppi` on the target."""

import math
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from falsify.cases.racing.lap import Lap
from falsify.cases.racing.system import Race
from falsify.cases.racing.windows import RUN_OUT, RUN_UP
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.export.scenario import Layout, Trajectory, at_times, rows, timed
from falsify.export.stage import Alternatives, Stage, changed, circles, driven, dumped, moved_obstacles
from falsify.geometry.track import Track, at_index
from falsify.vehicles.single_track import VEHICLES

LAUNCH, RUN_UPS = 0.35, (1.0, 2.5)
"""A run-up lasts until this share of the vehicle's acceleration gives the top speed, within these bounds [s]."""


def natural_scale(source: Race, vehicle: str) -> float:
    """The gaps that matter are measured in widths of the car."""
    return VEHICLES[vehicle].width / source.car.width


class RaceStage(Stage, Race):
    judged_by = ("no_collision", "on_track")

    def __init__(self, source: Race, vehicle: str, scale: float) -> None:
        car, track, config = VEHICLES[vehicle], source.course.track, source.settings.system
        self.scale, self.margin, self._source = scale, 0.15 * car.width, source
        self.track = Track(scale * track.points, scale * track.right, scale * track.left)
        if (narrowest := (self.track.left + self.track.right).min()) < 1.5 * car.width:
            raise InputError(
                f"At a scale of {scale:.3g} the track narrows to {narrowest:.2f} m, too little for a car "
                f"{car.width} m wide. Use a larger floor or scale, or search on a track that fits."
            )
        # Another vehicle uses the same share of its grip in each bend. A smaller floor slows it in proportion.
        natural, speed = natural_scale(source, vehicle), float(source.course.speed.max())
        if vehicle != source.vehicle:
            speed = min(speed * math.sqrt(natural * car.friction / source.car.friction), car.cruise)
        speed = max(speed * min(scale / natural, 1.0), 0.5)
        pace = scale * source.course.speed.max() / speed
        self._lead_in = math.ceil(np.clip(speed / (LAUNCH * car.max_accel), *RUN_UPS) / config.dt)
        # At a slower pace an opponent takes longer, and so does the stretch between the obstacles.
        between = max(config.steps - (RUN_UP + RUN_OUT) / config.dt, 0)
        self._window = round(
            config.steps * pace if source.moving else config.steps + between * max(pace - 1, 0)
        )
        steps = self._lead_in + self._window
        system = {"vehicle": vehicle, "speed": speed, "steps": steps, "threshold": scale * config.threshold}
        ev = {"radius": scale * source.radius} | (
            {"points": steps + 1, "speed": None} if source.moving else {}
        )
        plain = {"track": None, "track_width": None, "reverse": False, "section": None}
        Race.__init__(self, changed(source.settings, system=system | plain, ev=ev), self.track)
        self.run_up, self.crawl = self._lead_in * config.dt, float(self.world.crawl)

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
            scenario = self.scenarios(
                self._empty_track(self.lap.starts[index], float(index)), np.array([index])
            )
            end = self.run(scenario, ("indices",))["indices"][0, self._lead_in - 1]
            reached.append((course.time_at(np.nan_to_num(end)) - course.time_at(index)) % course.lap_time)
        return min(float(np.median(reached)), self.run_up)

    def carry(self, ev: Array) -> Array:
        return (
            np.array([self._from_rest(self.scale * path) for path in ev]) if self.moving else self.scale * ev
        )

    def _from_rest(self, path: Array) -> Array:
        """The opponent has a run-up too: along the track, at an even acceleration."""
        path = at_times(
            np.column_stack([np.linspace(0, 1, len(path)), path]), np.linspace(0, 1, self._window + 1)
        )
        course, index = self.course, self.course.track.locate(path[0]).position
        stride = np.linalg.norm(path[1] - path[0]) / at_index(course.spacing, index)
        before = index - stride * self._lead_in / 2 * (1 - np.linspace(0, 1, self._lead_in + 1) ** 2)
        line, normal = at_index(course.line, before), at_index(course.normal, before)
        lead_in = line + ((path[0] - line[-1]) @ normal[-1]) * normal
        return np.vstack([lead_in[:-1] + path[0] - lead_in[-1], path])

    def context(self, ev: Array, variation: Variation) -> dict[str, Array]:
        window = Race.context(self, ev[:, self._lead_in :] if self.moving else ev, variation)
        time = self.course.time_at(window["start_index"]) - self._gained
        index = self.course.index_at(time).astype(int) % len(self.course.line)
        return window | {"ev": ev, "start": self.lap.starts[index], "start_index": index.astype(float)}

    def pinned(self, anchor: Array, ev: Array, variation: Variation) -> dict[str, Array]:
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

    def play(self, anchor: Array, ev: Array, noise_seed: Array) -> tuple[Layout, Trajectory]:
        context, outputs = self._outputs(anchor, ev, noise_seed, ("states",))
        start, dt = context["start"][0], self.world.dt
        layout = Layout(
            kind="opponent" if self.moving else "obstacles",
            vehicle=self.settings.system.vehicle,
            scale=self.scale,
            start=rows(start[:3]),
            obstacles=[] if self.moving else rows(circles(ev[0], self.radius)),
            dt=dt,
            duration=round(self.duration, 9),
            run_up=round(self.run_up, 9),
            threshold=self.threshold,
            finish=0.0 if self.moving else self._finish(context["ev"][0], context["start_index"][0]),
            opponent_radius=self.radius * self.moving,
            opponent=timed(ev[0], dt) if self.moving else [],
            settings=dumped(self.settings),
        )
        return layout, driven(start, outputs["states"][0], dt)

    def _finish(self, centres: Array, index: float) -> float:
        """A car's length past the last obstacle that the scenario's time reaches."""
        course, track = self.course, self.course.track
        place = track.locate(centres)
        due = (course.time_at(place.position) - course.time_at(np.array(index))) % course.lap_time
        met = (place.clearance > -self.radius) & (due < self.duration - self._gained - RUN_OUT / 2)
        ahead = (place.position - index) % len(track.points) * track.length / len(track.points)
        return round(float(ahead[met].max(initial=0)) + self.radius + self.car.length, 3)
