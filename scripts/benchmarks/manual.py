"""Runs the manual's `falsify` commands as printed, each page in a folder of its own, at small budgets."""

import argparse
import contextlib
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.common import FALSIFY, OUTSIDE, SPIELBERG, environment, table

ROOT = Path(__file__).parents[2]
ELSEWHERE = {"own-system", "gymnasium", "fmu", "inputs", "controllers", "machines", "paper"}
"""The tests run these pages' examples and a Dask cluster, and `scripts/benchmark paper` runs the last."""
BROUGHT = {
    SPIELBERG.name: SPIELBERG,
    "racelines": OUTSIDE / "data/tracks/tum/racelines",
    "logs": OUTSIDE / "data/car_following/openacc",
}
"""What the manual's reader is taken to have."""
SMALL = {
    "run": ["budget=100", "analysis.budget=0"],
    "repair": ["effort=500", "rounds=1"],
    "deploy": ["count=1"],
}
OWN_PROJECT = {"ci", "estimate"}
"""Pages that speak of the reader's falsify.yaml."""


def newest(pattern: str) -> Path:
    return max(Path().glob(pattern), key=lambda path: path.stat().st_mtime).parent


def fill(word: str) -> str:
    """The manual's stand-ins for folders and ids, as what the page's earlier commands made."""
    if "outputs/RUN" in word:
        return word.replace("outputs/RUN", str(newest("outputs/*/evaluations.npz")))
    if "SWEEP" in word:
        return word.replace("SWEEP", str(newest("outputs/*/sweep.json")))
    if "failure_12" in word:
        folder = newest("exports/failure_*/scenario.json")
        shutil.copy(folder / "trajectory.csv", "drive.csv")
        return word.replace("exports/failure_12", str(folder))
    return word.replace("range(10)", "range(2)")


def run_page(page: Path) -> list[list[object]]:
    rows: list[list[object]] = []
    for name, source in BROUGHT.items():
        Path(name).symlink_to(source)
    if page.stem in OWN_PROJECT:
        subprocess.run([FALSIFY, "init"], check=True, capture_output=True)
    text = page.read_text(encoding="utf-8")
    Path("my.py").write_text("".join(re.findall(r"```python\n(def follow.*?)```", text, re.DOTALL)))
    for kind, title, body in re.findall(r'```(\w+)(?: title="(.*?)")?\n(.*?)```', text, re.DOTALL):
        if title:
            Path(title).write_text(body, encoding="utf-8")
        for line in body.splitlines() if kind == "sh" else []:
            words = shlex.split(line, comments=True)
            if words[:1] != ["falsify"] or "slurm" in line:
                continue
            words = [fill(word) for word in words] + ([] if "resume" in line else SMALL.get(words[1], []))
            if page.stem == "ci" and "controller." in line:  # These are about a run of the built-in MPPI.
                run = [FALSIFY, "run", "config=null", *SMALL["run"], "out=mppi", "resume=true"]
                subprocess.run(run, check=True, capture_output=True)
                words.append("source=mppi")
            began = time.perf_counter()
            done = subprocess.run([FALSIFY, *words[1:]], env=environment(), capture_output=True, text=True)
            rows.append(
                [page.stem, f"`{shlex.join(words)}`", done.returncode, f"{time.perf_counter() - began:.0f}"]
            )
            print(*rows[-1], done.stderr if done.returncode > 1 else "", flush=True)
    return rows


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", help="such as README or systems; by default all")
    chosen, rows = parser.parse_args(argv).pages, []
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        if page.stem in chosen if chosen else page.stem not in ELSEWHERE:
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                rows += run_page(page)
    table(["Page", "Command", "Status", "Seconds"], rows)
    if broken := sum(row[2] not in (0, 1) for row in rows):
        raise SystemExit(f"{broken} commands failed.")
