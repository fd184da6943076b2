"""One simulation of an FMU by FMPy, watched for the ends and faults that FMPy's loops pass over."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import fmpy
import numpy as np
from fmpy.fmi1 import FMICallException
from fmpy.fmi2 import fmi2Discard, fmi2Terminated
from fmpy.simulation import Recorder

from falsify.core.arrays import Array

_CALLED_BY_SOLVER = (
    "setContinuousStates",
    "getDerivatives",
    "getContinuousStateDerivatives",
    "getEventIndicators",
)


class _Discarded(Exception):
    """Of a type that FMPy does not catch: it would try the same step again for ever."""

    status = fmi2Discard


class Run:
    """It wraps some methods of the FMU instance, which serves this one simulation.

    FMPy's loops have no hooks for these events, and choose by the instance's class, so a proxy would not do. Loops of
    our own would repeat FMPy's for three versions of FMI and two interfaces.
    """

    def __init__(self, unit: Any, description: Any, outputs: list[str]) -> None:
        self.discarded = False
        """Whether the trace ends because the FMU could not take the next step."""
        self._unit, self._description, self._outputs = unit, description, outputs
        self._recorder: Any = None
        self._reached = -math.inf
        """The end of the last step that the FMU took without a fault."""
        self._time: float | None = None
        """The model's own time, where it may differ from FMPy's last time stamp."""
        self._fault: FMICallException | None = None
        self._last = Recorder(unit, description, outputs)
        if hasattr(unit, "doStep"):
            self._wrap("doStep", self._do_step)
            return
        self._wrap("setTime", self._set_time)
        self._wrap("terminate", self._terminate)
        for name in _CALLED_BY_SOLVER:
            if hasattr(unit, name):
                self._wrap(name, self._keep_fault)

    def simulate(self, folder: str, **settings: Any) -> dict[str, Array]:
        try:
            with contextlib.redirect_stdout(None):  # FMPy names each input that keeps its start value
                result = fmpy.simulate_fmu(
                    folder,
                    model_description=self._description,
                    fmu_instance=self._unit,
                    output=self._outputs,
                    step_finished=self._step_finished,
                    **settings,
                )
        except (_Discarded, FMICallException) as error:
            if self._recorder is None or error.status != fmi2Discard:
                raise
            self.discarded, result = True, self._recorder.result()
            result = result[result["time"] <= self._reached]
        else:
            if self._last.rows:
                if self._last.result()[0] != result[-1]:
                    result = np.concatenate([result, self._last.result()])
            elif self._time is not None:
                result["time"][-1] = self._time
        return {name: np.asarray(result[name]) for name in result.dtype.names}

    def _wrap(self, name: str, by: Callable[..., Any]) -> None:
        method = getattr(self._unit, name)
        setattr(self._unit, name, lambda *arguments, **named: by(method, *arguments, **named))

    def _step_finished(self, time: float, recorder: Any) -> bool:
        if self._fault:
            raise self._fault
        self._recorder, self._reached = recorder, time
        return True

    def _do_step(self, do_step: Callable[..., Any], **step: float) -> Any:
        start = step["currentCommunicationPoint"]
        try:
            answer = do_step(**step)
        except FMICallException as error:
            in_fmi2 = error.status == fmi2Discard and self._description.fmiVersion == "2.0"
            if in_fmi2 and not self._asks_to_end():
                raise _Discarded(f"it discarded the step from {start:g} s.") from error
            raise
        if answer:  # FMI 3, where FMPy stamps a model that ended within the step with the step's end
            _, ended, _, time = answer
            self._time = max(time, start) if ended else None
        return answer

    def _asks_to_end(self) -> bool:
        try:
            return bool(self._unit.getBooleanStatus(fmi2Terminated))
        except FMICallException:  # an FMU need not report its status
            return False

    def _set_time(self, set_time: Callable[[float], Any], time: float) -> None:
        self._time = time
        set_time(time)

    def _terminate(self, terminate: Callable[[], Any]) -> None:
        """FMPy does not record the event or the step in which a model asks to end."""
        if self._fault:
            raise self._fault
        self._last.sample(self._time)
        terminate()

    def _keep_fault(self, call: Callable[..., Any], *arguments: Any) -> None:
        """An exception cannot pass through the solver's C code, which would go on with stale numbers."""
        try:
            call(*arguments)
        except FMICallException as error:
            self._fault = self._fault or error
