"""Whether the built-in systems give the same verdicts on this machine's accelerator as on its CPU."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from benchmarks.common import RECKLESS, command, problem_of, table

from falsify.store.run_folder import RunFolder

CASES = {
    f"system=mppi {RECKLESS} system.requirements.progress=null": 1000,
    "system=lqr prior=fourier": 10_000,
    "system=sqp": 100,
}


def main(argv: list[str]) -> None:
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    rows = []
    for case, count in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            words = [
                *case.split(),
                "sampler=random",
                f"budget={count}",
                "analysis.budget=0",
                f"out={scratch}",
            ]
            command("run", *words, JAX_PLATFORMS="cpu")
            cpu = RunFolder(Path(scratch)).read_evaluations()
        system = problem_of(*case.split()).system
        here, again = (system.simulate(cpu.ev, cpu.noise_seed) for _ in range(2))
        outcome = here.outcome(system.threshold)
        differences = [f"{value:.2g}" for value in np.percentile(np.abs(here.cost - cpu.cost), [50, 99])]
        counts = [cpu.failed.sum(), np.sum(outcome == 1), np.sum(outcome != cpu.outcome)]
        rows.append([f"`{case}`", count, *counts, *differences, np.array_equal(here.cost, again.cost)])
    header = ["Case", "Scenarios", "Fail on the CPU", "Fail here", "Verdicts that differ"]
    table([*header, "Cost difference, median", "99%", "Repeats exactly here"], rows)
