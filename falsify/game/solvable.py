"""A system whose game can be solved, and what that adds to a run: the value, graded tests and proofs."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from falsify.analysis.distinct import distinct
from falsify.analysis.review import Review
from falsify.closed_loop.system import ClosedLoop
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.prior import Prior
from falsify.core.problem import Problem
from falsify.core.settings import Settings
from falsify.search.settings import GameConfig
from falsify.solvers.grid import Grid, nearest

GRADES = np.array(["hard", "medium", "easy"])
MOST_SHOWN, MOST_COMPARED = 12, 1000
"""The summary lists so many unlike failures, chosen from so many of the worst."""


@dataclass(frozen=True)
class ValueFunction:
    """V: the least margin that the best controller can guarantee."""

    grid: Grid
    errors: Array
    """A margin for V's error at each node."""
    error: float
    """The one figure that stands for them."""
    seconds: dict[str, float]
    """That solving took, by stage."""

    @abstractmethod
    def at(self, states: Array) -> Array:
        """V at states (n, dimensions) within the grid."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """What value.npz holds."""

    def error_at(self, states: Array) -> Array:
        return self.errors[nearest(self.grid, states)]


class Solvable(ClosedLoop):
    """Its EVs begin with the state at the start, and its cost is minus the least margin."""

    dimensions: int
    least_margin: str
    """The detail that holds it."""
    by_witness: str
    """What failures.csv says of a failure that only the witness shows to be avoidable."""

    @abstractmethod
    def value(self, prior: Prior) -> ValueFunction: ...

    @abstractmethod
    def starts(self, prior: Prior, shares: Array, band: tuple[float, float]) -> tuple[Array, Array]:
        """Candidates for tests and their margins, placed by shares (n, dimensions). They may miss the band."""

    @abstractmethod
    def attack(self, prior: Prior, states: Array) -> Array:
        """The latent points in which the disturbance plays optimally from these states."""

    @abstractmethod
    def tests(self, ev: Array) -> dict[str, Array]:
        """Scenarios with their witnesses, as tests.npz holds them."""

    @abstractmethod
    def band_advice(self) -> str:
        """What to change if the band holds no test."""

    def review(self, problem: Problem, settings: Settings, evaluations: Evaluations) -> Review:
        game, starts = self.value(problem.prior), evaluations.ev[:, : self.dimensions]
        files: dict[str, Mapping[str, Array]] = {"value.npz": game.arrays()}
        value, failed = game.at(starts), evaluations.failed
        room = value + self.threshold
        lost = failed & (evaluations.details[self.least_margin] <= -self.threshold)
        # The witness passed all of these, or they would be no failures. The value proves more than it does: that
        # no disturbance in the set could have forced a loss from this start.
        proved = room > game.error_at(starts)
        avoidable = np.select([~lost, proved], ["not shown", "by the value"], self.by_witness)
        columns = {"value": value, "avoidable": avoidable}
        worst = evaluations.worst_failures()[:MOST_COMPARED]
        unlike = worst[distinct(self.space.unit(evaluations.ev[worst]))]
        figures: dict[str, Any] = {
            "value_error": game.error,
            "avoidable_by_value": int((lost & proved).sum()),
            "avoidable_by_braking": int((lost & ~proved).sum()),
            "worst": [{"id": row} for row in unlike[:MOST_SHOWN].tolist()],
        }
        if isinstance(settings.sampler, GameConfig):
            edges = np.linspace(*settings.sampler.band, len(GRADES) + 1).tolist()
            columns["difficulty"] = grades = GRADES[np.digitize(room, edges[1:-1])]
            figures["difficulty"] = {
                name: {"room_from": low, "room_to": high} | self._figures(evaluations[grades == name])
                for name, low, high in zip(GRADES.tolist(), edges, edges[1:], strict=False)
            }
            files["tests.npz"] = self.tests(evaluations.ev) | {"value": value, "difficulty": grades}
        of_failures = {name: column[failed] for name, column in columns.items()}
        return Review({"game": figures}, of_failures, files, game.seconds)

    def _figures(self, tests: Evaluations) -> dict[str, Any]:
        """A test that erred counts as not passed."""
        details = tests[tests.judged].details
        margins = details[self.least_margin]
        impacts = details["impact_speed"][margins < 0] if "impact_speed" in details else np.empty(0)
        return {
            "tests": len(tests),
            "failures": int(tests.failed.sum()),
            "pass_rate": float(np.mean(tests.judged & ~tests.failed)) if len(tests) else None,
            "least_gap": float(margins.min()) if len(margins) else None,
            "median_least_gap": float(np.median(margins)) if len(margins) else None,
            "mean_impact_speed": float(impacts.mean()) if len(impacts) else None,
            "max_impact_speed": float(impacts.max()) if len(impacts) else None,
        }
