"""`system=fmu`: a Functional Mock-up Unit, as Simulink and Modelica tools export, run by FMPy."""

import math
import shutil
import tempfile
import weakref
import zipfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.ev.inputs import Inputs
from falsify.ev.waveform import Waveform
from falsify.execution.bundle import Dependencies, Relocate
from falsify.execution.workers import SimulationError
from falsify.requirements.judge import Judge
from falsify.requirements.stl.exact import SignalError, check_names
from falsify.requirements.traces import INPUT, Unfinished
from falsify.simulators.black_box import BlackBox
from falsify.simulators.fmu.settings import FmuConfig
from falsify.simulators.inputs import build_space
from falsify.simulators.job import Job, Simulator

try:
    import fmpy
    from fmpy.simulation import instantiate_fmu

    from falsify.simulators.fmu.inputs import check_input, check_value
    from falsify.simulators.fmu.simulation import Run
except ImportError as error:
    raise InputError("system=fmu needs the package FMPy: pip install fmpy") from error

MAX_STEPS = 10_000_000
MAX_UNPACKED = 16 << 30
SLACK = 1e-3
"""The share of a step by which rounding may move a time stamp."""
TOLERANCE = 1e-5
"""FMPy's, for a model that states none."""
TIGHTER = 0.01
"""The factor on the solver's tolerance when a failure is confirmed."""
DEFAULT_STEPS = 1000
"""For a model that states no step."""
_JUST_BEFORE = 1 - 1e-6
_LOG_LINES = 5


@dataclass
class Model(Simulator):
    folder: str
    outputs: list[str]
    duration: float
    step: float
    interface: str
    tolerance: float | None

    def start(self) -> bool:
        self._description = description = fmpy.read_model_description(self.folder, validate=False)
        self._variables = {v.name: v for v in description.modelVariables}
        self._driven = {v.name for v in description.modelVariables if v.causality == "input"}
        self._begin = _default(description, "startTime")
        return False

    def __call__(self, inputs: dict[str, Any], seed: int) -> Any:
        signals = {n: x for n, x in inputs.items() if isinstance(x, Waveform) or n in self._driven}
        for name, x in inputs.items():  # `repair` and a distribution's far tail may yet pass a limit
            for value in (x.values.min(), x.values.max()) if isinstance(x, Waveform) else (x,):
                check_value(self._variables[name], value)
        log: list[bytes] = []
        unit = None
        try:
            # A new instance each time: few FMUs reset fully.
            unit = instantiate_fmu(
                self.folder, self._description, self.interface, logger=lambda *entry: log.append(entry[-1])
            )
            run = Run(unit, self._description, self.outputs)
            trace = run.simulate(
                self.folder,
                start_time=self._begin,
                stop_time=self._begin + self.duration,
                output_interval=self.step,
                relative_tolerance=self.tolerance,
                start_values={name: value for name, value in inputs.items() if name not in signals},
                input=self._table(signals) if signals else None,
            )
        except Exception as error:  # FMPy raises plain exceptions
            raise SimulationError(f"{_last(log)}The FMU failed: {error}") from error
        finally:
            if unit is not None:
                unit.freeInstance()
        trace["time"] = trace["time"] - self._begin
        end = trace["time"][-1]
        if run.discarded or end < self._end() - SLACK * self.step:
            why = ", where it discarded a step" if run.discarded else ""
            return Unfinished(trace, f"{_last(log)}The FMU stopped at {end:g} s of {self.duration:g}{why}.")
        return trace

    def _end(self) -> float:
        """An FMU whose steps cannot vary leaves out a last, shorter one."""
        stepping = self._description.coSimulation if self.interface == "CoSimulation" else None
        if stepping is None or stepping.canHandleVariableCommunicationStepSize:
            return self.duration
        return self.step * math.floor(self.duration / self.step + SLACK)

    def dependencies(self) -> Dependencies:
        return Dependencies(files=[Path(self.folder)])

    def relocated(self, relocate: Relocate) -> Self:
        return replace(self, folder=relocate(self.folder))

    def _table(self, signals: dict[str, Any]) -> Array:
        """FMPy interpolates linearly between rows, and takes a repeated time for a jump."""
        waves = [x for x in signals.values() if isinstance(x, Waveform)]
        grids = [np.arange(0, self.duration, self.step) for x in waves if x.interpolation == "pchip"]
        times = np.unique(np.concatenate([[0, self.duration], *(x.times for x in waves), *grids]))
        jumps = np.unique(np.concatenate([[], *(x.times[1:] for x in waves if x.interpolation == "hold")]))
        rows = np.concatenate([jumps, times])
        table = np.zeros(len(rows), dtype=[(name, float) for name in ["time", *signals]])
        table["time"] = self._begin + rows
        just_before = np.concatenate([jumps * _JUST_BEFORE, times])
        for name, x in signals.items():
            if isinstance(x, Waveform):
                x = x(just_before if x.interpolation == "hold" else rows)
            table[name] = x
        return table[np.argsort(rows, kind="stable")]


