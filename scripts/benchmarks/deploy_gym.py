"""Whether exported failures recur, and their controls pass, in f1tenth_gym."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.common import OUTSIDE, command, environment, table

from falsify.export.exporter import exporter_of
from falsify.export.logs import on_scenario_clock
from falsify.export.scenario import Export
from falsify.readers.log import read_log

CASES = {
    "Spielberg": ("system.track={tracks}/Spielberg/Spielberg_centerline.csv", "budget=1000"),
    "Oschersleben": ("system.track={tracks}/Oschersleben/Oschersleben_centerline.csv", "budget=1000"),
    "oval": ("budget=1000",),
    "opponent": ("ev=sequence", "prior=fourier", "budget=1000"),
    "lqr": ("system=lqr", "prior=fourier", "budget=1000"),
    "sqp": ("system=sqp", "budget=300"),
}


def _drive(python: Path, gym: Path, exports: Path, logs: Path) -> list[dict[str, Any]]:
    logs.mkdir(exist_ok=True)
    folders = sorted(path.parent for path in exports.glob("*/scenario.json"))
    script = [python, Path(__file__).with_name("deploy_drive.py"), gym, logs, *folders]
    done = subprocess.run(script, capture_output=True, text=True, env=environment(), check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    drives = [json.loads(line) for line in done.stdout.splitlines()]
    for drive in drives:
        export = Export.read(exports / drive["name"])
        driven = on_scenario_clock(read_log(logs / f"{drive['name']}.csv"), export, None)[0]
        scored = exporter_of(export.scenario.system).score(export.scenario, export.track, driven)
        drive |= {"role": export.scenario.role, "scored": scored.outcome}
    return drives


def _row(drives: list[dict[str, Any]]) -> list[str]:
    failures, controls = ([d for d in drives if d["role"] == role] for role in ("failure", "control"))
    lidar = [error for drive in drives for error in drive["lidar"]]
    return [
        f"{sum(d['crashed'] or d['scored'] == 'failed' for d in failures)}/{len(failures)}",
        str(sum(d["scored"] == "failed" for d in failures)),
        str(sum(d["crashed"] for d in failures)),
        f"{sum(d['scored'] == 'passed' and not d['crashed'] for d in controls)}/{len(controls)}",
        f"{100 * np.max(lidar):.1f}" if lidar else "",
    ]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark deploy_gym", description=__doc__)
    parser.add_argument("--python", type=Path, required=True, help="with falsify and the gym's requirements")
    parser.add_argument("--gym", type=Path, nargs="+", required=True, help="checkouts of main or v1.0.0")
    parser.add_argument(
        "--tracks", type=Path, default=OUTSIDE / "data/tracks/f1tenth", help="f1tenth_racetracks"
    )
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--count", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder that keeps runs and exports for the next time")
    options, rows = parser.parse_args(argv), []
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).absolute()
        for case in options.cases:
            run, exports = root / f"{case}_run", root / case
            if not run.exists():
                words = (word.format(tracks=options.tracks) for word in CASES[case])
                command(
                    "run", *words, f"seed={options.seed}", "analysis.budget=0", "report=brief", f"out={run}"
                )
            if not exports.exists():
                command(
                    "deploy", f"source={run}", "target=f1tenth", f"count={options.count}", f"out={exports}"
                )
            for number, gym in enumerate(options.gym):
                drives = _drive(options.python, gym, exports, root / f"{case}_logs_{number}")
                rows.append([case, "main" if (gym / "gym").is_dir() else "v1.0.0", *_row(drives)])
    header = [
        "Case",
        "Gym",
        "Failures recur",
        "by the cost",
        "by its crash flag",
        "Controls pass",
        "Lidar error [cm]",
    ]
    table(header, rows)
