"""Whether `falsify explain` tells the hard landings of a published LunarLander agent from those off the pad.

The agent is `ppo/LunarLander-v2_1/LunarLander-v2.zip` of github.com/DLR-RM/rl-trained-agents. It needs Gymnasium and
Box2D. Each cause and the envelope are then checked on new seeds, by a loop that does not use falsify.
"""

import argparse
import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.common import command, table

RANGES = {"wind": [0, 20], "noise": [0, 0.06], "delay": [0, 0.12]}
UNREAD = {
    "paint": {"choices": ["white", "grey", "gold"]},
    "cargo": [0, 100],
    "hour": {"low": 0, "high": 23, "integer": True},
}
LIMITS = {"soft": ("descent", 0.45), "on_pad": ("offset", 0.5)}
NOMINALS = {"the centre": [], "zero": [f"nominal.{name}=0" for name in RANGES]}


def _share_failing(agent: str, scenarios: Iterable[dict[str, Any]], requirements: Iterable[str]) -> str:
    from benchmarks.lander_model import land  # So that --help works without Gymnasium.

    limits = [LIMITS[name] for name in requirements]
    landings = [land(agent, seed=seed, **scenario) for seed, scenario in enumerate(scenarios)]
    failed = [any(landing[signal] >= limit for signal, limit in limits) for landing in landings]
    return f"{np.mean(failed):.1%} of {len(failed)}"


def _rows(agent: str, found: dict[str, Any], checks: int) -> list[list[object]]:
    rows: list[list[object]] = [
        [
            cause["sentence"],
            _share_failing(agent, [cause["minimal"]] * checks, [cause["requirement"]]),
            len(UNREAD.keys() & cause["needs"]),
        ]
        for cause in found["causes"]
    ]
    envelope, rng = found["envelope"], np.random.default_rng(0)
    box = {name: envelope["bounds"].get(name, ends) for name, ends in RANGES.items()}
    inside = ({name: rng.uniform(*ends) for name, ends in box.items()} for _ in range(4 * checks))
    unread = UNREAD.keys() & {*envelope["bounds"], *envelope["choices"]}
    return [*rows, [envelope["sentence"], _share_failing(agent, inside, LIMITS), len(unread)]]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark lander", description=__doc__)
    parser.add_argument("agent", type=Path, help="the path of the agent's zip")
    parser.add_argument("--searched", type=int, default=600, help="the budget of the run")
    parser.add_argument("--budget", type=int, default=2000, help="of each explanation")
    parser.add_argument(
        "--checks", type=int, default=150, help="seeds for a cause. An envelope gets four times that"
    )
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(argv)
    if not options.agent.is_file():
        parser.error(f"there is no file {options.agent}")

    agent, rows = str(options.agent.absolute()), list[list[object]]()
    system = {
        "name": "simulator",
        "simulate": f"{Path(__file__).with_name('lander_model.py')}:land",
        "kwargs": {"agent": agent},
        "inputs": RANGES | UNREAD,
        "requirements": {name: f"always {signal} < {limit}" for name, (signal, limit) in LIMITS.items()},
    }
    with tempfile.TemporaryDirectory() as scratch:
        config, run = Path(scratch, "lander.yaml"), Path(scratch, "run")
        config.write_text(json.dumps({"system": system, "budget": options.searched, "seed": options.seed}))
        command("run", f"config={config}", "report=brief", f"out={run}")
        for nominal, words in NOMINALS.items():
            out = Path(scratch, nominal)
            command("explain", f"source={run}", f"budget={options.budget}", f"out={out}", *words)
            found = json.loads((out / "explain.json").read_text(encoding="utf-8"))
            rows += [[nominal, *row] for row in _rows(agent, found, options.checks)]
    table(["Nominal", "What explain says", "Failing in a plain loop", "Unread inputs named"], rows)
