"""A disturbed episode in a plain loop, written from the manual. It does not import falsify."""

import pickle
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Act = Callable[[Any], Any]


class Episode(NamedTuple):
    observations: Any
    total: float
    terminated: bool


def load_agent(path: Path, env: Any) -> tuple[Any, Any]:
    """The model and any VecNormalize of ALGORITHM/RUN/ENV.zip in the Zoo, by Stable-Baselines3's own loaders."""
    import sb3_contrib
    import stable_baselines3

    name = path.parents[1].name.upper()
    algorithm = getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)
    # The Zoo's files are from the time of Gym, and of another Python.
    for module in ("", ".spaces", ".spaces.box", ".spaces.discrete"):
        sys.modules[f"gym{module}"] = sys.modules[f"gymnasium{module}"]
    unused = {"learning_rate": 0.0, "lr_schedule": None, "clip_range": 0.0, "buffer_size": 1}
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    with warnings.catch_warnings(action="ignore"):
        model = algorithm.load(path, device="cpu", custom_objects=unused | spaces)
    statistics = path.with_suffix("") / "vecnormalize.pkl"
    return model, pickle.loads(statistics.read_bytes()) if statistics.exists() else None


def agent(path: Path, env: Any) -> Act:
    model, statistics = load_agent(path, env)
    normalised = statistics.normalize_obs if statistics else lambda observation: observation
    return lambda observation: model.predict(normalised(observation), deterministic=True)[0][()]


def exported(path: Path, env: Any) -> Act:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, space = onnxruntime.InferenceSession(path, options), env.action_space

    def act(observation: Any) -> Any:
        action = session.run(None, {"obs": observation[None].astype(np.float32)})[0][0]
        return np.clip(action, space.low, space.high) if space.shape else action

    return act


def play(
    env: Any,
    act: Act,
    seed: int,
    inputs: Mapping[str, float],
    steps: int,
    dt: float,
    noisy: Sequence[int] = (),
) -> Episode:
    """`env` is a new one. `noisy` are the parts of the observation that have noise, if not all."""
    base, space = env.unwrapped, env.action_space
    if "mass" in inputs:
        import mujoco

        base.model.geom_friction[:, 0] *= inputs.get("friction", 1)
        base.model.body_mass[:] *= inputs["mass"]
        base.model.body_inertia[:] *= inputs["mass"]
        mujoco.mj_setConst(base.model, base.data)
    pushes = [value for name, value in inputs.items() if name.startswith("push[")]
    noise, dropout, shaking = (np.random.default_rng([seed, stream]) for stream in (1, 2, 3))
    observation = seen = env.reset(seed=seed)[0]
    mask = np.isin(range(len(observation)), noisy) if noisy else 1
    observations, actions, total, late = [observation], [], 0.0, inputs["action_delay"] / dt
    for step in range(steps):
        error = inputs["observation_noise"] * mask * noise.standard_normal(len(observation))
        if dropout.random() >= inputs.get("observation_dropout", 0):
            seen = (observation + error).astype(observation.dtype)
        actions.append(act(seen))
        if space.shape:
            newer, older = (np.float64(actions[max(step - int(late) - more, 0)]) for more in (0, 1))
            action = (1 - late % 1) * newer + late % 1 * older
            action = action + inputs.get("action_noise", 0) * shaking.standard_normal(len(action))
            action = np.clip(action, space.low, space.high).astype(space.dtype)
        else:
            action = actions[max(step - int(late + 0.5), 0)]
        if pushes:
            base.data.xfrc_applied[1, 0] = pushes[step * len(pushes) // steps]
        observation, reward, terminated, truncated, _ = env.step(action)
        observations.append(observation)
        total += float(reward)
        if terminated or truncated:
            break
    return Episode(np.array(observations), total, terminated)
