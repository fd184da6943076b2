"""`system=chasing_cars` and `system=transmission`: benchmarks of the ARCH-COMP falsification contest."""

from typing import Any

import jax
import numpy as np

from falsify.cases.arch.chasing_cars import positions
from falsify.cases.arch.settings import ChasingCarsConfig, TransmissionConfig
from falsify.cases.arch.transmission import drive
from falsify.core.arrays import Array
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


def chasing_cars(throttle: Waveform, brake: Waveform, step: float) -> dict[str, Any]:
    time = _samples(throttle.duration, step)
    y = positions(throttle(time[:-1] + step / 2), brake(time[:-1] + step / 2), step)
    signals: dict[str, jax.Array] = {f"y{i + 1}": y[:, i] for i in range(5)}
    return signals | {f"d{i + 1}{i}": y[:, i] - y[:, i - 1] for i in range(1, 5)} | {"time": time}


def transmission(throttle: Waveform, brake: Waveform, step: float) -> dict[str, Any]:
    time = _samples(throttle.duration, step)
    return drive(throttle, brake, time, step) | {"time": time}


def _samples(duration: float, step: float) -> Array:
    return np.arange(round(duration / step) + 1) * step


def build(config: ChasingCarsConfig | TransmissionConfig, settings: Settings) -> System:
    signals, duration = settings.ev.signals or {}, settings.ev.duration or 0.0
    if signals.keys() != {"throttle", "brake"}:
        raise InputError(f"For system={config.name}, ev.signals must be throttle and brake.")
    if not config.step <= duration <= MAX_STEPS * config.step:
        raise InputError(f"ev.duration must be from 1 to {MAX_STEPS:,} times system.step={config.step:g}.")
    space = Inputs.of(signal_inputs(settings.ev, duration), duration)
    function = Function(
        space.names, code={"function": f"{__name__}:{config.name}"}, kwargs={"step": config.step}
    )
    judge = Judge.parse(config.requirements, config.threshold)
    # `auto` often asks for one scenario, which would otherwise cost a whole padded chunk.
    chunk = 1 if settings.sampler.name == "auto" else TRACE_CHUNK
    job = JittedJob(function, space, judge, chunk=chunk, threads=settings.workers, smoothing=config.smoothing)
    system = JittedBlackBox(job, Executor(workers=0), at_half_step(config, settings, config.step))
    system.runs_user_code = False
    return system
