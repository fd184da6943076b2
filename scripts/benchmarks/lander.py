"""Whether `falsify explain` tells the hard landings of a published LunarLander agent from those off the pad.

The agent is `ppo/LunarLander-v2_1/LunarLander-v2.zip` in a checkout of github.com/DLR-RM/rl-trained-agents. It needs
the extras sb3 and onnx, and Box2D. Its ONNX export is searched, which is quicker. Each cause and the envelope are then
checked on new seeds, by a loop that does not use falsify.
"""

import argparse
import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.common import command, table
from benchmarks.policies import export

ENV, KWARGS, STEP, STEPS = "LunarLander-v3", {"enable_wind": True, "turbulence_power": 0.0}, 0.02, 400
RANGES = {"wind_power": [0, 20], "observation_noise": [0, 0.06], "action_delay": [0, 0.12]}
MEASURED = [0, 1, 2, 3, 4, 5]
"""The other two parts of the observation say whether the legs touch."""
ABOUT_TO_TOUCH = "(historically obs[6] + obs[7] < 0.5) and (eventually[0.01,0.03] obs[6] + obs[7] > 0.5)"
DESCENT, OFFSET = 0.45, 0.5
SETTINGS = {
    "system": {
        "name": "gymnasium",
        "env": ENV,
        "kwargs": KWARGS,
        "steps": STEPS,
        "inputs": {"wind_power": {"low": 0, "high": 20, "nominal": 0}},
        "requirements": {
            "soft": f"always ({ABOUT_TO_TOUCH} implies obs[3] > -{DESCENT})",
            "on_pad": f"always ({ABOUT_TO_TOUCH} implies abs(obs[0]) < {OFFSET})",
        },
    },
    "disturbances": {
        "observation_noise": {"low": 0, "high": 0.06, "of": MEASURED},
        "action_delay": RANGES["action_delay"],
    },
}


def _share_failing(agent: Path, scenarios: Iterable[dict[str, Any]], requirements: Iterable[str]) -> str:
    import gymnasium  # So that --help works without it.
    from benchmarks.policies_loop import exported, play

    act, failed = exported(agent, gymnasium.make(ENV)), []
    for seed, scenario in enumerate(scenarios):
        env = gymnasium.make(ENV, **KWARGS, wind_power=scenario["wind_power"])
        seen = play(env, act, seed, scenario, STEPS, STEP, MEASURED).observations
        before = seen[:-1][seen[1:, 6:].any(axis=1)][:1]
        broken = {"soft": before[:, 3] <= -DESCENT, "on_pad": abs(before[:, 0]) >= OFFSET}
        failed.append(any(broken[name].any() for name in requirements))
    return f"{np.mean(failed):.1%} of {len(failed)}"


def _rows(agent: Path, found: dict[str, Any], checks: int) -> list[list[object]]:
    rows: list[list[object]] = [
        [cause["sentence"], _share_failing(agent, [cause["minimal"]] * checks, [cause["requirement"]])]
        for cause in found["causes"]
    ]
    envelope, rng = found["envelope"], np.random.default_rng(0)
    box = {name: envelope["bounds"].get(name, ends) for name, ends in RANGES.items()}
    inside = ({name: rng.uniform(*ends) for name, ends in box.items()} for _ in range(4 * checks))
    return [*rows, [envelope["sentence"], _share_failing(agent, inside, ("soft", "on_pad"))]]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark lander", description=__doc__)
    parser.add_argument("agent", type=Path, help="the path of the agent's zip")
    parser.add_argument("--searched", type=int, default=600, help="the budget of the run")
    parser.add_argument("--budget", type=int, default=2000, help="of the explanation")
    parser.add_argument(
        "--checks", type=int, default=150, help="seeds for a cause. An envelope gets four times that"
    )
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(argv)
    if not options.agent.is_file():
        parser.error(f"there is no file {options.agent}")

    with tempfile.TemporaryDirectory() as scratch:
        agent = export(options.agent.absolute(), ENV, Path(scratch, "lander.onnx"))
        config, run, out = (Path(scratch, name) for name in ("lander.yaml", "run", "explained"))
        config.write_text(json.dumps(SETTINGS | {"budget": options.searched, "seed": options.seed}))
        command("run", f"config={config}", f"system.policy={agent}", "report=brief", f"out={run}")
        command("explain", f"source={run}", f"budget={options.budget}", f"out={out}")
        found = json.loads((out / "explain.json").read_text(encoding="utf-8"))
        table(["What explain says", "Failing in a plain loop"], _rows(agent, found, options.checks))
