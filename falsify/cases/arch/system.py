"""`system=chasing_cars`: the ARCH-COMP falsification benchmark, with its six requirements."""

from typing import Any

import jax
import numpy as np

from falsify.cases.arch.chasing_cars import positions
from falsify.cases.arch.settings import ChasingCarsConfig
from falsify.core.errors import InputError
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.ev.inputs import Inputs, signal_inputs
from falsify.ev.waveform import Waveform
from falsify.execution.executor import Executor
from falsify.requirements.judge import Judge
from falsify.simulators.black_box import at_half_step
from falsify.simulators.jitted import JittedBlackBox, JittedJob
from falsify.simulators.python import TRACE_CHUNK, Function

MAX_STEPS = 1_000_000


def simulate(throttle: Waveform, brake: Waveform, step: float) -> dict[str, Any]:
    time = np.arange(round(throttle.duration / step) + 1) * step
    y = positions(throttle(time[:-1] + step / 2), brake(time[:-1] + step / 2), step)
    signals: dict[str, jax.Array] = {f"y{i + 1}": y[:, i] for i in range(5)}
    return signals | {f"d{i + 1}{i}": y[:, i] - y[:, i - 1] for i in range(1, 5)} | {"time": time}


def build(config: ChasingCarsConfig, settings: Settings) -> System:
    signals, duration = settings.ev.signals or {}, settings.ev.duration or 0.0
    if signals.keys() != {"throttle", "brake"}:
        raise InputError("For system=chasing_cars, ev.signals must be throttle and brake.")
    if not config.step <= duration <= MAX_STEPS * config.step:
        raise InputError(f"ev.duration must be from 1 to {MAX_STEPS:,} times system.step={config.step:g}.")
    space = Inputs.of(signal_inputs(settings.ev), duration)
    function = Function(space.names, code={"function": f"{__name__}:simulate"}, kwargs={"step": config.step})
    judge = Judge.parse(config.requirements, config.threshold)
    job = JittedJob(
        function, space, judge, chunk=TRACE_CHUNK, threads=settings.workers, smoothing=config.smoothing
    )
    system = JittedBlackBox(job, Executor(workers=0), at_half_step(config, settings, config.step))
    system.runs_user_code = False
    return system
