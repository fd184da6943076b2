"""How a given car would drive a track: a smooth line, the room beside it, and a speed profile."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from falsify.core.arrays import Array
from falsify.geometry.track import Track, left_normals


@dataclass(frozen=True)
class Course:
    """Every array has a row for each of the track's points, which are evenly spaced."""

    track: Track
    line: Array
    normal: Array
    spacing: Array
    curvature: Array
    room: Array
    """From the line to the left and to the right edge (n, 2)."""
    speed: Array

    @classmethod
    def plan(cls, track: Track, top_speed: float, lateral: float, longitudinal: float) -> Self:
        """The fastest profile within these accelerations [m/s^2]."""
        per_width = track.width * len(track.points) / track.length
        middle = track.points + ((track.left - track.right) / 2)[:, None] * left_normals(track.points)
        line = gaussian_filter1d(middle, 0.3 * per_width, axis=0, mode="wrap")
        normal = left_normals(line)
        spacing = np.linalg.norm(np.roll(line, -1, axis=0) - np.roll(line, 1, axis=0), axis=1) / 2
        before, after = np.roll(normal, 1, axis=0), np.roll(normal, -1, axis=0)
        curvature = (before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]) / (2 * spacing)

        room = np.zeros((2, len(line)))
        for _ in range(5):  # Sphere tracing: the clearance is a step that cannot cross the edge.
            room += track.locate(line + (room * [[1], [-1]])[..., None] * normal).clearance

        sharpest = maximum_filter1d(np.abs(curvature), 3, mode="wrap")
        limit = np.tile(np.minimum(top_speed**2, lateral / np.maximum(sharpest, 1e-9)), 3)
        gain = 2 * longitudinal * np.cumsum(np.tile(spacing, 3))
        speeding_up = np.minimum.accumulate(limit - gain) + gain
        braking = np.minimum.accumulate((limit + gain)[::-1])[::-1] - gain
        speed = np.sqrt(np.minimum(speeding_up, braking)[len(line) : 2 * len(line)])
        return cls(track, line, normal, spacing, curvature, room.T, speed)

    @cached_property
    def times(self) -> Array:
        """When the profile reaches each point, and last the lap's end: (n + 1,)."""
        return np.concatenate([[0.0], np.cumsum(self.spacing / self.speed)])

    @property
    def lap_time(self) -> float:
        return float(self.times[-1])

    def time_at(self, index: Array) -> Array:
        return np.interp(index % len(self.line), np.arange(len(self.times)), self.times)

    def index_at(self, time: Array) -> Array:
        return np.interp(time % self.lap_time, self.times, np.arange(len(self.times)))
