"""A track's corners, numbered from the start, and the failures in each."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from falsify.cases.racing.windows import first_and_spread
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.geometry.course import Course

SMOOTHING = 0.7
"""Of the curvature, in track widths. A shorter wiggle of the centre line needs no steering."""
BENT = 0.6
"""A corner is more curved than this share of the lap's mean, so the rule holds for tracks of any size."""
LEAST_TURN = np.radians(20)
"""A bend that turns less is a kink in a straight."""


class Corner(NamedTuple):
    """Stations are in metres along the lap. One that spans the start has its exit before its entry."""

    entry: float
    apex: float
    exit: float
    turn: float
    """In radians, positive to the left."""


@dataclass(frozen=True)
class Corners:
    corners: list[Corner]
    """In the order of their apexes."""
    length: float
    """Of the lap."""

    @classmethod
    def of(cls, course: Course) -> Self:
        track, count = course.track, len(course.line)
        sigma = SMOOTHING * track.width * count / track.length
        turning = gaussian_filter1d(course.curvature * course.spacing, sigma, mode="wrap")
        side = np.sign(turning) * (np.abs(turning) > BENT * np.abs(turning).mean())
        if not len(starts := np.flatnonzero(side != np.roll(side, 1))):  # A ring is all one corner.
            return cls([Corner(0.0, track.length / 2, track.length, float(turning.sum()))], track.length)
        corners = []
        for start, end in zip(starts, np.append(starts[1:], starts[0] + count), strict=True):
            turned = np.cumsum(turning.take(np.arange(start, end), mode="wrap"))
            if side[start] and abs(turned[-1]) >= LEAST_TURN:
                apex = start + np.searchsorted(turned / turned[-1], 0.5)
                entry, middle, exit_ = track.stations[np.array([start, apex, end]) % count].tolist()
                corners.append(Corner(entry, middle, exit_, float(turned[-1])))
        return cls(sorted(corners, key=lambda corner: corner.apex), track.length)

    def names(self, stations: Array) -> Array:
        """For each station its corner, or the straight by the corner that it leads to."""
        if not self.corners:
            return np.full(len(stations), "the lap")
        entries, exits = np.array([(corner.entry, corner.exit) for corner in self.corners]).T
        spans = np.where(exits > entries, exits - entries, exits - entries + self.length)
        inside = (stations[:, None] - entries) % self.length < spans
        ahead = ((entries - stations[:, None]) % self.length).argmin(axis=1)
        number = np.where(inside.any(axis=1), inside.argmax(axis=1), ahead) + 1
        return np.char.add(
            np.where(inside.any(axis=1), "corner ", "straight before corner "), number.astype(str)
        )

    def group(self, evaluations: Evaluations) -> list[dict[str, Any]]:
        """The failures by where they happen, with the place that has most first."""
        ids = evaluations.worst_failures()
        stations, kinds = (evaluations.details[key][ids] for key in ("station", "cause"))
        names, groups = self.names(stations), []
        for name, count in Counter(names.tolist()).most_common():
            rows = names == name
            first, spread = first_and_spread(stations[rows][None], self.length)
            groups.append(
                {
                    "place": name,
                    "from": float(first[0]),
                    "to": float((first[0] + spread[0]) % self.length),
                    "failures": count,
                    "kinds": dict(Counter(kinds[rows].tolist()).most_common()),
                    "worst": int(ids[rows][0]),
                }
            )
        return groups
