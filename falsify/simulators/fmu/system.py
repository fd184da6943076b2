"""`system=fmu`: a Functional Mock-up Unit, as Simulink and Modelica tools export, loaded by FMPy."""

import shutil
import tempfile
import weakref
from collections import deque
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from falsify.core.errors import InputError
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.ev.waveform import Waveform
from falsify.execution.bundle import Dependencies, Relocate
from falsify.execution.workers import SimulationError
from falsify.requirements.judge import Judge
from falsify.requirements.traces import Unfinished
from falsify.simulators.black_box import BlackBox
from falsify.simulators.fmu.experiment import Experiment, plan
from falsify.simulators.fmu.inputs import fixed_values, size_range, space_of
from falsify.simulators.fmu.outputs import Outputs
from falsify.simulators.fmu.settings import FmuConfig
from falsify.simulators.fmu.variables import Element, Sizes, Variables, encode
from falsify.simulators.job import Job, Simulator, Tuning

try:
    from fmpy.fmi1 import FMICallException
    from fmpy.fmi2 import fmi2Discard

    from falsify.simulators.fmu.archive import describe, unpack
    from falsify.simulators.fmu.instance import Instance, Recorder
    from falsify.simulators.fmu.simulation import co_simulate, integrate
    from falsify.simulators.fmu.stimulus import Stimulus
except ImportError as error:
    raise InputError("system=fmu needs the package FMPy: pip install fmpy") from error

_LOG_LINES = 5


@dataclass
class Model(Simulator):
    folder: str
    description: Any
    experiment: Experiment
    outputs: Outputs
    sizes: Sizes
    """The greatest that any scenario has."""

    def start(self) -> bool:
        self._variables = Variables(self.description)
        self._fixed = fixed_values(self.kwargs, self._variables, self.sizes)
        return False

    def tuned(self, tuning: Tuning) -> tuple[Self, dict[str, Any]]:
        model, inputs = super().tuned(tuning)
        model.start()
        for name in inputs:
            if self._variables.members(name, self.sizes) is not None:
                raise InputError(f"To tune the whole array '{name}', move it to system.kwargs.")
        return model, inputs

    def __call__(self, inputs: dict[str, Any], seed: int) -> Any:
        values, experiment = self._fixed | dict(map(self._encoded, inputs, inputs.values())), self.experiment
        log, recorder, fault = deque[bytes](maxlen=_LOG_LINES), Recorder([]), None
        try:
            instance = Instance(self.folder, self.description, experiment, log.append)
            try:
                stimulus = Stimulus(instance, values, experiment)
                stimulus.initialise()
                recorder = Recorder(instance.ports(self.outputs.elements.values(), stimulus.sizes))
                (integrate if experiment.solver else co_simulate)(instance, experiment, stimulus, recorder)
                instance.unit.terminate()
            finally:
                instance.free()
        except Exception as error:  # FMPy raises plain exceptions
            fault = error
        said = "".join(f"{entry.decode(errors='replace')}\n" for entry in log if entry)
        if not recorder.times:
            raise SimulationError(f"{said}The FMU failed to start: {fault}") from fault
        trace = self.outputs.signals(recorder.recorded()) | {
            "time": np.array(recorder.times) - experiment.start
        }
        if not fault and recorder.times[-1] >= experiment.stop - 2 * experiment.slack:
            return trace
        when = f"{trace['time'][-1]:g} s of {experiment.duration:g}"
        if fault and not (isinstance(fault, FMICallException) and fault.status == fmi2Discard):
            return Unfinished(trace, f"{said}The FMU failed after {when}: {fault}", erred=True)
        why = ", where it discarded a step" if fault else ""
        return Unfinished(trace, f"{said}The FMU stopped at {when}{why}.", erred=bool(fault))

    def _encoded(self, name: str, value: Any) -> tuple[Element, Any]:
        """This checks it again, since `repair` and a distribution's far tail may pass a limit."""
        element = self._variables[name]
        if not isinstance(value, Waveform):
            return element, encode(element.variable, value)
        points = [encode(element.variable, point) for point in value.values.tolist()]
        return element, replace(value, values=np.array(points))

    def dependencies(self) -> Dependencies:
        return Dependencies(files=[Path(self.folder)])

    def relocated(self, relocate: Relocate) -> Self:
        return replace(self, folder=relocate(self.folder))


def build(config: FmuConfig, settings: Settings, finer: Experiment | None = None) -> System:
    """`finer` is the experiment of the system that confirms failures."""
    description = describe(config.path)
    experiment = finer or plan(
        config, description, settings.ev.duration if settings.ev.name == "signal" else None
    )
    variables, kwargs = Variables(description), config.kwargs or {}
    least, greatest = size_range(config, variables)
    fixed_values(kwargs, variables, greatest)
    space = space_of(config, settings, experiment.duration, variables, greatest)
    judge = Judge.parse(config.requirements, config.threshold)
    outputs = Outputs.of(variables, space, judge, least)
    refine = partial(build, config, settings, experiment.finer()) if description.modelExchange else None
    model = Model(
        tempfile.mkdtemp(prefix="falsify-fmu-"), description, experiment, outputs, greatest, kwargs=kwargs
    )
    system = BlackBox.of(Job(model, space, judge), settings, refine)
    weakref.finalize(system, shutil.rmtree, model.folder, ignore_errors=True)
    unpack(config.path, model.folder)
    return system
