"""`falsify score`: what a logged drive of an exported scenario comes to, beside the prediction."""

import numpy as np

from falsify.commands.results import Score
from falsify.commands.status import Status
from falsify.core.errors import InputError
from falsify.export.logged_point import centred, in_words, possible_points
from falsify.export.logs import on_scenario_clock
from falsify.export.scenario import Export, positions
from falsify.export.settings import ScoreOptions
from falsify.export.wording import what_happens
from falsify.readers.log import read_log
from falsify.report.terminal import console, plain_table, short_path
from falsify.store.run_folder import RunFolder, make_folder, require_unused


def score(options: ScoreOptions) -> Score:
    if options.out:
        require_unused(options.out)
    export = Export.read(options.source)
    driven, began = on_scenario_clock(read_log(options.log), export, options.began)

    from falsify.export import drawing, scoring, templates  # Bad input should not wait for Matplotlib.
    from falsify.report.pictures import data_url

    scenario, expected = export.scenario, export.scenario.expected
    points = possible_points(positions(driven)[0], scenario) if options.point is None else [options.point]
    drives = [centred(driven, point, scenario) for point in points]
    scores = [scoring.score(scenario, export.track, drive, options.tolerance) for drive in drives]
    point, driven, judged = points[0], drives[0], scores[0]
    for other, score in zip(points, scores, strict=True):
        if (score.outcome == "passed") != (judged.outcome == "passed"):
            raise InputError(
                f"Where {options.log} starts does not show which point of the car it holds, and it is {judged.outcome} "
                f"as {in_words(point)} but {score.outcome} as {in_words(other)}. Give point=centre, rear_axle, "
                "front_axle or front_bumper, or the metres ahead of the centre."
            )
    ground = (
        "as given"
        if options.point is not None
        else "by its start"
        if len(points) == 1
        else "a guess, on which no pass depends"
    )
    both = export.trajectory["time"] <= driven["time"][-1]
    logged = scoring.poses_of(driven, export.trajectory["time"][both])[:, :2]
    apart = np.linalg.norm(logged - positions(export.trajectory)[both], axis=1)
    result = {
        "scenario": scenario.name,
        **{key: getattr(judged, key) for key in ("outcome", "cost", "cause", "time")},
        "as_expected": judged.outcome == expected.outcome,
        "expected_outcome": expected.outcome,
        "expected_cost": expected.cost,
        "threshold": scenario.threshold,
        "rms_distance": float(np.sqrt(np.mean(apart**2))),
        "max_distance": float(apart.max()),
        "began": began,
        "point": point,
    }
    figures = [
        ["Cost", f"{judged.cost:.4g}"],
        ["Expected cost", f"{expected.cost:.4g}"],
        ["Fails above", f"{scenario.threshold:.4g}"],
        ["Distance from the prediction", f"{result['rms_distance']:.2f} m RMS, at most {apart.max():.2f} m"],
        ["Set off at", f"{began:.2f} s in the log"],
        ["The log is of", f"{in_words(point)} ({ground})"],
    ]
    happens = what_happens(scenario, judged.outcome, judged.cause, judged.time, judged.cost)
    agreement = (
        "As expected."
        if result["as_expected"]
        else ""
        if judged.outcome == "undecided"
        else "Not as expected."
    )
    shown = driven["time"] <= max(scenario.duration, judged.until)
    picture = drawing.draw(export, ({name: column[shown] for name, column in driven.items()}, judged.time))
    page = templates.filled(
        "score.html",
        scenario=scenario,
        happens=happens,
        agreement=agreement,
        expected=what_happens(scenario, expected.outcome, expected.cause, expected.time, expected.cost),
        drawing=data_url(picture),
        figures=figures,
        log=options.log,
    )
    folder = RunFolder(make_folder(options.out, f"{scenario.name}_score"))
    folder.write_text("report.html", page)
    folder.write_json("score.json", result)

    out = console()
    out.print(plain_table([scenario.name, ""], figures))
    out.print(f"{happens}. {agreement}", style="bold", soft_wrap=True)
    out.print(
        f"Next: open {short_path(folder.path) / 'report.html'} to see it over the prediction.", soft_wrap=True
    )
    statuses = {"passed": Status.DONE, "failed": Status.GATE, "undecided": Status.NO_VERDICT}
    return Score(folder.path, statuses[judged.outcome] if options.gate else Status.DONE, summary=result)
