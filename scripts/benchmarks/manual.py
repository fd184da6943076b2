"""Runs the manual's commands as printed, each page in a folder of its own, at small budgets."""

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
NEEDS_A_CLUSTER = ("submitit_slurm", "dask.scheduler")
"""Lines with these are left out. The tests run a local launcher and a Dask cluster."""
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
OWN_PROJECT = {"ci", "estimate", "extending", "sweeps"}
"""Pages that speak of the reader's falsify.yaml."""


def fill(word: str) -> str:
    """With a real export in place of the manual's stand-in, and fewer seeds."""
    if "failure_12" in word:
        folder = min(Path().glob("exports/failure_*"))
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
        if name := title or "".join(re.findall(r"\A# (\w+\.py)\n", body)):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(body, encoding="utf-8")
        for line in body.splitlines() if kind == "sh" else []:
            words = shlex.split(line, comments=True)
            if words[:1] == ["pythonfmu"]:
                subprocess.run(words, check=True)
            if words[:1] != ["falsify"] or any(word in line for word in NEEDS_A_CLUSTER):
                continue
            words = [fill(word) for word in words] + ([] if "resume" in line else SMALL.get(words[1], []))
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
        if page.stem in chosen or not chosen:
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                rows += run_page(page)
    table(["Page", "Command", "Status", "Seconds"], rows)
    if broken := sum(row[2] not in (0, 1) for row in rows):
        raise SystemExit(f"{broken} commands failed.")
