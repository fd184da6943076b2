"""Whether exported failures recur, and their controls pass, in f1tenth_gym. Put the gym on PYTHONPATH."""

import argparse
import csv
import json
import math
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from benchmarks import racers
from benchmarks.common import FALSIFY, OUTSIDE, RECKLESS, environment, table

from falsify.geometry.course import Course
from falsify.geometry.track import oval
from falsify.readers.centre_line import read_centre_line

BUILT_IN = {
    "Spielberg": ("system.track={tracks}/Spielberg/Spielberg_centerline.csv", RECKLESS, "budget=1000"),
    "Oschersleben": (
        "system.track={tracks}/Oschersleben/Oschersleben_centerline.csv",
        RECKLESS,
        "budget=1000",
    ),
    "oval": (RECKLESS, "budget=1000"),
    "opponent": ("ev=sequence", "prior=fourier", RECKLESS, "budget=1000"),
    "lqr": ("system=lqr", "prior=fourier", "budget=1000"),
    "sqp": ("system=sqp", "budget=300"),
    "delayed": ("ev.count=0", "disturbances.action_delay=[0,0.4]", "sampler=random", "budget=100"),
}
RACERS = ("DisparityExtender", "FollowTheGap", "PurePursuit x1.0")
TUNING, HELD_OUT = ("Spielberg", "Oschersleben", "example_map"), ("oval", "Monza", "Silverstone")
SEARCHES: dict[str, dict[str, Any]] = {
    "obstacles": {"disturbances": {"observation_delay": [0, 0.05], "lidar_noise": [0, 0.03]}},
    "disturbances": {
        "ev": {"count": 0},
        "disturbances": {
            "action_delay": [0, 0.25],
            "action_bias.steer": {"low": -0.05, "high": 0.05, "points": 3},
            "friction": [0.6, 1],
            "patch_friction": [0.3, 1],
            "start_offset": [-0.2, 0.2],
        },
    },
    "opponent": {
        "system": {"opponent": True},
        "ev": {"count": 1},
        "disturbances": {"action_delay": [0, 0.05]},
    },
}


class Case(NamedTuple):
    name: str
    folder: Path
    """Where its controller runs."""
    words: tuple[str, ...]


def _pairs(options: argparse.Namespace, track: str) -> list[racers.Pair]:
    """Pure pursuit follows the middle, at a speed that it can hold. On most published racelines it hits a wall."""
    pairs = list(racers.pairs(options, "example_map" if track == "oval" else track))
    if track == "example_map":
        return pairs
    centre_line = options.tracks / track / f"{track}_centerline.csv"
    lane = oval() if track == "oval" else read_centre_line(centre_line, None)
    course = Course.plan(lane.resampled(0.2), 7.0, 5.5, 4.0)
    waypoints = np.zeros((len(course.line), 7))
    waypoints[:, 1:3], waypoints[:, 5] = course.line, course.speed
    np.savetxt(path := options.keep / f"{track}_raceline.csv", waypoints, delimiter=";", header="\n\n")
    (x, y), (dx, dy) = course.line[0].tolist(), course.line[1] - course.line[0]
    for pair in pairs:
        if "conf" in pair["params"]:
            pair["params"]["conf"]["wpt_path"], pair["start"] = str(path), [x, y, math.atan2(dy, dx)]
        if track == "oval":
            pair |= {"map": None, "start": None}
    return pairs


def _public(options: argparse.Namespace) -> Iterator[Case]:
    """Each racer gets each kind of search, on another track each time."""
    for turn, track in enumerate(options.on):
        for place, pair in enumerate(pair for pair in _pairs(options, track) if pair["racer"] in RACERS):
            kind = list(SEARCHES)[(place + turn) % len(SEARCHES)]
            settings, search = racers.settings_of(pair), json.loads(json.dumps(SEARCHES[kind]))
            system = settings["system"] | {"name": "mppi", "vehicle": "f1tenth"} | search.pop("system", {})
            if pair["racer"].startswith("PurePursuit"):  # It has no lidar.
                search["disturbances"].pop("lidar_noise", None)
            name = f"{pair['racer'].split()[0]}_{track}_{kind}"
            config = options.keep / f"{name}.yaml"
            config.write_text(
                yaml.safe_dump({"system": system, "controller": settings["controller"]} | search)
            )
            yield Case(
                name, Path(pair["folder"]), (f"config={config}", "sampler=random", f"budget={options.budget}")
            )


