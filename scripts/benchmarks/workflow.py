"""A team's workflow: kills at random moments, a sweep's overhead, comparing many runs, and start-up."""

import argparse
import csv
import json
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from benchmarks.common import RECKLESS, command, environment, table

FALSIFY = str(Path(sys.executable).with_name("falsify"))
MODEL = """\
import time
def simulate(speed, friction, seed):
    time.sleep(0.004)
    return {"time": [0, 1], "gap": [60, 60 - speed**2 / (19.6 * friction) + seed % 7 / 7]}
"""
OWN = (
    "system=simulator system.simulate=model.py:simulate system.inputs={speed:[5,25],friction:[0.3,1]} "
    "system.requirements='always(gap>0)'"
)
KILLED = (
    f"run {OWN} sampler=auto budget=800 analysis.budget=50",
    f"estimate {OWN} budget=1200",
    "run system=lqr prior=fourier sampler=ula2 budget=8000 analysis.budget=0 report=brief",
)
MISTAKES = (
    "budgte=5",
    "sampler=ula3",
    "budget=0",
    "sampler=ula2 sampler.chains=0",
    "prior=vae",
    "system.steps=1",
)


def _rows(folder: Path) -> dict[str, np.ndarray]:
    if not (folder / "evaluations.npz").exists():
        return {"cost": np.empty(0)}
    with np.load(folder / "evaluations.npz") as stored:
        return dict(stored)


def _results(folder: Path) -> dict[str, object]:
    """All that the clock has no part in."""
    names = ("failures.csv", "metrics.csv", "modes.csv", "estimate.json", "config.yaml")
    summary = json.loads((folder / "summary.json").read_text()) | {"seconds": None}
    return {name: (folder / name).read_bytes() for name in names if (folder / name).exists()} | summary


def kills(scratch: Path, options: argparse.Namespace) -> None:
    """Each run is stopped again and again, until one of its resumptions gets to the end."""
    (scratch / "model.py").write_text(MODEL)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would pass on ignoring it.
    rng, rows = random.Random(0), []
    for number, case in enumerate(KILLED):

        def start(out: Path, case: str = case) -> subprocess.Popen[bytes]:
            words = [FALSIFY, *case.split(), f"out={out}", "resume=true"]
            quiet = subprocess.DEVNULL
            return subprocess.Popen(words, cwd=scratch, env=environment(), stdout=quiet, stderr=quiet)

        unbroken, began = scratch / f"unbroken_{number}", time.perf_counter()
        if start(unbroken).wait():
            raise SystemExit(f"falsify {case} failed")
        seconds, truth = time.perf_counter() - began, _rows(unbroken)
        wanted = len(range(number, options.kills, len(KILLED)))
        stages, finished, lost, kept = Counter[str](), 0, 0, 0
        while True:
            folder = scratch / f"broken_{number}_{finished}"
            fresh, began = not folder.exists(), time.perf_counter()
            process, enough = start(folder), stages.total() >= wanted
            try:
                status = process.wait(None if enough else rng.uniform(0.05, 0.95) * seconds)
            except subprocess.TimeoutExpired:
                process.send_signal(rng.choice([signal.SIGKILL] * 3 + [signal.SIGTERM, signal.SIGINT]))
                status = None if process.wait() else 0
            stored = _rows(folder)
            count = len(stored["cost"])
            intact = count >= kept and all(np.array_equal(stored[k], truth[k][:count]) for k in stored)
            for path in folder.glob("[a-z]*.json"):
                json.loads(path.read_text())
            if status is None:
                stages["start" if not count else "end" if count == len(truth["cost"]) else "search"] += 1
                lost, kept = lost + (not intact), count
                continue
            lost += not (status == 0 and intact and _results(folder) == _results(unbroken))
            finished, kept = finished + 1, 0
            if fresh:  # It outran its kill: the machine is quicker than it was.
                seconds = time.perf_counter() - began
            if enough:
                break
        name = case.replace(OWN, "system=simulator")
        rows.append([f"`{name}`", *(stages[stage] for stage in ("start", "search", "end")), finished, lost])
    table(
        ["Run", "Kills before a save", "In the search", "After it", "Runs finished", "Losses or differences"],
        rows,
    )


