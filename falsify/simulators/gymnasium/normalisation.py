"""The observation's mean and variance from a VecNormalize that Stable-Baselines3 saved."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from falsify.core.errors import InputError
from falsify.execution.user_code import blaming

_OF_ARRAYS = ("_frombuffer", "_reconstruct", "dtype", "ndarray", "scalar")


class _Inert:
    """In place of any class or function. It keeps the attributes that it is given."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {})

    def __setitem__(self, key: Any, value: Any) -> None:
        vars(self)[key] = value


class _Numbers(pickle.Unpickler):
    """Builds only arrays. The rest would need the versions of Gym, NumPy and SB3 that wrote the file."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _OF_ARRAYS:
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        return _Inert


def read_normalisation(path: Path, space: Any) -> Callable[[Any], Any] | None:
    """As `VecNormalize.normalize_obs`. None if it normalised only the rewards."""
    with blaming(f"Cannot read {path} as a saved VecNormalize:"), path.open("rb") as file:
        saved = _Numbers(file).load()
        if not saved.norm_obs:
            return None
        moments, limit, epsilon = saved.obs_rms, saved.clip_obs, saved.epsilon

    def normaliser(moments: Any, space: Any) -> Callable[[Any], Any]:
        if (shape := np.shape(getattr(moments, "mean", 0))) != getattr(space, "shape", None):
            raise InputError(
                f"{path} is for observations of shape {shape}, but the environment's are {space}. Give the "
                "policy's own as system.normalisation=FILE, or system.normalisation=false if it has none."
            )
        mean, spread = moments.mean, np.sqrt(moments.var + epsilon)
        return lambda x: np.minimum(np.maximum((x - mean) / spread, -limit), limit).astype(np.float32)

    if not isinstance(moments, dict):
        return normaliser(moments, space)
    parts = {key: normaliser(each, getattr(space, "spaces", {}).get(key)) for key, each in moments.items()}
    return lambda observation: {key: parts[key](x) if key in parts else x for key, x in observation.items()}
