"""Writing the folders of chosen failures, and their index."""

import csv
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from falsify.export import placement
from falsify.export.atomic import INDEX
from falsify.export.exporter import Exporter
from falsify.export.instructions import how_to_apply
from falsify.export.scenario import Export, write_centre_line, write_columns
from falsify.export.target import Target
from falsify.export.templates import render_to
from falsify.export.walls import WALLS, WalledTrack
from falsify.report.pictures import data_url
from falsify.store.run_folder import RunFolder
from falsify.store.tables import Rows

COLUMNS = ("id", "role", "folder", "mode", "expected", "cause", "cost", "likelihood", "avoidable", "note")
MOST_LISTED = 7
"""Things on the sheet, which must print on one page."""


def write_folder(folder: Path, export: Export, exporter: Exporter, target: Target) -> None:
    scenario, trajectory = export.scenario, export.trajectory
    folder.mkdir()
    text = json.dumps(scenario.model_dump(mode="json"), indent=2, allow_nan=False)
    # A list of numbers goes on one line.
    text = re.sub(r"\[\n[-+\d\s.,e]*\]", lambda numbers: json.dumps(json.loads(numbers[0])), text)
    (folder / "scenario.json").write_text(text + "\n", encoding="utf-8")
    write_columns(folder / "trajectory.csv", trajectory)
    if exporter.on_floor:
        _write_placement(folder, export)
    target.write(export, folder)
    render_to(
        folder / "sheet.html",
        exporter.sheet,
        scenario=scenario,
        trajectory=trajectory,
        happens=exporter.describe(scenario, scenario.expected),
        drawing=data_url(exporter.draw(export)),
        things=placement.things(export),
        disturbances=how_to_apply(scenario),
        most=MOST_LISTED,
        speed=np.interp(scenario.expected.time, trajectory["time"], trajectory["speed"]),
        angle=np.degrees(scenario.frame.origin[2]),
        instructions=target.instructions(export),
        source=shlex.quote(f"source={export.location.as_posix()}"),
    )


def _write_placement(folder: Path, export: Export) -> None:
    scenario = export.scenario
    for name, table, headings in (
        ("path", scenario.path, []),
        ("opponent", scenario.opponent, scenario.opponent_heading),
    ):
        if table:
            time, x, y = np.transpose(table)
            turned = {"heading": np.array(headings)} if headings else {}
            write_columns(folder / f"{name}.csv", {"time": time, "x": x, "y": y} | turned)
    if track := export.track:
        write_centre_line(folder / scenario.track_file, track.points, track.right, track.left)
    if isinstance(track, WalledTrack):
        track.write(folder / WALLS)
    items = placement.things(export) + placement.marks(export)
    rows = [(name, f"{x:z.3f}", f"{y:z.3f}", note) for name, x, y, note in items]
    with (folder / "placement.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([("item", "x", "y", "note"), *rows])


def write_index(out: Path, exports: Sequence[Export], skipped: Mapping[int, str]) -> Rows:
    rows: list[tuple] = []
    for scenario in (export.scenario for export in exports):
        expected = scenario.expected
        names = scenario.id, scenario.role, scenario.name, scenario.mode
        figures = expected.outcome, expected.cause, expected.cost, expected.likelihood["share"]
        rows.append((*names, *figures, expected.avoidable, scenario.change or ""))
    rows += [(row, "skipped", *[""] * (len(COLUMNS) - 3), reason) for row, reason in skipped.items()]
    return RunFolder(out).write_table(INDEX, COLUMNS, rows)