def _last(log: list[bytes]) -> str:
    return "".join(f"{entry.decode(errors='replace')}\n" for entry in log[-_LOG_LINES:] if entry)


def _default(description: Any, name: str) -> float:
    """Of the model's default experiment, or 0 if it states none."""
    return float(getattr(description.defaultExperiment, name, None) or 0)


def _describe(config: FmuConfig) -> Any:
    try:
        with zipfile.ZipFile(config.path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_UNPACKED:
            raise ValueError(f"it unpacks to over {MAX_UNPACKED >> 30} GB")
        description = fmpy.read_model_description(config.path, validate=False)
        platforms = fmpy.supported_platforms(config.path)
    except Exception as error:  # FMPy raises plain exceptions
        raise InputError(f"Cannot read system.path={config.path} as an FMU: {error}") from error
    if fmpy.platform not in platforms:
        raise InputError(
            f"{config.path} has no binary for {fmpy.platform}, only: {', '.join(platforms) or 'none'}. "
            "Export it for this platform or, if it has C code, run `fmpy compile` on it."
        )
    if description.coSimulation is None and description.modelExchange is None:
        raise InputError(f"{config.path} must be exported for co-simulation or for model exchange.")
    return description


def _outputs(variables: dict[str, Any], space: Inputs, judge: Judge) -> list[str]:
    """The variables to record. Refuses a requirement that names an unknown one."""
    outputs = [name for name, variable in variables.items() if variable.causality == "output"]
    arrays = {name for name, variable in variables.items() if variable.shape}
    elements = [name for name in judge.signals if name.partition("[")[0] in arrays]
    inputs = [INPUT + name for name in space.names]
    for name, formula in judge.requirements.items():
        try:
            check_names(formula, dict.fromkeys([*outputs, "time", *variables, *elements, *inputs]))
        except SignalError as error:
            raise InputError(f"In requirement '{name}': {error}") from error
    # A parameter that we set only echoes the input, and must not count as something that the model showed.
    constants = [x.name for x in space.inputs if not (x.interpolation or x.times_of)]
    inputs += [name for name in constants if variables[name].causality == "parameter"]
    read = [name for name in judge.signals if name not in inputs]
    return outputs + [name if name in variables else name.partition("[")[0] for name in read]


def build(config: FmuConfig, settings: Settings, finer: bool = False) -> System:
    """`finer` builds the system that confirms failures."""
    description = _describe(config)
    default, variables = partial(_default, description), {v.name: v for v in description.modelVariables}
    signal_duration = settings.ev.duration if settings.ev.name == "signal" else None
    duration = config.duration or signal_duration or default("stopTime") - default("startTime")
    if duration <= 0:
        raise InputError(f"{config.path} does not say how long to simulate. Give system.duration in seconds.")
    step = config.step or default("stepSize") or duration / DEFAULT_STEPS
    if not step <= duration <= MAX_STEPS * step:
        raise InputError(
            f"system.duration={duration:g} must be from 1 to {MAX_STEPS:,} times system.step={step:g}."
        )
    space = build_space(config, settings, duration, named=True)
    for item in space.inputs:
        if not item.times_of:
            check_input(item, variables, description.fmiVersion)
    judge = Judge.parse(config.requirements, config.threshold)
    outputs = _outputs(variables, space, judge)
    interface, tolerance = "CoSimulation" if description.coSimulation else "ModelExchange", None
    if finer:
        interface, step, tolerance = "ModelExchange", step / 2, TIGHTER * (default("tolerance") or TOLERANCE)
    # In co-simulation the integrator is the FMU's own, and shorter exchanges need not shorten its step.
    refine = partial(build, config, settings, finer=True) if description.modelExchange else None
    model = Model(tempfile.mkdtemp(prefix="falsify-fmu-"), outputs, duration, step, interface, tolerance)
    system = BlackBox.of(Job(model, space, judge), settings, refine)
    weakref.finalize(system, shutil.rmtree, model.folder, ignore_errors=True)
    try:
        fmpy.extract(config.path, model.folder)
    except Exception as error:
        raise InputError(f"Cannot unpack system.path={config.path}: {error}") from error
    return system
