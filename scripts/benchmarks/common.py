"""What several benchmarks need."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from falsify.commands.assemble import build_problem
from falsify.config.checking import read_settings
from falsify.config.compose import compose
from falsify.core.problem import Problem

FALSIFY = shutil.which("falsify") or "falsify"
"""The installed command: `scripts/env` puts it first on the PATH."""
OUTSIDE = Path(__file__).parents[3] / "shared"
"""Where yardsticks and real tracks are looked for by default. Rows that need them are left out without."""
SPIELBERG = OUTSIDE / "data/tracks/f1tenth/Spielberg/Spielberg_centerline.csv"
RECKLESS = "controller.crash_weight=0.05"
"""For benchmarks that need many crashes, since the default racer has very few."""


def problem_of(*words: str) -> Problem:
    settings = read_settings(compose(words))
    return build_problem(settings, settings.system.build(settings))


def environment(**more: str) -> dict[str, str]:
    """As a user's shell has it: without the JAX settings that this process made for itself."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "XLA_"))} | more


def command(*words: str, status: int = 0, program: str = FALSIFY, **variables: str) -> tuple[float, float]:
    """Run the installed `falsify`, or another version's. Returns its seconds and its peak memory in GB."""
    began = time.perf_counter()
    arguments = [program, *words]
    with subprocess.Popen(arguments, env=environment(**variables), stdout=subprocess.DEVNULL) as process:
        _, ended, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(ended)
    if process.returncode != status:
        raise SystemExit(f"falsify {' '.join(words)} ended with status {process.returncode}")
    return time.perf_counter() - began, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()
