"""`system=chasing_cars`: the ARCH-COMP falsification benchmark, with its six requirements."""

from typing import Annotated, Any

import jax
import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat

from falsify.core.errors import InputError
from falsify.core.problem import System
from falsify.core.section import Choice
from falsify.core.settings import Settings
from falsify.dynamics.chasing_cars import positions
from falsify.ev.inputs import Inputs
from falsify.ev.waveform import Waveform
from falsify.requirements.config import Requirements
from falsify.requirements.judge import Judge
from falsify.systems.blackbox.config import halving
from falsify.systems.blackbox.jitted import JittedBlackBox, JittedJob
from falsify.systems.blackbox.place import Place
from falsify.systems.blackbox.python import Function

CONTROLLERS = ()
PRIORS = {"signal": ["declared", "uniform"]}
REQUIREMENTS = {
    "CC1": "always[0,100] d54 <= 40",
    "CC2": "always[0,70] eventually[0,30] d54 >= 15",
    "CC3": "always[0,80] (always[0,20] d21 <= 20 or eventually[0,20] d54 >= 40)",
    "CC4": "always[0,65] eventually[0,30] always[0,5] d54 >= 8",
    "CC5": "always[0,72] eventually[0,8] (always[0,5] d21 >= 9 -> always[5,20] d54 >= 9)",
    "CCx": "always[0,50] (d21 > 7.5 and d32 > 7.5 and d43 > 7.5 and d54 > 7.5)",
}
MAX_STEPS = 1_000_000


def _look_up(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) and name.isalnum() for name in names):
        return value
    known = {name.lower(): name for name in REQUIREMENTS}
    if any(name.lower() not in known for name in names):
        raise ValueError(f"choose from {', '.join(REQUIREMENTS)}, or write a formula")
    return {known[name.lower()]: REQUIREMENTS[known[name.lower()]] for name in names}


class Config(Choice):
    requirements: Annotated[Requirements, BeforeValidator(_look_up)]
    step: float = Field(gt=0, le=0.02)
    threshold: float
    smoothing: PositiveFloat


def simulate(throttle: Waveform, brake: Waveform, step: float) -> dict[str, Any]:
    time = np.arange(round(throttle.duration / step) + 1) * step
    y = positions(throttle(time[:-1] + step / 2), brake(time[:-1] + step / 2), step)
    signals: dict[str, jax.Array] = {f"y{i + 1}": y[:, i] for i in range(5)}
    return signals | {f"d{i + 1}{i}": y[:, i] - y[:, i - 1] for i in range(1, 5)} | {"time": time}


def build(config: Config, settings: Settings) -> System:
    signals, duration = settings.ev.signals or {}, settings.ev.duration or 0.0
    if signals.keys() != {"throttle", "brake"}:
        raise InputError("For system=chasing_cars, ev.signals must be throttle and brake.")
    if not config.step <= duration <= MAX_STEPS * config.step:
        raise InputError(f"ev.duration must be from 1 to {MAX_STEPS:,} times system.step={config.step:g}.")
    space = Inputs.of(settings.ev.build(signals), duration)
    function = Function(f"{__name__}:simulate", space.names, kwargs={"step": config.step})
    judge = Judge.parse(config.requirements, config.threshold)
    job = JittedJob(function, space, judge, 16, settings.workers, config.smoothing)
    system = JittedBlackBox(job, Place(workers=0))
    system.runs_user_code = False
    return halving(system, config, settings, config.step)
