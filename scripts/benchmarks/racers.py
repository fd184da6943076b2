"""Whether public racers, unedited, lap here as they do in f1tenth_gym, and how fast they are searched."""

import argparse
import hashlib
import io
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from benchmarks.common import OUTSIDE, problem_of, table

import falsify

TUNING = ("example_map", "Spielberg", "aut")
"""The tracks that were looked at while the gym's car and lidar were written."""
HELD_OUT = (
    "Oschersleben",
    "Monza",
    "mco",
    "Hockenheim",
    "Austin",
    "IMS",
    "Silverstone",
    "Zandvoort",
    "esp",
    "gbr",
)
Pair = dict[str, Any]


def pairs(options: argparse.Namespace, track: str) -> Iterator[Pair]:
    """Each racer that has the files for this track."""
    examples, own_map = options.gym / "examples", options.benchmarks / "maps" / f"{track}.yaml"
    conf = yaml.safe_load((examples / "config_example_map.yaml").read_text())
    if own_map.exists():
        where = {"map": own_map, "start": [0.0, 0.0, 0.0]}
    elif track == "example_map":
        where = {"map": examples / "example_map.yaml", "start": [conf["sx"], conf["sy"], conf["stheta"]]}
    else:
        conf["wpt_path"] = str(options.tracks / track / f"{track}_raceline.csv")
        start = np.loadtxt(conf["wpt_path"], delimiter=";")[0, 1:4].tolist()
        where = {"map": options.tracks / track / f"{track}_map.yaml", "start": start}

    def pair(racer: str, folder: Path, source: str, params: dict[str, Any], **settings: Any) -> Pair:
        given = {"racer": racer, "track": track, "folder": folder, "source": source, "params": params}
        return json.loads(json.dumps(given | where | {"settings": settings}, default=str))

    for name in ("GapFollower", "DisparityExtender"):
        yield pair(name, options.esweek / "01_Follow_The_Gap", f"drivers.py:{name}", {})
    theirs: dict[str, Any] = {"returns": ["steer", "speed"], "rate": 25}
    source = "f1tenth_benchmarks.mapless_racing.FollowTheGap:FollowTheGap"
    yield pair("FollowTheGap", options.benchmarks, source, {"test_id": "falsify"}, **theirs)
    if own_map.exists():
        source = "f1tenth_benchmarks.classic_racing.GlobalPurePursuit:GlobalPurePursuit"
        params = {"test_id": "falsify", "use_centre_line": True, "init_folder": False}
        yield pair(
            "GlobalPurePursuit", options.benchmarks, source, params, calls={"set_map": track}, **theirs
        )
        return
    for gain in (1.0, 1.375):  # The second is the example's own.
        params = {"conf": conf, "wb": 0.3302, "lookahead_distance": 0.82461887897714, "vgain": gain}
        source = "waypoint_follow.py:PurePursuitPlanner"
        yield pair(f"PurePursuit x{gain}", examples, source, params, returns=["speed", "steer"])


def in_gym(options: argparse.Namespace, pair: Pair) -> dict[str, Any]:
    text = json.dumps(
        {key: pair[key] for key in ("source", "params", "map", "start")} | {"seed": options.seed}
    )
    kept = options.keep / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"
    if not kept.exists():
        script = [options.python, Path(__file__).with_name("racers_gym.py"), text]
        done = subprocess.run(script, capture_output=True, text=True, cwd=pair["folder"], check=False)
        if done.returncode:
            raise SystemExit(done.stderr)
        kept.write_text(done.stdout.splitlines()[-1])
    return json.loads(kept.read_text())


def settings_of(pair: Pair) -> dict[str, Any]:
    """All that falsify is told."""
    controller = {"name": "custom", "source": pair["source"], "params": pair["params"], **pair["settings"]}
    system = {"track": pair["map"], "start": pair["start"], "dt": 1 / controller.pop("rate", 100)}
    return {"config": None, "report": "brief", "system": system, "controller": controller}


def here(pair: Pair, out: Path) -> dict[str, Any]:
    with chdir(pair["folder"]), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        lap = falsify.lap(out=out, allow_errors=True, **settings_of(pair))
    if first := next(iter(lap.incidents), None):
        return {"lapped": False, "time": first["time"], "place": [first["x"], first["y"]]}
    return {"lapped": True, "time": lap.time}


