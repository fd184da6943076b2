"""Writing the folders of chosen failures."""

import csv
import json
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from falsify.cases.following import openscenario
from falsify.cases.racing.export import RaceStage
from falsify.export import autorally, f1tenth, placement
from falsify.export.drawing import draw
from falsify.export.scenario import Export, Scenario, write_centre_line, write_columns
from falsify.export.selection import Pair
from falsify.export.stage import Stage
from falsify.export.templates import fill
from falsify.export.wording import what_happens
from falsify.report.pictures import data_url

Write = Callable[[Path, Path, Export], None]
"""A target's own files, into a folder that will later lie at a second path."""
MOST_LISTED = 7


def target_writer(target: str, stage: Stage) -> Write:
    if target == "openscenario":
        return openscenario.write
    course = stage.course if isinstance(stage, RaceStage) else None
    return (f1tenth.Writer(course) if target == "f1tenth" else autorally.Writer(course)).write


def exports_of(pair: Pair, stage: Stage, **heading: Any) -> Iterator[Export]:
    for role, take in (("failure", pair.failure), ("control", pair.control)):
        if take:
            own = {"id": pair.id, "role": role, "mode": pair.mode, "type": pair.type, "frame": pair.frame}
            own |= {"expected": take.expected, "change": take.change, "control": pair.control is not None}
            yield Export(
                Scenario.model_validate(dict(take.layout) | own | heading), take.trajectory, stage.track
            )


def write_all(out: Path, location: Path, exports: Sequence[Export], write: Write) -> None:
    """`location` is where the folders will later lie."""
    for export in exports:
        name = export.scenario.name
        (folder := out / name).mkdir()
        write(folder, location / name, export)
        _write_common(folder, location / name, export)


def _write_common(folder: Path, home: Path, export: Export) -> None:
    scenario, trajectory = export.scenario, export.trajectory
    text = json.dumps(scenario.model_dump(mode="json"), indent=2, allow_nan=False)
    text = re.sub(r"\[\n[-+\d\s.,e]*\]", lambda numbers: json.dumps(json.loads(numbers[0])), text)
    (folder / "scenario.json").write_text(text + "\n", encoding="utf-8")
    write_columns(folder / "trajectory.csv", trajectory)
    things = []
    if scenario.kind != "following":
        for name, table in (("path", scenario.path), ("opponent", scenario.opponent)):
            if table:
                write_columns(
                    folder / f"{name}.csv", dict(zip(("time", "x", "y"), np.transpose(table), strict=True))
                )
        if track := export.track:
            write_centre_line(folder / scenario.track_file, track.points, track.right, track.left)
        things = placement.things(export)
        with (folder / "placement.csv").open("w", newline="", encoding="utf-8") as file:
            items = things + placement.marks(export)
            rows = [(name, f"{x:z.3f}", f"{y:z.3f}", note) for name, x, y, note in items]
            csv.writer(file, lineterminator="\n").writerows([("item", "x", "y", "note"), *rows])
    expected = scenario.expected
    fill(
        "sheet.html",
        folder / "sheet.html",
        scenario=scenario,
        trajectory=trajectory,
        happens=what_happens(scenario, expected.outcome, expected.cause, expected.time, expected.cost),
        drawing=data_url(draw(export)),
        things=things,
        most=MOST_LISTED,
        top_speed=trajectory["speed"].max(),
        speed=np.interp(expected.time, trajectory["time"], trajectory["speed"]),
        angle=np.degrees(scenario.frame.origin[2]),
        home=home.as_posix(),
        quoted=shlex.quote,
        wait=autorally.OPPONENT_WAITS,
    )
