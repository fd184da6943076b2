"""The F1Tenth gym that the user has installed, on an export's map. It is given files, so it downloads nothing."""

import importlib
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.vehicles.parameters import in_gym_names

if TYPE_CHECKING:
    from falsify.export.scenario import Scenario

STEP, FIELD_OF_VIEW = 0.01, 4.7
_X, _Y, _SPEED, _HEADING = 0, 1, 3, 4
"""In the state of one of its cars."""


class Gym:
    """Its first agent is the car under test, and a second is any opponent. `seen` is its last observation."""

    def __init__(self, package: str, folder: Path, scenario: "Scenario", seed: int) -> None:
        self._params, poses = in_gym_names(scenario.car), np.array([scenario.start])
        if scenario.opponent:
            poses = np.vstack([poses, scenario.opponent_poses(np.zeros(1))])
        environment = load(package)
        # It keeps the first car's size, for its test of contact, as long as it has a lidar.
        importlib.import_module(f"{package}.envs.base_classes").RaceCar.scan_simulator = None
        config = {"params": dict(self._params), "num_agents": len(poses), "seed": seed}
        with warnings.catch_warnings(action="ignore"):  # It says that its integrator is RK4.
            if package == "f110_gym":
                self._env = environment(map=str(folder / f"{scenario.name}_map"), map_ext=".png", **config)
                self.seen: Any = self._env.reset(poses)[0]
            else:
                config |= {"map": _track(folder, scenario.name), "observation_config": {"type": "original"}}
                self._env = environment(config=config)
                self.seen = self._env.reset(options={"poses": poses})[0]

    @property
    def state(self) -> list[float]:
        """The car's x, y, heading, speed and yaw rate."""
        keys = ("poses_x", "poses_y", "poses_theta", "linear_vels_x", "ang_vels_z")
        return [float(self.seen[key][0]) for key in keys]

    def crashed(self, agent: int) -> bool:
        return bool(self.seen["collisions"][agent])

    def scan(self, angles: Array) -> Array:
        """The ranges of its beams that are nearest to these angles."""
        ranges = np.asarray(self.seen["scans"][0], dtype=float)
        return ranges[np.round((angles / FIELD_OF_VIEW + 0.5) * (len(ranges) - 1)).astype(int)]

    def place(self, agent: int, pose_and_speed: Array) -> None:
        self._env.sim.agents[agent].state[[_X, _Y, _HEADING, _SPEED]] = pose_and_speed

    def step(self, steer: float, speed: float, friction: float) -> None:
        """The friction is a factor. An opponent stays where it was placed."""
        self._env.update_params(self._params | {"mu": friction * self._params["mu"]}, 0)
        actions = np.zeros((len(self._env.sim.agents), 2))
        actions[0] = steer, speed
        self.seen = self._env.step(actions)[0]


def load(package: str) -> Any:
    """The class of its environment."""
    os.environ.setdefault("PYGLET_SHADOW_WINDOW", "0")  # The main branch would open a window.
    try:
        return importlib.import_module(f"{package}.envs.f110_env").F110Env
    except Exception as error:
        raise InputError(
            f"The F1Tenth gym ({package}) is installed, but cannot be imported: {error!r}."
        ) from error


def _track(folder: Path, name: str) -> Any:
    """For v1.0.0, which would look for a name in its own folder, and then on the internet."""
    from PIL import Image

    module = importlib.import_module("f1tenth_gym.envs.track")
    spec = module.Track.load_spec(name, str(folder / f"{name}_map.yaml"))
    cells = np.where(np.asarray(Image.open(folder / spec.image))[::-1] > 128, 255, 0).astype(np.float32)
    line = module.Raceline.from_raceline_file(folder / f"{name}_raceline.csv")
    return module.Track(spec, cells, centerline=line, raceline=line)
