"""The settings that `falsify init` writes for a trained policy."""

import math
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from falsify.commands.init_settings import InitOptions
from falsify.core.environment import escaped
from falsify.core.section import check
from falsify.execution.executor import Executor
from falsify.simulators.gymnasium.settings import GymnasiumConfig
from falsify.simulators.gymnasium.survey import EPISODES, Survey, survey
from falsify.simulators.gymnasium.system import environment_of

DELAY_STEPS, NOISE, DROPOUT = 2, 0.1, 0.1
"""Noise is a share of the observation's spread, or of the action's reach."""
FRICTION, MASS, PUSH, PUSH_POINTS = [0.7, 1.3], [0.8, 1.2], 0.1, 8
"""A push is a share of the robot's weight."""
LOSS = 0.25
"""To fail, a return falls short of the worst undisturbed one by this share of their median, and by their range."""


def policy_project(options: InitOptions, folder: Path) -> str:
    given = {key: value for key, value in options if key != "out" and value is not None}
    config = check(GymnasiumConfig, {**given, "requirements": "return > 0"})
    found = Executor(workers=1).call(partial(survey, environment_of(config)), ())
    low, high, ended = min(found.returns), max(found.returns), found.terminated
    span = " to ".join(dict.fromkeys(f"{end:.4g}" for end in (low, high)))
    seen = f"In {EPISODES} undisturbed episodes the return was {span}"
    print(f"{seen}, and {ended or 'none'} terminated.")
    if config.statistics:
        print(f"Its observations are normalised by {os.path.relpath(config.statistics)}.")
    elif isinstance(config.policy, Path) and config.normalisation is None:
        print("No normalisation is applied. If it was trained with VecNormalize, give normalisation=FILE.")
    lines = ["system:", "  name: gymnasium"]
    lines += [f"  {key}: {_yaml(_from(folder, value))}" for key, value in given.items()]
    lines += ["  dt: 1 # The environment has no clock, so time is counted in steps."] * (not found.dt)
    lines += [f"  steps: {found.steps}"] * bool(found.steps)
    lines += ["  requirements:", f"    performs: return > {_least_return(found.returns):g} # {seen}."]
    lines += [f"    survives: always ({' and '.join(['not terminated', *found.limits])})"] * (not ended)
    lines += ["disturbances:", *(f"  {name}: {_yaml(x)}{note}" for name, x, note in disturbances(found))]
    return "\n".join([*lines, "budget: 200", ""])


def disturbances(found: Survey) -> list[tuple[str, Any, str]]:
    """Each one's name, form and comment."""
    delay = float(f"{DELAY_STEPS * (found.dt or 1):.4g}")
    rows: list[tuple[str, Any, str]] = [("action_delay", [0, delay], f" # up to {DELAY_STEPS} steps")]
    if found.reach:
        rows.append(("action_noise", [0, _round(NOISE * found.reach)], ""))
    if found.spread:
        noise = _round(NOISE * found.spread)
        form = {"low": 0, "high": noise, "of": found.measured} if found.measured else [0, noise]
        rows.append(("observation_noise", form, f" # up to {NOISE:.0%} of the observation's usual spread"))
    rows.append(("observation_dropout", [0, DROPOUT], ""))
    if found.touches:
        rows.append(("friction", FRICTION, ""))
    if found.weight is not None:
        rows.append(("mass", MASS, ""))
    if found.weight and found.axis:
        force = _round(PUSH * found.weight)
        name = "push" if found.axis == "x" else f"push.{found.axis}"
        push = {"low": -force, "high": force, "points": PUSH_POINTS}
        rows.append((name, push, f" # in newtons, up to {PUSH:.0%} of its weight"))
    return rows


def _least_return(returns: list[float]) -> float:
    margin = max(LOSS * abs(float(np.median(returns))), float(np.ptp(returns))) or 1.0
    if min(returns) > 0:  # Rewards may never be negative, and then nothing could fall below zero.
        margin = min(margin, min(returns) / 2)
    unit = 10.0 ** math.floor(math.log10(margin) - 1)
    return math.floor((min(returns) - margin) / unit) * unit


def _round(value: float) -> float:
    return float(f"{value:.2g}")


def _from(folder: Path, value: Any) -> Any:
    """With any file's path relative to the project."""
    if isinstance(value, Path):
        return escaped(os.path.relpath(value.parent.resolve() / value.name, folder.resolve()))
    if isinstance(value, str) and ".py:" in value:
        file, _, name = value.rpartition(":")
        return f"{_from(folder, Path(file))}:{name}"
    return escaped(value) if isinstance(value, str) else value


def _yaml(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=math.inf).strip()[1:-1]