def _falsify(case: Case, *words: str) -> str:
    """Status 1 is a failure in the gym, 2 may be a run with nothing to export, and 3 an error, which is counted."""
    one_thread = environment(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")  # The cases share the cores.
    done = subprocess.run([FALSIFY, *words], cwd=case.folder, env=one_thread, capture_output=True, text=True)
    if done.returncode not in (0, 1, 3) and "Nothing to export" not in done.stderr:
        raise SystemExit(f"falsify {' '.join(words)}:\n{done.stderr}")
    return done.stderr


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines())) if path.exists() else []


def _measure(options: argparse.Namespace, case: Case) -> tuple[list[dict[str, str]], list[dict[str, str]]]:
    """The rows of its exports.csv and of its drives.csv."""
    run, exports, drives = (options.keep / f"{case.name}_{x}" for x in ("run", "exports", options.branch))
    refusal = exports.with_suffix(".txt")
    if not (run / "summary.json").exists():
        quick = ("analysis.budget=0", "analysis.causes=false", "report=brief", "workers=1")
        _falsify(case, "run", *case.words, *quick, f"seed={options.seed}", f"out={run}")
    if not (exports.exists() or refusal.exists()):
        said = _falsify(
            case, "deploy", f"source={run}", "target=f1tenth", f"count={options.count}", f"out={exports}"
        )
        refusal.write_text(said)
    if not exports.exists():
        reasons = re.findall(r"for (\d+), ([^;.]+)", refusal.read_text())
        return [{"role": "skipped", "note": note} for count, note in reasons for _ in range(int(count))], []
    summary = drives / "drives.json"
    if not (summary.exists() and json.loads(summary.read_text())["finished"]):
        _falsify(
            case, "drive", f"source={exports}", f"branch={options.branch}", "report=brief", f"out={drives}"
        )
    return _rows(exports / "exports.csv"), _rows(drives / "drives.csv")


def _figures(exported: list[dict[str, str]], drives: list[dict[str, str]]) -> list[str]:
    failures, controls = ([row for row in drives if row["role"] == role] for role in ("failure", "control"))
    return [
        str(sum(row["role"] == "skipped" for row in exported)),
        f"{sum(row['outcome'] == 'failed' for row in failures)}/{len(failures)}",
        str(sum(row["outcome"] == "failed" and row["crashed"].lower() == "true" for row in failures)),
        f"{sum(row['outcome'] == 'passed' for row in controls)}/{len(controls)}",
    ]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark deploy_gym", description=__doc__)
    parser.add_argument(
        "--gym", type=Path, help="a checkout of f1tenth/f1tenth_gym at main, for its pure pursuit"
    )
    parser.add_argument("--esweek", type=Path, help="of f1tenth/ESweek2021_educationclassA3")
    parser.add_argument("--benchmarks", type=Path, help="of BDEvan5/f1tenth_benchmarks")
    parser.add_argument(
        "--tracks", type=Path, default=OUTSIDE / "data/tracks/f1tenth", help="f1tenth_racetracks"
    )
    parser.add_argument(
        "--on", nargs="+", default=HELD_OUT, help=f"tracks. {', '.join(TUNING)} were tuned on"
    )
    parser.add_argument("--cases", nargs="+", choices=BUILT_IN, help="these, in place of the public racers")
    parser.add_argument("--branch", choices=["main", "v1.0.0"], default="main", help="of the gym that drives")
    parser.add_argument("--budget", type=int, default=50, help="of each search of a public racer")
    parser.add_argument("--count", type=int, default=7, help="failures to export from each search")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2, help="cases at once")
    parser.add_argument(
        "--keep", type=Path, help="a folder that keeps runs, exports and drives for the next time"
    )
    options = parser.parse_args(argv)
    if not (options.cases or (options.gym and options.esweek and options.benchmarks)):
        parser.error("the public racers need --gym, --esweek and --benchmarks")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as threads:
        for name in ("gym", "esweek", "benchmarks", "tracks", "keep"):
            setattr(options, name, (getattr(options, name) or Path(scratch)).absolute())
        options.keep.mkdir(exist_ok=True)
        cases = [
            Case(name, options.keep, tuple(word.format(tracks=options.tracks) for word in BUILT_IN[name]))
            for name in options.cases or ()
        ] or list(_public(options))
        # The circuits take longest, so they go first, and no core idles at the end.
        measured = list(threads.map(lambda case: _measure(options, case), cases[::-1]))[::-1]
    exported, drives = ([row for both in measured for row in both[part]] for part in (0, 1))
    rows = [
        [case.name.replace("_", ", "), *_figures(*both)] for case, both in zip(cases, measured, strict=True)
    ]
    header = ["Case", "Left out", "Failures recur", "with the gym's crash flag", "Controls pass"]
    table(header, [*rows, ["All", *_figures(exported, drives)]])
    reasons = Counter(row["note"] for row in exported if row["role"] == "skipped")
    table(["Left out because", "Failures"], reasons.most_common())
