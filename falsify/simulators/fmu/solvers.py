"""Integrators for the continuous states of an FMU for model exchange."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from fmpy.fmi1 import FMICallException
from fmpy.fmi2 import fmi2Discard

from falsify.core.arrays import Array
from falsify.simulators.fmu.experiment import TOLERANCE, Experiment
from falsify.simulators.fmu.instance import Instance

MAX_STEPS = 100_000
"""Of CVODE, between two samples."""
MAX_DISCARDS = 100
"""Between two samples. CVODE answers each with a shorter step."""
LEAST_STEPS = 50
"""Of CVODE in a simulation, so that it does not step over all that happens after a quiet start."""


class Equations:
    """dx/dt = f(t, x, u(t)), with event indicators z(t, x, u(t)). Vectors are pointers to doubles."""

    def __init__(self, instance: Instance, write_inputs: Callable[[float], None]) -> None:
        self.unit, self._write_inputs = instance.unit, write_inputs
        self._get_derivatives = instance.get_derivatives
        self.states, self.indicators = instance.counts()
        self._z = (ctypes.c_double * self.indicators)()

    def move(self, time: float, x: Any) -> None:
        self.unit.setTime(time)
        self._write_inputs(time)
        if self.states:
            self.unit.setContinuousStates(x, self.states)

    def read(self, x: Any) -> None:
        if self.states:
            self.unit.getContinuousStates(x, self.states)

    def f(self, time: float, x: Any, derivatives: Any) -> None:
        if self.states:
            self.move(time, x)
            self._get_derivatives(derivatives, self.states)
        else:
            derivatives[0] = 0.0

    def z(self, time: float, x: Any, indicators: Any) -> None:
        self.move(time, x)
        self.unit.getEventIndicators(indicators, self.indicators)

    def signs(self) -> list[bool]:
        """FMI has a state event wherever one of these changes."""
        if self.indicators:
            self.unit.getEventIndicators(self._z, self.indicators)
        return [z > 0 for z in self._z]


class FixedStep:
    """Explicit Euler or the classical Runge-Kutta method, in one step from each sample to the next."""

    def __init__(self, equations: Equations, experiment: Experiment) -> None:
        self._equations, self._euler = equations, experiment.solver == "euler"
        self._x, self._dx = ((ctypes.c_double * max(equations.states, 1))() for _ in range(2))
        self._states, self._derivatives = map(np.ctypeslib.as_array, (self._x, self._dx))

    def restart(self, time: float, limit: float) -> None:
        self._equations.read(self._x)

    def advance(self, time: float, target: float) -> tuple[float, bool]:
        x, h = self._states.copy(), target - time
        with np.errstate(all="ignore"):  # The verdict reports a NaN or an infinity.
            slope = self._f(time, x)
            if not self._euler:
                second = self._f(time + h / 2, x + h / 2 * slope)
                third = self._f(time + h / 2, x + h / 2 * second)
                slope = (slope + 2 * second + 2 * third + self._f(target, x + h * third)) / 6
            self._states[:] = x + h * slope
        self._equations.move(target, self._x)
        return target, False

    def _f(self, time: float, x: Array) -> Array:
        self._states[:] = x
        self._equations.f(time, self._x, self._dx)
        return self._derivatives.copy()


class Cvode:
    """The BDF method of SUNDIALS (Hindmarsh et al., 2005), which FMPy ships.

    FMPy's own class holds the inputs between samples, steps past events, and never frees its matrices.
    """

    def __init__(self, equations: Equations, experiment: Experiment, cleanup: ExitStack) -> None:
        from fmpy import sundials  # Co-simulation works on platforms for which FMPy has no SUNDIALS.
        from fmpy.sundials.libraries import sundials_core as core
        from fmpy.sundials.libraries import sundials_cvode as cvode

        self._sundials, self._set_stop_time, self._equations = sundials, cvode.CVodeSetStopTime, equations
        self._tolerance = experiment.tolerance or TOLERANCE
        self._fault: BaseException | None = None
        self._message, self._discards = "", 0
        context, size = sundials.SUNContext(), max(equations.states, 1)
        sundials.SUNContext_Create(sundials.SUN_COMM_NULL, ctypes.byref(context))
        cleanup.callback(core.SUNContext_Free, ctypes.byref(context))
        self._vector, self._absolute = (sundials.N_VNew_Serial(size, context) for _ in range(2))
        cleanup.callback(sundials.N_VDestroy_Serial, self._vector)
        cleanup.callback(sundials.N_VDestroy_Serial, self._absolute)
        self._x = sundials.NV_DATA_S(self._vector)
        self._x[0] = 0.0  # CVODE needs a state, even if the model has none.
        matrix = sundials.SUNDenseMatrix(size, size, context)
        cleanup.callback(core.SUNMatDestroy, ctypes.c_void_p(matrix))
        linear = sundials.SUNLinSol_Dense(self._vector, matrix, context)
        cleanup.callback(core.SUNLinSolFree, ctypes.c_void_p(linear))
        self._memory = memory = ctypes.c_void_p(sundials.CVodeCreate(sundials.CV_BDF, context))
        cleanup.callback(sundials.CVodeFree, ctypes.byref(memory))

        data = sundials.NV_DATA_S
        self._callbacks = f, z, report = (
            sundials.CVRhsFn(lambda time, x, dx, _: self._call(equations.f, time, data(x), data(dx))),
            sundials.CVRootFn(lambda time, x, out, _: self._call(equations.z, time, data(x), out)),
            sundials.SUNErrHandlerFn(self._report),
        )
        cleanup.callback(delattr, self, "_callbacks")
        core.SUNContext_ClearErrHandlers(context)
        sundials.SUNContext_PushErrHandler(context, report, None)
        self._check(sundials.CVodeInit(memory, f, experiment.start, self._vector))
        self._check(sundials.CVodeRootInit(memory, equations.indicators, z))
        self._check(sundials.CVodeSetLinearSolver(memory, linear, matrix))
        sundials.CVodeSetMaxStep(memory, experiment.duration / LEAST_STEPS)
        sundials.CVodeSetMaxNumSteps(memory, MAX_STEPS)
        sundials.CVodeSetNoInactiveRootWarn(memory)
        cvode.CVodeSetMaxHnilWarns(memory, -1)

    def restart(self, time: float, limit: float) -> None:
        """From the FMU's states. The model is not evaluated past `limit`, where its equations may change."""
        sundials, equations = self._sundials, self._equations
        equations.read(self._x)
        pointer = sundials.NV_DATA_S(self._absolute)
        nominals = np.ctypeslib.as_array(pointer, (max(equations.states, 1),))
        nominals[:] = 1.0
        if equations.states:
            equations.unit.getNominalsOfContinuousStates(pointer, equations.states)
        # Some FMUs report a nominal value of 0, which FMI forbids.
        nominals[:] = self._tolerance * np.where(np.isfinite(nominals) & (nominals != 0), abs(nominals), 1)
        self._check(sundials.CVodeReInit(self._memory, time, self._vector))
        self._check(sundials.CVodeSVtolerances(self._memory, self._tolerance, self._absolute))
        self._check(self._set_stop_time(self._memory, ctypes.c_double(limit)))

    def advance(self, time: float, target: float) -> tuple[float, bool]:
        """The time reached, and whether that is at a root of an event indicator."""
        sundials, reached, status = self._sundials, ctypes.c_double(target), 0
        self._fault, self._discards = None, 0
        if target - time > 1e-15 * abs(target):  # CVODE refuses a first step that rounding would swallow.
            status = sundials.CVode(self._memory, target, self._vector, reached, sundials.CV_NORMAL)
            self._check(status)
        self._equations.move(reached.value, self._x)
        return reached.value, status == sundials.CV_ROOT_RETURN

    def _call(self, function: Callable[..., None], *arguments: Any) -> int:
        """An exception cannot pass through C. CVODE tries a shorter step after 1, and gives up after -1."""
        try:
            function(*arguments)
        except BaseException as error:
            self._fault, self._discards = error, self._discards + 1
            discarded = isinstance(error, FMICallException) and error.status == fmi2Discard
            return 1 if discarded and self._discards < MAX_DISCARDS else -1
        return 0

    def _report(self, line: int, function: bytes, file: bytes, message: bytes, *rest: Any) -> None:
        self._message = message.decode(errors="replace")

    def _check(self, status: int) -> None:
        if status < 0:
            hint = "Try another system.solver or system.tolerance."
            raise self._fault or RuntimeError(f"CVODE gave up: {self._message} {hint}")
