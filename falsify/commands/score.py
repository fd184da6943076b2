"""`falsify score`: what a logged drive of an exported scenario comes to, beside the prediction."""

from pathlib import Path
from typing import Any

import numpy as np

from falsify.commands.results import Score
from falsify.commands.status import Status
from falsify.core.errors import InputError
from falsify.export import scoring
from falsify.export.exporter import exporter_of
from falsify.export.logs import centred, on_scenario_clock, possible_points
from falsify.export.scenario import Export, Trajectory, positions
from falsify.export.scoring import poses_of
from falsify.export.settings import Point, ScoreOptions
from falsify.export.templates import render
from falsify.readers.log import read_log
from falsify.report.terminal import console, plain_table, short_path
from falsify.store.run_folder import RunFolder, make_folder, require_unused

STATUSES = {"passed": Status.DONE, "failed": Status.GATE, "undecided": Status.NO_VERDICT}


def score(options: ScoreOptions) -> Score:
    if options.out:
        require_unused(options.out)
    export = Export.read(options.source)
    log, began = on_scenario_clock(read_log(options.log), export, options.began)
    scenario = export.scenario
    exporter = exporter_of(scenario.system)
    points = possible_points(positions(log)[0], scenario) if options.point is None else [options.point]
    drives = [centred(log, point, scenario) for point in points]
    scores = [exporter.score(scenario, export.track, drive, options.tolerance) for drive in drives]
    point, driven, judged = points[0], drives[0], scores[0]
    for other, as_other in zip(points, scores, strict=True):
        if (as_other.outcome == "passed") != (judged.outcome == "passed"):
            raise InputError(
                f"Where {options.log} starts does not show which point of the car it holds, and it is {judged.outcome} "
                f"as {_in_words(point)} but {as_other.outcome} as {_in_words(other)}. Give point=centre, rear_axle, "
                "front_axle or front_bumper, or the metres ahead of the centre."
            )
    result = compared(export, driven, judged) | {"began": began, "point": point}
    found = "a guess, on which no pass depends" if len(points) > 1 else "by its start"
    figures = [
        ["Set off at", f"{began:.2f} s in the log"],
        ["The log is of", f"{_in_words(point)} ({found if options.point is None else 'as given'})"],
    ]
    folder = RunFolder(make_folder(options.out, f"{scenario.name}_score"))
    figures, verdict = write_page(folder, export, driven, judged, figures, options.log)
    folder.write_json("score.json", result)

    out = console()
    out.print(plain_table([scenario.name, ""], figures))
    out.print(verdict, style="bold", soft_wrap=True)
    report = short_path(folder.path) / "report.html"
    out.print(f"Next: open {report} to see it over the prediction.", soft_wrap=True)
    return Score(folder.path, STATUSES[judged.outcome] if options.gate else Status.DONE, summary=result)


def compared(export: Export, driven: Trajectory, judged: scoring.Score) -> dict[str, Any]:
    """What score.json says of a drive, beside the prediction."""
    scenario, expected = export.scenario, export.scenario.expected
    both = export.trajectory["time"] <= driven["time"][-1]
    logged = poses_of(driven, export.trajectory["time"][both])[:, :2]
    apart = np.linalg.norm(logged - positions(export.trajectory)[both], axis=1)
    return {
        "scenario": scenario.name,
        **{key: value for key, value in judged._asdict().items() if key != "until"},
        "as_expected": judged.outcome == expected.outcome,
        "expected_outcome": expected.outcome,
        "expected_cost": expected.cost,
        "threshold": scenario.threshold,
        "rms_distance": float(np.sqrt(np.mean(apart**2))),
        "max_distance": float(apart.max()),
    }


def write_page(
    folder: RunFolder,
    export: Export,
    driven: Trajectory,
    judged: scoring.Score,
    more: list[list[str]],
    log: Path,
) -> tuple[list[list[str]], str]:
    """With `more` figures. Returns all of them, and the verdict in words."""
    from falsify.report.pictures import data_url  # Bad input should not wait for Matplotlib.

    scenario, expected, result = export.scenario, export.scenario.expected, compared(export, driven, judged)
    exporter = exporter_of(scenario.system)
    figures = [
        ["Cost", f"{judged.cost:.4g}"],
        ["Expected cost", f"{expected.cost:.4g}"],
        ["Fails above", f"{scenario.threshold:.4g}"],
        [
            "Distance from the prediction",
            "{rms_distance:.2f} m RMS, at most {max_distance:.2f} m".format(**result),
        ],
        *more,
    ]
    happens = exporter.describe(scenario, judged)
    agreement = {expected.outcome: "As expected.", "undecided": ""}.get(judged.outcome, "Not as expected.")
    shown = driven["time"] <= max(scenario.duration, judged.until)
    picture = exporter.draw(export, {name: column[shown] for name, column in driven.items()}, judged.time)
    page = render(
        "export/score.html",
        scenario=scenario,
        happens=happens,
        agreement=agreement,
        expected=exporter.describe(scenario, expected),
        drawing=data_url(picture),
        figures=figures,
        log=log,
    )
    folder.write_text("report.html", page)
    return figures, f"{happens}. {agreement}"


def _in_words(point: Point) -> str:
    if isinstance(point, str):
        return f"the {point.replace('_', ' ')}"
    return f"a point {abs(point):g} m {'ahead of' if point > 0 else 'behind'} the centre"
