"""Drives exports in f1tenth_gym as a user's script would. It runs in the gym's environment, with falsify installed.

    python deploy_drive.py GYM_CHECKOUT LOG_FOLDER EXPORT...

For each export it writes the log NAME.csv, and prints a line of JSON: whether the gym saw a crash, and how far its
lidar puts each obstacle from where scenario.json has it.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from falsify.export.driver import Driver

STEP = 0.01
Gym = tuple[Callable[[np.ndarray], Any], Callable[[np.ndarray], Any]]
"""Resetting to a pose, and stepping with an action. Each returns the observation."""


def open_gym(checkout: Path, folder: Path) -> Gym:
    if (checkout / "gym").is_dir():
        from f110_gym.envs.f110_env import F110Env

        env = F110Env(map=str(folder / f"{folder.name}_map"), map_ext=".png", num_agents=1)
        return lambda pose: env.reset(pose[None])[0], lambda action: env.step(action[None])[0]
    from f1tenth_gym.envs import F110Env

    link = checkout / "maps" / folder.name  # It must be there, or the gym would try to download it.
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(folder)
    try:
        env = F110Env(
            config={"map": folder.name, "num_agents": 1, "observation_config": {"type": "original"}}
        )
    finally:
        link.unlink()
    env.reset()  # From the raceline, which must suit the gym's own reset too.
    return lambda pose: env.reset(options={"poses": pose[None]})[0], lambda action: env.step(action[None])[0]


def drive(gym: Gym, folder: Path, log: Path) -> bool:
    driver, (reset, step), rows = Driver(folder), gym, []
    seen = reset(np.array(driver.scenario.start))
    for time in np.arange(0, driver.scenario.duration + STEP, STEP):
        state = [seen[key][0] for key in ("poses_x", "poses_y", "poses_theta", "linear_vels_x", "ang_vels_z")]
        rows.append([time, *state[:2]])
        if seen["collisions"][0]:
            break
        command = driver.step(time, *state)
        seen = step(np.array([command.steer, command.speed]))
    np.savetxt(log, rows, delimiter=",", header="time,x,y", comments="")
    return bool(seen["collisions"][0])


def lidar_errors(gym: Gym, folder: Path) -> list[float]:
    """Looking at each obstacle from eight sides. The median is of those that are not in a wall or another one."""
    errors = []
    for x, y, radius in json.loads((folder / "scenario.json").read_text())["obstacles"]:
        ranges = []
        for heading in np.arange(8) * np.pi / 4:
            pose = np.array(
                [x - (radius + 0.3) * np.cos(heading), y - (radius + 0.3) * np.sin(heading), heading]
            )
            ranges.append(gym[0](pose)["scans"][0][535:545].mean())
        errors.append(float(np.median([abs(seen - 0.3) for seen in ranges if seen > 0.1] or [np.nan])))
    return errors


if __name__ == "__main__":
    checkout, logs, *folders = (Path(word).absolute() for word in sys.argv[1:])
    sys.path[:1] = [str(checkout / "gym"), str(checkout)]
    for folder in folders:
        gym = open_gym(checkout, folder)
        crashed = drive(gym, folder, logs / f"{folder.name}.csv")
        print(
            json.dumps({"name": folder.name, "crashed": crashed, "lidar": lidar_errors(gym, folder)}),
            flush=True,
        )
