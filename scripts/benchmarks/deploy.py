"""The time and memory that ten exports from a real circuit take."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.common import OUTSIDE, command, table

CIRCUIT = OUTSIDE / "data/tracks/f1tenth/Spielberg/Spielberg_centerline.csv"


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark deploy", description=__doc__)
    parser.add_argument("--track", type=Path, default=CIRCUIT, help="a centre line to search on")
    parser.add_argument("--source", type=Path, help="a finished run, in place of a new search")
    parser.add_argument("--targets", nargs="+", default=["f1tenth", "autorally"])
    options = parser.parse_args(argv)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        source = options.source or Path(scratch, "run")
        if not options.source:
            command(
                "run", f"system.track={options.track}", "budget=1000", "analysis.budget=0", f"out={source}"
            )
        for target in options.targets:
            for cache in ("cold", "warm"):
                out = Path(scratch, f"{target}_{cache}")
                words = (f"source={source}", f"target={target}", "count=10", f"out={out}")
                seconds, memory = command("deploy", *words, FALSIFY_CACHE=f"{scratch}/cache_{target}")
                size = sum(path.stat().st_size for path in out.rglob("*")) / 1e6
                folders = len(list(out.glob("*/scenario.json")))
                rows.append([target, cache, folders, f"{seconds:.1f}", f"{memory:.2f}", f"{size:.0f}"])
    table(["Target", "Cache", "Folders", "Seconds", "Memory [GB]", "Disk [MB]"], rows)
