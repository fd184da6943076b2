"""A Stable-Baselines3 PPO agent in Gymnasium's LunarLander, as a user would write it. It does not import falsify."""

import io
import pickle
import zipfile
from collections import OrderedDict, deque
from functools import cache
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

LAYERS = ("mlp_extractor.policy_net.0", "mlp_extractor.policy_net.2", "action_net")
STEP, MOST_STEPS = 0.02, 400
"""In seconds. The agent touches down within about 250 steps."""
Floats = NDArray[np.floating]


class _Tensors(pickle.Unpickler):
    """Reads PyTorch's archive of float32 tensors without PyTorch, and runs no code from it."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        super().__init__(io.BytesIO(archive.read("archive/data.pkl")))
        self._archive = archive

    def find_class(self, module: str, name: str) -> Any:
        def tensor(storage: Floats, offset: int, shape: tuple[int, ...], steps: list[int], *_: Any) -> Floats:
            strides = [storage.itemsize * step for step in steps]
            return np.ndarray(shape, storage.dtype, storage, storage.itemsize * offset, strides)

        return {"OrderedDict": OrderedDict, "FloatStorage": "<f4", "_rebuild_tensor_v2": tensor}[name]

    def persistent_load(self, pid: Any) -> Floats:
        return np.frombuffer(self._archive.read(f"archive/data/{pid[2]}"), pid[1])


@cache
def layers(agent: str) -> list[tuple[Floats, Floats]]:
    with zipfile.ZipFile(agent) as outer, zipfile.ZipFile(io.BytesIO(outer.read("policy.pth"))) as inner:
        tensors = _Tensors(inner).load()
    return [(tensors[f"{name}.weight"], tensors[f"{name}.bias"]) for name in LAYERS]


def act(agent: str, observation: Floats) -> int:
    *hidden, (weight, bias) = layers(agent)
    for inner, offset in hidden:
        observation = np.tanh(inner @ observation + offset)
    return int(np.argmax(weight @ observation + bias))


def land(agent: str, wind: float, noise: float, delay: float, seed: int, **unread: Any) -> dict[str, Any]:
    """Flies until the first touch. Gives the speed of descent and the distance from the pad's middle just before."""
    env = gymnasium.make("LunarLander-v3", enable_wind=True, wind_power=wind, turbulence_power=0.0).unwrapped
    observation, rng = env.reset(seed=seed)[0], np.random.default_rng(seed)
    waiting = deque([0] * round(delay / STEP))
    for _ in range(MOST_STEPS):
        waiting.append(act(agent, observation + np.r_[noise * rng.standard_normal(6), 0, 0]))
        following, _, ended, _, _ = env.step(waiting.popleft())
        if ended or following[6:].any():
            break
        observation = following
    return {"time": [0.0], "descent": -float(observation[3]), "offset": abs(float(observation[0]))}
