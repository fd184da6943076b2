"""As much of the F1Tenth gym's interface as `falsify drive` uses, over a kinematic bicycle on the map's pixels."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import yaml
from PIL import Image

from falsify.export.installed_gym import Gym

ANGLES, REACH = np.linspace(-2.35, 2.35, 1080), np.arange(1, 31) * 0.1


class RaceCar:
    scan_simulator = None


class F110Env:
    def __init__(self, map, map_ext, params, num_agents, seed):
        spec = yaml.safe_load(Path(f"{map}.yaml").read_text())
        self.wall = np.asarray(Image.open(map + map_ext))[::-1] <= 128
        self.origin, self.resolution = complex(*spec["origin"][:2]), spec["resolution"]
        self.sim = SimpleNamespace(agents=[SimpleNamespace(state=np.zeros(7)) for _ in range(num_agents)])
        self.params, self.history, self.name = params, [], Path(map).name

    def update_params(self, params, index):
        self.params = params

    def reset(self, poses):
        for agent, pose in zip(self.sim.agents, poses, strict=True):
            agent.state[[0, 1, 4]] = pose
        return self.step(np.zeros((len(poses), 2)))

    def step(self, actions):
        for agent, (steer, wanted) in zip(self.sim.agents, actions, strict=True):
            x, y, _, speed, heading, *_ = agent.state
            gain = 0.951 if speed <= 0 else 4.755 if wanted > speed else 19.02
            speed += 0.01 * np.clip(gain * (wanted - speed), -9.51, 9.51)
            rate = speed * np.tan(np.clip(steer, -0.4189, 0.4189)) / 0.33
            x, y = x + 0.01 * speed * np.cos(heading), y + 0.01 * speed * np.sin(heading)
            agent.state[:6] = x, y, steer, speed, (heading + 0.01 * rate) % (2 * np.pi), rate
        x, y, _, speed, heading, rate, _ = states = np.array([agent.state for agent in self.sim.agents]).T
        self.history.append([self.params["mu"], *states[:2].T.ravel()])
        here, facing = complex(x[0], y[0]), np.exp(1j * heading[0])
        corners = here + facing * np.array([0.16 + 0.15j, 0.16 - 0.15j, 0.16])
        hits = self._blocked(here + facing * np.exp(1j * ANGLES[::20, None]) * REACH)
        scan = np.where(hits.any(axis=1), REACH[hits.argmax(axis=1)], 30.0).repeat(20)
        seen = {
            "poses_x": x,
            "poses_y": y,
            "poses_theta": heading,
            "linear_vels_x": speed,
            "ang_vels_z": rate,
        }
        crashed = np.arange(len(x)) < self._blocked(corners).any()
        return seen | {"scans": [scan], "collisions": crashed}, 0.01, False, {}

    def _blocked(self, points):
        cells = (points - self.origin) / self.resolution
        rows, columns = (
            part.astype(int).clip(0, size - 1)
            for part, size in zip((cells.imag, cells.real), self.wall.shape, strict=True)
        )
        return self.wall[rows, columns]


def install(monkeypatch, folder):
    """For this process, and for the workers that it starts. Returns a list of the environments made here."""
    package = folder / "f110_gym" / "envs"
    package.mkdir(parents=True)
    (package / "f110_env.py").write_text("from stand_in_gym import F110Env\n")
    (package / "base_classes.py").write_text("from stand_in_gym import RaceCar\n")
    (package.parent / "__init__.py").touch()
    monkeypatch.syspath_prepend(folder)
    for name in ("f110_gym", "f110_gym.envs", "f110_gym.envs.f110_env", "f110_gym.envs.base_classes"):
        monkeypatch.setitem(sys.modules, name, None)  # So that what the test imports is forgotten after it.
        del sys.modules[name]
    made, build = [], Gym.__init__

    def noted(self, *arguments):
        build(self, *arguments)
        made.append(self._env)

    monkeypatch.setattr(Gym, "__init__", noted)
    return made
