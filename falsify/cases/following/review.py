"""What a run of `system=acc` adds to its folder: the game's value, the tests, and why each crash was avoidable."""

from typing import Any

import numpy as np

from falsify.analysis.distinct import distinct
from falsify.analysis.review import Review
from falsify.cases.following.grades import by_grade, grade
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem
from falsify.core.settings import Settings

MOST_CRASHES = 12


def review(problem: Problem, settings: Settings, evaluations: Evaluations) -> Review:
    system: Any = problem.system
    game, sampler = system.value(problem.prior), settings.sampler
    files: dict[str, Any] = {"value.npz": game.arrays(system.config.max_gap)}
    value = game.at(evaluations.ev[:, :3])
    room, failed = value + system.threshold, evaluations.failed
    crashed = failed & (evaluations.details["least_gap"] < -system.threshold)
    # Every crash is avoidable, or else its outcome would be `unavoidable`. The value proves more than the
    # witness does: that no lead in the set could have forced a crash from this start.
    proved = room > game.error_at(evaluations.ev[:, :3])
    avoidable = np.select([~crashed, proved], ["not shown", "by the value"], "by full braking")
    columns = {"value": value, "avoidable": avoidable}
    worst = evaluations.worst_failures()[:1000]
    unlike = worst[distinct(system.space.unit(evaluations.ev[worst]))]
    figures = {
        "value_error": game.error,
        "avoidable_by_value": int((crashed & proved).sum()),
        "avoidable_by_braking": int((crashed & ~proved).sum()),
        "worst": [{"id": row} for row in unlike[:MOST_CRASHES].tolist()],
    }
    if band := getattr(sampler, "band", None):
        columns["difficulty"] = grades = grade(room, band)
        figures["difficulty"] = by_grade(evaluations, grades, band)
        tests = system.tests(evaluations.ev) | {"value": value, "difficulty": grades}
        files["tests.npz"] = tests
    seconds = {"solve": game.seconds, "compile": game.compile_seconds}
    return Review(
        {"game": figures}, {name: column[failed] for name, column in columns.items()}, files, seconds
    )
