"""A policy in a zip that Stable-Baselines3 saved. Loading it runs the pickles in it."""

import inspect
import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from falsify.core.errors import InputError
from falsify.execution.user_code import blaming

_SPACES = ("observation_space", "action_space")


class Sb3Policy:
    """The network alone, so that no algorithm need be named and none of the training state is unpickled."""

    def __init__(self, path: Path, env: Any, deterministic: bool) -> None:
        try:
            import torch
            from stable_baselines3.common.save_util import json_to_data
        except ImportError as error:
            raise InputError(
                "A .zip policy needs the sb3 extra: pip install stable-baselines3 sb3-contrib"
            ) from error
        torch.set_num_threads(1)  # The last bits of a sum must not depend on `workers`.
        blame = f"Cannot load {path} as a Stable-Baselines3 model:"
        with blaming(blame), zipfile.ZipFile(path) as archive, archive.open("policy.pth") as file:
            data, weights = json.loads(archive.read("data")), torch.load(file, "cpu", weights_only=True)
            # The spaces of the Gym that came before Gymnasium cannot be unpickled without it.
            old = [key for key in _SPACES if data[key][":type:"].startswith("<class 'gym.")]
            needed = {key: data[key] for key in ("policy_class", "policy_kwargs", *_SPACES) if key not in old}
            saved = json_to_data(json.dumps(needed)) | {key: getattr(env, key) for key in old}
        for key in _SPACES:
            own = _described(data[key]) if key in old else _size(saved[key])
            if own is not None and own != _size(space := getattr(env, key)):
                raise InputError(
                    f"{path} was trained with an {key} of {own}, but the environment's is {space}. Use the "
                    "environment's version, system.kwargs and wrappers that it was trained with."
                )
        with blaming(blame):
            self._network = _build(saved, data.get("use_sde", False))
            if (
                "action_net.0.weight" in self._network.state_dict()
            ):  # ARS once saved its one layer without the 0.
                weights = {
                    re.sub(r"^action_net\.(?=\D)", "action_net.0.", key): x for key, x in weights.items()
                }
            self._network.load_state_dict(weights)
        self._deterministic, self._explores = deterministic, not deterministic and data.get("use_sde", False)
        # Off-policy algorithms keep the original observation whether or not they normalise it.
        known = "buffer_size" not in data and "_last_original_obs" in data
        self.was_normalised = data["_last_original_obs"] is not None if known else None

    def begin(self) -> Callable[[Any], Any]:
        predict, deterministic, state = self._network.predict, self._deterministic, None
        if self._explores:  # State-dependent exploration draws its noise once, and keeps it.
            getattr(self._network, "actor", self._network).reset_noise()

        def act(observation: Any) -> Any:
            nonlocal state
            action, state = predict(observation, state, deterministic=deterministic)
            return action[()]  # A discrete action is a number, as in a vectorised environment.

        return act


def _build(saved: dict[str, Any], use_sde: bool) -> Any:
    kind = saved["policy_class"]
    options = {key: x for key, x in saved["policy_kwargs"].items() if key not in ("device", "sde_net_arch")}
    if isinstance(layers := options.get("net_arch"), list) and layers and isinstance(layers[0], dict):
        options["net_arch"] = layers[0]  # as it was written before version 1.8
    takes = {name for base in kind.__mro__ for name in inspect.signature(base.__init__).parameters}
    if "lr_schedule" in takes:  # Making a real optimiser imports PyTorch's compiler, which takes seconds.
        options |= {"lr_schedule": lambda _: 0.0, "optimizer_class": lambda *_, **__: None}
    if use_sde:
        options["use_sde"] = True
    return kind(*(saved[key] for key in _SPACES), **options)


def _size(space: Any) -> str:
    from stable_baselines3.common.preprocessing import is_image_space

    if hasattr(space, "spaces"):
        return str({key: _size(inner) for key, inner in sorted(space.spaces.items())})
    if space.shape == () and hasattr(space, "n"):
        return f"{space.n} choices"
    # It moves an image's channels to the front by itself.
    return f"shape {tuple(sorted(space.shape)) if is_image_space(space) else space.shape}"


def _described(entry: dict[str, Any]) -> str | None:
    """The `_size` of a vector or a choice, from the text beside its pickle."""
    shape = tuple(entry.get("_shape") or entry.get("shape") or ())
    return f"shape {shape}" if len(shape) == 1 else f"{entry['n']} choices" if "n" in entry else None