def sweep(scratch: Path, options: argparse.Namespace) -> None:
    """The allowance is 1.3 times the searches and analyses, plus each sampler's first compilation and training."""
    rows = []
    for words in options.sweep:
        out, cache = Path(tempfile.mkdtemp(dir=scratch)), str(Path(tempfile.mkdtemp(dir=scratch)))
        jobs = ("sampler=random,ula1,ula2,auto", "seed=range(10)", *words.split())
        total, _ = command("run", "-m", *jobs, f"out={out}", FALSIFY_CACHE=cache)
        seconds = [json.loads((out / str(job) / "summary.json").read_text())["seconds"] for job in range(40)]
        work = sum(job["search"] + job["analysis"] for job in seconds)
        once = sum(job["compile"] + job["prior"] for job in seconds[::10])
        rows.append(
            [f"`{words}`", f"{total:.1f}", f"{work:.1f}", f"{once:.1f}", f"{(total - once) / work:.2f}"]
        )
    table(["40 jobs, empty cache", "Total, s", "Searches and analyses, s", "Compiling, s", "Ratio"], rows)


def compare(scratch: Path, options: argparse.Namespace) -> None:
    """Four real runs, copied with other seeds in their configs."""
    real = scratch / "real"
    command("run", "-m", "system=lqr", "sampler=random,ula1,ula2,auto", "analysis.budget=0", f"out={real}")
    rows = []
    for runs in options.runs:
        for run in range(runs):
            folder = scratch / f"many_{runs}" / str(run)
            shutil.copytree(real / str(run % 4), folder, copy_function=lambda a, b: Path(b).hardlink_to(a))
            config = (folder / "config.yaml").read_text().replace("\nseed: 0", f"\nseed: {run // 4}")
            (folder / "config.yaml").unlink()
            (folder / "config.yaml").write_text(config)
        seconds, memory = command(
            "compare", f"source={scratch}/many_{runs}", f"out={scratch}/compared_{runs}"
        )
        read = len((scratch / f"compared_{runs}/runs.csv").read_text().splitlines()) - 1
        rows.append([read, f"{seconds:.1f}", f"{memory:.2f}"])
    table(["Runs compared", "Seconds", "GB"], rows)


def marginal(scratch: Path, options: argparse.Namespace) -> None:
    """Replays MPPI's failures compiled for an old x86 processor, which rounds differently."""
    run, suite, rows = scratch / "run", scratch / "suite", []
    command(
        "run",
        "system=mppi",
        RECKLESS,
        "seed=1",
        "budget=1000",
        "analysis.budget=0",
        "report=brief",
        f"out={run}",
    )
    command("suite", f"source={run}", "count=1000", "passes=0", f"out={suite}")
    for name, flags in (("The same", ""), ("SSE 4.2", "--xla_cpu_max_isa=SSE4_2")):
        words = [FALSIFY, "replay", f"source={suite}", f"out={scratch / name}"]
        subprocess.run(words, env=environment(XLA_FLAGS=flags), stdout=subprocess.DEVNULL)
        with (scratch / name / "replay.csv").open() as file:
            counts = Counter(row["marginal"] + row["failed"] for row in csv.DictReader(file))
        rows.append(
            [name, counts["00"] + counts["01"], counts["00"], counts["10"] + counts["11"], counts["10"]]
        )
    table(["Instructions", "Firm failures", "That flipped", "Marginal failures", "That flipped"], rows)


def start(scratch: Path, options: argparse.Namespace) -> None:
    rows = []
    for words in ("--help", "run --help", *(f"run {mistake}" for mistake in MISTAKES)):
        times = []
        for _ in range(3):
            began = time.perf_counter()
            ended = subprocess.run(
                [FALSIFY, *words.split()], cwd=scratch, env=environment(), capture_output=True
            )
            times.append(time.perf_counter() - began)
        rows.append([f"`falsify {words}`", ended.returncode, f"{np.median(times):.2f}"])
    table(["Command", "Status", "Seconds"], rows)


def main(argv: list[str]) -> None:
    parts = {part.__name__: part for part in (start, compare, sweep, kills, marginal)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--sweep", nargs="+", default=["system=lqr"], help="each sweep's words")
    parser.add_argument("--runs", type=int, nargs="+", default=[1000])
    options = parser.parse_args(argv)
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch), options)