def _described(lap: dict[str, Any]) -> str:
    return f"{'laps in' if lap['lapped'] else 'crashes at'} {lap['time']:.2f} s"


def agreement(options: argparse.Namespace, scratch: Path) -> None:
    chosen = [pair for track in options.on for pair in pairs(options, track)]
    rows, agreed, errors = [], 0, []
    for number, pair in enumerate(chosen):
        theirs, ours = in_gym(options, pair), here(pair, scratch / str(number))
        agreed, apart = agreed + (theirs["lapped"] == ours["lapped"]), "disagree"
        if theirs["lapped"] and ours["lapped"]:
            errors.append(ours["time"] / theirs["time"] - 1)
            apart = f"{errors[-1]:+.1%}"
        elif not (theirs["lapped"] or ours["lapped"]):
            apart = f"{math.dist(theirs['place'], ours['place']):.1f} m"
        rows.append([pair["racer"], pair["track"], _described(theirs), _described(ours), apart])
    table(["Racer", "Track", "In the gym", "Here", "Apart"], rows)
    print(f"Whether it laps agrees on {agreed} of {len(rows)} pairs.")
    print(f"Lap times differ by at most {np.abs(errors).max(initial=0):.1%}.\n")


def speed(options: argparse.Namespace, scratch: Path) -> None:
    """Of a search on all cores, and the processor's time for the same scenarios in this process."""
    pair, rows = next(pairs(options, "Spielberg")), []
    for rate in (20, 100):
        settings, count = settings_of(pair | {"settings": {"rate": rate}}), 8000 // rate
        search = {"sampler": "random", "prior": "uniform", "budget": count, "analysis": {"budget": 0}}
        with chdir(pair["folder"]), redirect_stdout(io.StringIO()):
            run = falsify.run("analysis.causes=false", out=scratch / f"at_{rate}", **settings, **search)
            system = problem_of(f"config={run.path / 'config.yaml'}", "controller.isolate=false").system
        ev, seeds = run.evaluations["ev"][: count // 4], run.evaluations["noise_seed"][: count // 4]
        system.simulate(ev, seeds)
        began = time.process_time()
        system.simulate(ev, seeds)
        each = (time.process_time() - began) / len(ev)
        rows.append(
            [pair["racer"], rate, f"{count / run.summary['seconds']['search']:.0f}", f"{1e3 * each:.0f}"]
        )
    table(["Racer", "Rate [Hz]", "Scenarios a second", "Processor time for one [ms]"], rows)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark racers", description=__doc__)
    parser.epilog = (
        "The racers run in this Python too, so it needs numba, gym and pyglet, as through PYTHONPATH."
    )
    parser.add_argument("--gym", type=Path, required=True, help="a checkout of f1tenth/f1tenth_gym, at main")
    parser.add_argument("--esweek", type=Path, required=True, help="of f1tenth/ESweek2021_educationclassA3")
    parser.add_argument("--benchmarks", type=Path, required=True, help="of BDEvan5/f1tenth_benchmarks")
    parser.add_argument("--python", type=Path, default=sys.executable, help="one that imports f110_gym")
    parser.add_argument(
        "--tracks", type=Path, default=OUTSIDE / "data/tracks/f1tenth", help="f1tenth_racetracks"
    )
    parser.add_argument(
        "--on", nargs="+", default=HELD_OUT[:3], choices=TUNING + HELD_OUT, help="these tracks"
    )
    parser.add_argument("--seed", type=int, default=12345, help="of the noise in the gym's lidar")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the gym's laps for the next time")
    parser.add_argument("--parts", nargs="+", choices=["agreement", "speed"], default=["agreement", "speed"])
    options = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("gym", "esweek", "benchmarks", "tracks", "keep"):
            setattr(options, name, (getattr(options, name) or Path(scratch)).absolute())
        options.keep.mkdir(exist_ok=True)
        for part in options.parts:
            {"agreement": agreement, "speed": speed}[part](options, Path(scratch))
