"""How hard each test is, and how the controller did at each grade."""

from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations

GRADES = np.array(["hard", "medium", "easy"])


def _edges(band: tuple[float, float]) -> Array:
    return np.linspace(*band, len(GRADES) + 1)


def grade(room: Array, band: tuple[float, float]) -> Array:
    """By thirds of the band. `room` is the value, counted from the edge of failure."""
    return GRADES[np.digitize(room, _edges(band)[1:-1])]


def by_grade(evaluations: Evaluations, grades: Array, band: tuple[float, float]) -> dict[str, dict[str, Any]]:
    """A test that erred counts as not passed."""
    figures, edges = {}, _edges(band).tolist()
    for number, name in enumerate(GRADES.tolist()):
        tests = evaluations[grades == name]
        gaps, impacts = (tests.details[key][tests.judged] for key in ("least_gap", "impact_speed"))
        impacts = impacts[gaps < 0]
        figures[name] = {
            "room_from": edges[number],
            "room_to": edges[number + 1],
            "tests": len(tests),
            "failures": int(tests.failed.sum()),
            "pass_rate": float(np.mean(tests.judged & ~tests.failed)) if len(tests) else None,
            "least_gap": float(gaps.min()) if len(gaps) else None,
            "median_least_gap": float(np.median(gaps)) if len(gaps) else None,
            "mean_impact_speed": float(impacts.mean()) if len(impacts) else None,
            "max_impact_speed": float(impacts.max()) if len(impacts) else None,
        }
    return figures
