"""`falsify repair` on the built-in systems and a black box: failures on fresh scenarios, before and after."""

import argparse
import json
import re
import tempfile
from pathlib import Path

import numpy as np
from benchmarks.common import RECKLESS, command, table

from falsify.analysis.repair.parameters import choose_parameters, with_values
from falsify.config.checking import read_settings
from falsify.config.compose import compose
from falsify.execution.runtime import configure_jax

MANUAL = Path(__file__).parents[2] / "docs/repair.md"
GAINS = "time_gap,standstill_gap,gap_gain,speed_gain,partial_trigger,partial_brake,full_trigger"
CASES = {
    "mppi": (f"system=mppi {RECKLESS}", ""),
    "acc": ("system=acc sampler=game", ""),
    "acc-brake": ("system=acc sampler=game", f"tune=[{GAINS},comfort_brake]"),
    "lqr": ("system=lqr", ""),
    "black-box": (
        "config={folder}/falsify.yaml system.simulate={folder}/follow.py:simulate",
        "keep.speed=-3%",
    ),
}
"""The words of the run, and of the repair. The black box is the manual's example."""


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, help="keep the runs here")
    options = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        root = options.out or Path(scratch)
        root.mkdir(parents=True, exist_ok=True)
        for name, text in re.findall(r'```\w+ title="(.*?)"\n(.*?)```', MANUAL.read_text(), re.DOTALL):
            (root / name).write_text(text)
        cases = options.cases or list(CASES)
        rows = [_row(case, [_repair(case, seed, root) for seed in range(options.seeds)]) for case in cases]
        header = [
            "Case",
            "Draws from the prior",
            "Avoidable",
            "New failures",
            "Search",
            "Kept",
            "Simulations",
        ]
        table(header, rows)
        if "lqr" in cases:
            _floor(root / "lqr/0/repair/fresh.npz")


def _repair(case: str, seed: int, root: Path) -> dict:
    folder, (run, repair) = root / case / str(seed), CASES[case]
    quick = (f"seed={seed}", "analysis.budget=0", "report=brief")
    command("run", *(word.format(folder=root) for word in run.split()), *quick, f"out={folder}/run")
    command("repair", f"source={folder}/run", *repair.split(), f"out={folder}/repair")
    return json.loads((folder / "repair/repair.json").read_text())


def _row(case: str, results: list[dict]) -> list[str]:
    """Sums over the seeds whose repair changed something."""
    results = [result for result in results if "prior" in result]

    def pair(parts: list, size: str) -> str:
        before, after = (sum(part[side]["failures"] for part in parts) for side in ("before", "after"))
        return f"{before:,} to {after:,} of {sum((part | part['before'])[size] for part in parts):,}"

    drawn = [result["prior"] for result in results]
    # Where no scenario fails both ways, each failure is avoidable: the other setting passes it.
    shown = [part["avoidable"] or {s: part[s]["failures"] for s in ("before", "after")} for part in drawn]
    before, after = (sum(part[side] for part in shown) for side in ("before", "after"))
    kept = sum(all(m["kept"] for m in result["nominal"].values()) for result in results)
    return [
        case,
        pair(drawn, "scenarios"),
        f"{before:,} to {after:,} ({after / max(before, 1):.1%})",
        pair([result["failures"] for result in results if result["failures"]], "scenarios"),
        pair([result["search"] for result in results], "simulations"),
        f"{kept} of {len(results)}",
        f"{np.mean([result['simulations'] for result in results]):,.0f}",
    ]


def _floor(path: Path, count: int = 300) -> None:
    """How many of the LQR's avoidable failures any weights at all would mend, each with the best for itself."""
    configure_jax()
    fresh, settings = np.load(path), read_settings(compose(["system=lqr"]))
    ev = fresh["ev"][(fresh["set"] == "prior") & (fresh["outcome_before"] == "failed")][:200]
    system, rng = settings.system.build(settings), np.random.default_rng(0)
    ev = ev[system.witness(ev, np.zeros(len(ev))).cost <= system.threshold]
    failing = []
    for _ in range(count):
        tuned = with_values(
            settings, {p.path: 10 ** rng.uniform(-3, 3) for p in choose_parameters(settings, None)}
        )
        failing.append(tuned.system.build(tuned).simulate(ev, np.zeros(len(ev))).cost > system.threshold)
    print(
        f"Of {len(ev)} avoidable failures of lqr, {np.all(failing, axis=0).sum()} fail under all of {count} random "
        f"weights from 0.001 to 1000, and {np.sum(failing, axis=1).min()} under the best one."
    )
