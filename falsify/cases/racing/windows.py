"""A scenario is a window of the lap: where it opens, and where obstacles may lie in it.

Places along the lap are measured in seconds of the course's speed profile, so that a window of fixed
duration holds its obstacles in a hairpin as well as on a straight.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.ev.inputs import Input, Inputs
from falsify.ev.static import Obstacles, redraw
from falsify.ev.variable import Variable
from falsify.geometry.course import Course
from falsify.geometry.track import at_index, left_normals

RUN_UP = 1.6
"""From the start to the first obstacle [s]: the controller settles before one enters its horizon."""
RUN_OUT = 1.2
"""After the last obstacle [s]: time lost in swerving, and time to leave the track after a swerve."""


@dataclass(frozen=True)
class Stretch:
    """The track's surface from `opens` for `lasts` seconds: a `Region`."""

    course: Course
    opens: float
    lasts: float

    @classmethod
    def of(cls, course: Course, section: tuple[float, float] | None) -> "Stretch":
        """Between two stations [m], or else the whole lap."""
        if section is None:
            return cls(course, 0.0, course.lap_time)
        length, width = course.track.length, course.track.width
        if not all(0 <= end <= length for end in section) or (section[1] - section[0]) % length < width:
            raise InputError(
                f"system.section={list(section)} must be two stations between 0 and {length:.0f} m, at least a "
                "track's width apart. Leave it out for the whole lap."
            )
        opens, closes = np.interp(section, course.track.stations, course.times)
        return cls(course, opens, (closes - opens) % course.lap_time)

    def stations(self) -> Inputs:
        """The scene of a race without obstacles: a place on the stretch, which may count on past the lap's end."""
        track, laps = (
            self.course.track,
            np.array([self.opens, self.opens + self.lasts]) / self.course.lap_time,
        )
        within = np.interp(laps % 1 * self.course.lap_time, self.course.times, track.stations)
        low, high = np.round(within + laps // 1 * track.length, 6).tolist()
        return Inputs.of([Input("station", Variable(low=low, high=high), is_place=True)])

    def time_of(self, points: Array) -> Array:
        """Since the stretch opened, or NaN for points that are not on it."""
        place = self.course.track.locate(points)
        time = (self.course.time_at(place.position) - self.opens) % self.course.lap_time
        return np.where((place.clearance >= 0) & (time <= self.lasts), time, np.nan)

    def contains(self, points: Array) -> Array:
        inside = np.array(self.course.track.near(points))
        inside[inside] = np.isfinite(self.time_of(points[inside]))
        return inside

    @cached_property
    def _rim(self) -> Array:
        within = (self.course.times[:-1] - self.opens + self._slack) % self.course.lap_time
        return self.course.track.edges[:, within <= self.lasts + 2 * self._slack].reshape(-1, 2)

    @property
    def _slack(self) -> float:
        return float(np.diff(self.course.times).max())

    @cached_property
    def low(self) -> Array:
        return self._rim.min(axis=0) - 0.01 * self.course.track.width

    @cached_property
    def high(self) -> Array:
        return self._rim.max(axis=0) + 0.01 * self.course.track.width

    @cached_property
    def _cells(self) -> tuple[float, Array, Array, float]:
        """Squares that cover the surface, in driving order: their side, corners, times, and how long they last."""
        track = self.course.track
        side = track.width / 4
        widest = int(np.ceil(max(track.left.max(), track.right.max()) / side)) + 2
        ring = np.mgrid[-widest : widest + 1, -widest : widest + 1].reshape(2, -1).T
        near = np.floor(track.points[::3] / side).astype(int)[:, None] + ring
        corners = side * np.unique(near[..., 0] + 1j * near[..., 1]).view(float).reshape(-1, 2)
        place = track.locate(corners + side / 2)
        times = (self.course.time_at(place.position) - self.opens) % self.course.lap_time
        order = np.flatnonzero(place.clearance > -side)
        order = order[np.argsort(times[order], kind="stable")]
        # Across the inside of a hairpin, the nearest point of the centre line jumps by about two widths.
        return side, corners[order], times[order], 2.5 * track.width / self.course.speed.min()

    def draw(self, rng: np.random.Generator, opens: Array, lasts: Array) -> tuple[Array, Array]:
        """A point uniformly on the surface within each span of time, and its time."""
        side, corners, times, slack = self._cells
        lap = self.course.lap_time
        times = np.concatenate([times + turn * lap for turn in range(-2, 3)])
        first = np.searchsorted(times, opens - slack)
        last = np.minimum(np.searchsorted(times, opens + lasts + slack), first + len(corners))

        def draw(rows: Array) -> tuple[Array, Array]:
            points = corners[rng.integers(first[rows], last[rows]) % len(corners)]
            points = points + side * rng.random(points.shape)
            time = self.time_of(points)
            return np.column_stack([points, time]), (time - opens[rows]) % lap <= lasts[rows]

        drawn = redraw(len(opens), (3,), draw)
        return drawn[:, :2], drawn[:, 2]


def first_and_spread(times: Array, lap: float) -> tuple[Array, Array]:
    """The start and the length of the shortest part of the lap that holds each row of times (n, k)."""
    ordered = np.sort(times, axis=1)
    gaps = np.diff(ordered, axis=1, prepend=ordered[:, -1:] - lap)
    return ordered[np.arange(len(times)), gaps.argmax(axis=1)], lap - gaps.max(axis=1)


@dataclass(frozen=True)
class WindowObstacles(Obstacles):
    """The first obstacle lies anywhere on the stretch, and the others within `reach` seconds after it."""

    region: Stretch
    reach: float

    def features(self, ev: Array) -> Mapping[str, Array]:
        course = self.region.course
        place = course.track.locate(ev)
        first = course.index_at(first_and_spread(course.time_at(place.position), course.lap_time)[0])
        index = first.astype(int) % len(course.line)
        depths = {"innermost": place.clearance.max(axis=1), "outermost": place.clearance.min(axis=1)}
        return {
            "first obstacle's place on the lap [m]": course.track.stations[index],
            "track's curvature there [1/m]": np.abs(course.curvature[index]),
            **{f"{name} obstacle to edge [m]": depth for name, depth in list(depths.items())[: ev.shape[1]]},
        } | self.spacing(ev)

    def admits(self, ev: Array) -> Array:
        return first_and_spread(self.region.time_of(ev), self.region.course.lap_time)[1] <= self.reach

    def relocated(self, rng: np.random.Generator, ev: Array) -> Array:
        """Each obstacle keeps its offset from the centre line, and its distance along it from the others."""
        stretch, track = self.region, self.region.course.track
        place = track.locate(ev)
        target = stretch.course.index_at(stretch.opens + stretch.lasts * rng.random((len(ev), 1)))
        index = target + place.position - place.position[:, :1]
        return at_index(track.points, index) + place.offset[..., None] * at_index(
            left_normals(track.points), index
        )

    def complete(self, rng: np.random.Generator, given: Array) -> Array:
        stretch, count, lap = self.region, len(given), self.region.course.lap_time
        if given.shape[1]:
            # Any window that holds the given obstacles will do: new ones may come before them as well as after.
            first, spread = first_and_spread(stretch.time_of(given), lap)
            opens = first - rng.random(count) * (self.reach - spread)
        else:
            point, opens = self._draw_first(rng, count)
            given = point[:, None]
        more = len(self.low) - given.shape[1]
        rest = stretch.draw(rng, np.repeat(opens, more), np.full(count * more, self.reach))[0]
        return np.concatenate([given, rest.reshape(count, more, 2)], axis=1)

    def _draw_first(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Near the end of a stretch few arrangements fit behind a first obstacle, so it is seldom there."""
        stretch = self.region
        whole_lap = stretch.lasts >= stretch.course.lap_time

        def draw(rows: Array) -> tuple[Array, Array]:
            points, times = stretch.draw(rng, np.zeros(len(rows)), np.full(len(rows), stretch.lasts))
            room = np.minimum((stretch.lasts - times) / min(self.reach, stretch.lasts), 1)
            kept = whole_lap | (rng.random(len(rows)) < room ** (len(self.low) - 1))
            return np.column_stack([points, times]), kept

        drawn = redraw(count, (3,), draw)
        return drawn[:, :2], drawn[:, 2]
