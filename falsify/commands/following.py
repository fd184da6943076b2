"""What a run of `system=acc` adds to its folder: the game's value, the tests, and why each crash was avoidable."""

from typing import Any

import numpy as np

from falsify.commands.recording import Recording
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.game.grades import by_grade, grade
from falsify.metrics.distinct import distinct

MOST_CRASHES = 12


def review(run: Recording, evaluations: Evaluations) -> tuple[dict[str, Any], dict[str, Array]]:
    """More entries for the summary, and more columns for failures.csv. Other systems have none."""
    if run.settings.system.name != "acc":
        return {}, {}
    system: Any = run.problem.system
    game, sampler = system.value(run.problem.prior), run.settings.sampler
    run.seconds["solve"] = game.seconds
    run.seconds["compile"] += game.compile_seconds
    run.folder.write_arrays("value.npz", game.arrays(system.config.max_gap))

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
        run.folder.write_arrays("tests.npz", tests)
    return {"game": figures}, {name: column[failed] for name, column in columns.items()}
