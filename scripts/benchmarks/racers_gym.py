"""One lap of a public racer in f1tenth_gym, called as its authors call it. It needs the gym, and not falsify.

    python racers_gym.py PAIR_AS_JSON

It runs in the racer's folder, and prints a line of JSON: whether the car lapped, and when and where it ended.
"""

import importlib
import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

STEP, LONGEST = 0.01, 300.0


def open_racer(pair: dict[str, Any]) -> tuple[Callable[[Any], Any], int]:
    """A function from the observation to the steering angle and the speed, and the steps between its calls."""
    sys.path.insert(0, str(Path.cwd()))
    module, name = pair["source"].split(":")
    racer, params = getattr(importlib.import_module(module.removesuffix(".py")), name), pair["params"]
    if module == "drivers.py":
        driver = racer()
        return lambda seen: driver.process_lidar(seen["scans"][0])[::-1], 1
    if module == "waypoint_follow.py":
        planner = racer(Namespace(**params["conf"]), params["wb"])
        gains = params["lookahead_distance"], params["vgain"]
        return lambda seen: planner.plan(*pose_in(seen), *gains)[::-1], 1
    planner = racer(**params)
    planner.set_map(Path(pair["map"]).stem)
    return lambda seen: planner.plan(
        {"scan": seen["scans"][0], "pose": pose_in(seen), "vehicle_speed": seen["linear_vels_x"][0]}
    ), 4


def pose_in(seen: Any) -> np.ndarray:
    return np.array([seen[key][0] for key in ("poses_x", "poses_y", "poses_theta")])


def lap(pair: dict[str, Any], seed: int) -> dict[str, Any]:
    from f110_gym.envs.f110_env import F110Env

    act, every = open_racer(pair)
    env = F110Env(map=pair["map"].removesuffix(".yaml"), map_ext=".png", num_agents=1, seed=seed)
    seen, step = env.reset(np.array([pair["start"]]))[0], 0
    while not (seen["collisions"][0] or seen["lap_counts"][0] or step * STEP > LONGEST):
        if step % every == 0:
            action = np.array([act(seen)], dtype=float)
        seen, step = env.step(action)[0], step + 1
    return {"lapped": bool(seen["lap_counts"][0]), "time": step * STEP, "place": pose_in(seen)[:2].tolist()}


if __name__ == "__main__":
    os.environ["PYGLET_SHADOW_WINDOW"] = "0"  # There may be no display.
    given = json.loads(sys.argv[1])
    print(json.dumps(lap(given, given.get("seed", 12345))))
