"""Whole `falsify run` commands with an empty cache and again: seconds, memory and what they find."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.common import SPIELBERG, command, table


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--track", type=Path, default=SPIELBERG)
    parser.add_argument("cases", nargs="*", help="each the quoted words of one run")
    options = parser.parse_args(argv)
    real = [f"system=mppi sampler=ula2 system.track={options.track}"] * options.track.is_file()
    rows = []
    for case in options.cases or [
        "system=mppi sampler=ula2",
        *real,
        "system=lqr sampler=ula2",
        "system=sqp sampler=ula2",
    ]:
        with tempfile.TemporaryDirectory() as scratch:
            (cold, first), (warm, second) = (
                command("run", *case.split(), f"out={scratch}/{name}", FALSIFY_CACHE=f"{scratch}/cache")
                for name in ("cold", "warm")
            )
            summary = json.loads(Path(scratch, "warm/summary.json").read_text())
        found = [summary[key] for key in ("simulations", "failures", "distinct_failures")]
        stages = [f"{summary['seconds'][stage]:.1f}" for stage in ("search", "analysis")]
        name = case.replace(f"{options.track.parent}/", "")
        rows.append([f"`{name}`", *found, f"{cold:.0f}", f"{warm:.0f}", *stages, f"{max(first, second):.2f}"])
    table(
        [
            "Run",
            "Simulations",
            "Failures",
            "Distinct",
            "Cold, s",
            "Warm, s",
            "Search, s",
            "Analysis, s",
            "GB",
        ],
        rows,
    )
