"""`discovery.json`: when a run did its simulations, and when it found its distinct failures.

It is kept apart from the evaluations, which the clock must not enter.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from falsify.core.arrays import Array
from falsify.store.run_folder import RunFolder

NAME = "discovery.json"
MOST_POINTS = 200


@dataclass
class Discovery:
    clock: list[tuple[int, float]] = field(default_factory=lambda: [(0, 0.0)])
    """Simulations done, and seconds of searching."""
    distinct: list[tuple[int, int]] = field(default_factory=list)
    """Simulations done, and distinct failures among them."""

    @classmethod
    def read(cls, folder: RunFolder) -> Self | None:
        """None if it is missing or damaged: no result rests on it."""
        try:
            content: Any = folder.read_json(NAME, quiet=True)
            clock = [(int(done), float(seconds)) for done, seconds in content["clock"]]
            return cls(clock or [(0, 0.0)], [(int(done), int(count)) for done, count in content["distinct"]])
        except (KeyError, TypeError, ValueError, OverflowError):
            return None

    def write(self, folder: RunFolder) -> None:
        content = {"clock": _thinned(self.clock), "distinct": _thinned(self.distinct)}
        folder.write_json(NAME, content, indent=None)

    def rewound(self, simulations: int) -> "Discovery":
        """To carry on from so many simulations."""
        marks = [mark for mark in self.clock if mark[0] < simulations]
        return Discovery([*marks, (simulations, float(np.interp(simulations, *np.array(self.clock).T)))])

    def advance(self, done: int, seconds: float) -> None:
        """With the seconds since the last call. Stored results are on the clock already."""
        known, before = self.clock[-1]
        if done > known:
            self.clock.append((done, round(before + seconds, 6)))

    def found(self, ids: Array) -> None:
        """The distinct failures' rows, in order."""
        self.distinct = list(zip((ids + 1).tolist(), range(1, len(ids) + 1), strict=True))

    def by_simulations(self, simulations: Array) -> Array:
        done, count = np.array([(0, 0), *self.distinct]).T
        return count[np.searchsorted(done, simulations, side="right") - 1]

    def by_seconds(self, seconds: Array) -> Array:
        done, times = np.array(self.clock).T
        return self.by_simulations(np.interp(seconds, times, done))


def _thinned(points: list[Any]) -> list[Any]:
    rows = np.unique(np.linspace(0, len(points) - 1, min(len(points), MOST_POINTS)).round().astype(int))
    return [points[row] for row in rows]
