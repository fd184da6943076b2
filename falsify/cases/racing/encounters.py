"""When the car meets a scenario's obstacles: where it starts, when it is past them, and whether it can be."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from falsify.cases.racing.windows import RUN_UP, first_and_spread
from falsify.core.arrays import Array
from falsify.geometry.course import Course
from falsify.geometry.track import at_index
from falsify.vehicles.single_track import Vehicle

CLEARED = 0.3
"""So long after an obstacle's centre, the car is past it [s]."""


@dataclass(frozen=True)
class Encounters:
    """Scenarios have the obstacles' centres as `ev` (n, k, 2), with `present` (n, k) and `start_index` (n,)."""

    course: Course
    car: Vehicle
    radius: float
    duration: float

    def start_index(self, centres: Array, lead: float) -> Array:
        """Of the track's point `lead` seconds before the first obstacle."""
        times, touching = self._places(centres)
        # Obstacles that cannot touch the track have no say in where the window opens, unless none can.
        leading = np.take_along_axis(times, touching.argmax(axis=1)[:, None], axis=1)
        first = first_and_spread(np.where(touching, times, leading), self.course.lap_time)[0]
        return self.course.index_at(first - lead).astype(int) % len(self.course.line)

    def goal(self, scenarios: Mapping[str, Array], within: float) -> Array:
        """The index on the track at which the car is past every obstacle due within this time of its start."""
        times, touching = self._places(scenarios["ev"])
        course, start = self.course, scenarios["start_index"]
        began = course.time_at(start)
        due = np.where(touching & scenarios["present"], (times - began[:, None]) % course.lap_time, 0)
        laps, past = np.divmod(np.where(due < within, due, 0).max(axis=1) + CLEARED, course.lap_time)
        return start + laps * len(course.line) + (course.index_at(began + past) - start) % len(course.line)

    def index_after(self, start: Array, seconds: float) -> Array:
        """Where the plan is so long after these indices, counting on past the lap's end."""
        course = self.course
        return start + (course.index_at(course.time_at(start) + seconds) - start) % len(course.line)

    def along_and_across(self, scenarios: Mapping[str, Array]) -> Array:
        """Each obstacle's index, counting on from the start, and its offset from the course's line (n, k, 2)."""
        course, centres, start = self.course, scenarios["ev"], scenarios["start_index"][:, None]
        index = course.track.locate(centres).position
        offset = np.sum((centres - at_index(course.line, index)) * at_index(course.normal, index), axis=-1)
        ahead = np.where(scenarios["present"], start + (index - start) % len(course.line), 1e9)
        return np.stack([ahead, offset], axis=-1)

    def unavoidable(self, scenarios: Mapping[str, Array], widths: Array) -> Array:
        """No gap of so many car widths (n,) is left, or an obstacle is so near the start that there is no run-up."""
        times, touching = self._places(scenarios["ev"])
        began, behind = (
            self.course.time_at(scenarios["start_index"]),
            self.car.length / self.course.speed.min(),
        )
        due = (times - began[:, None] + behind) % self.course.lap_time - behind
        counted = scenarios["present"] & touching & (due < self.duration)
        too_soon = (counted & (due < RUN_UP / 2)).any(axis=1)
        return too_soon | self._blocked(scenarios["ev"], counted, widths * self.car.width)

    def _places(self, centres: Array) -> tuple[Array, Array]:
        """The obstacles' times along the lap, and which of them reach onto the track."""
        place = self.course.track.locate(centres)
        nearest = place.clearance == place.clearance.max(axis=1, keepdims=True)
        return self.course.time_at(place.position), (place.clearance > -self.radius) | nearest

    @cached_property
    def _edges(self) -> list[KDTree]:
        """Each with four points to a segment."""
        edges, shares = self.course.track.edges, np.linspace(0, 1, 4, endpoint=False)
        dense = edges[:, :, None] + shares[:, None] * (np.roll(edges, -1, axis=1) - edges)[:, :, None]
        return [KDTree(edge.reshape(-1, 2)) for edge in dense]

    def _blocked(self, centres: Array, counted: Array, needed: Array) -> Array:
        """Whether a chain of the counted obstacles (n, k), with no gap as wide as is needed (n,), joins the edges."""
        limit = self.radius + needed[:, None]
        left, right = (
            counted & (edge.query(centres, distance_upper_bound=limit.max())[0] < limit)
            for edge in self._edges
        )
        rows = np.flatnonzero(left.any(axis=1) & right.any(axis=1))
        apart = np.linalg.norm(centres[rows, :, None] - centres[rows, None], axis=-1)
        linked = (apart < limit[rows, None] + self.radius) & counted[rows, None]
        reached = left[rows]
        while ((further := (reached[:, :, None] & linked).any(axis=1)) & ~reached).any():
            reached = reached | further
        blocked = np.zeros(len(centres), dtype=bool)
        blocked[rows] = (reached & right[rows]).any(axis=1)
        return blocked
