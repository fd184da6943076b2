"""One instance of an FMU. The differences between FMI 2 and FMI 3 end here."""

import ctypes
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from fmpy import fmi2, fmi3
from fmpy.fmi1 import FMICallException
from fmpy.simulation import instantiate_fmu

from falsify.core.arrays import Array
from falsify.simulators.fmu.experiment import Experiment
from falsify.simulators.fmu.variables import Element, Sizes, shape_of

MAX_ITERATIONS = 10_000
"""Of the discrete states, in one event."""
_THREAD_KEY = "mmc_thread_data_key"


class Instance:
    """Each simulation needs a new one, with the library loaded again: few FMUs reset fully."""

    def __init__(
        self, folder: str, description: Any, experiment: Experiment, log: Callable[[bytes], None]
    ) -> None:
        self.version = 2 if description.fmiVersion == "2.0" else 3
        self.description, self._experiment = description, experiment
        interface = "ModelExchange" if experiment.solver else "CoSimulation"
        self.unit = instantiate_fmu(folder, description, interface, logger=lambda *entry: log(entry[-1]))

    def free(self) -> None:
        """OpenModelica 1.27 takes a thread key for each instance and keeps it. A process has 1,024, then crashes."""
        leaks = os.name == "posix" and hasattr(self.unit.dll, _THREAD_KEY)
        key = ctypes.c_uint.in_dll(self.unit.dll, _THREAD_KEY).value if leaks else 0
        self.unit.freeInstance()
        if key:
            ctypes.CDLL(None).pthread_key_delete(ctypes.c_ulong(key))

    def ports(self, elements: Iterable[Element], sizes: Sizes) -> list["Port"]:
        """For the variables that these elements belong to."""
        kinds: dict[str, dict[int, Any]] = defaultdict(dict)
        for element in elements:
            kinds[element.kind][element.reference] = element.variable
        return [Port(self, kind, variables, sizes) for kind, variables in kinds.items()]

    def enter_initialisation(self) -> None:
        experiment = self._experiment
        # The sum of a time and a step may round to just past the stop, which an FMU can refuse.
        stop = experiment.stop + 4 * math.ulp(experiment.stop)
        setup = {"tolerance": experiment.tolerance, "startTime": experiment.start, "stopTime": stop}
        if self.version == 2:
            self.unit.setupExperiment(**setup)
            self.unit.enterInitializationMode()
        else:
            self.unit.enterInitializationMode(**setup)

    def do_step(self, time: float, step: float) -> float | None:
        """If the model asks to end, the time that it has reached."""
        if self.version == 3:
            # We allow no early return, so a model that makes one cannot go on.
            _, ended, early, reached = self.unit.doStep(time, step)
            return max(reached, time) if ended or (early and reached < time + step) else None
        try:
            self.unit.doStep(time, step)
        except FMICallException as error:
            if error.status != fmi2.fmi2Discard or (reached := self._ended_at()) is None:
                raise
            return max(reached, time)
        return None

    def _ended_at(self) -> Any:
        try:
            ended = self.unit.getBooleanStatus(fmi2.fmi2Terminated)
            return self.unit.getRealStatus(fmi2.fmi2LastSuccessfulTime) if ended else None
        except FMICallException:  # an FMU need not report its status
            return None

    def counts(self) -> tuple[int, int]:
        """Of continuous states and event indicators, which structural parameters can change."""
        if self.version == 2:
            return self.description.numberOfContinuousStates, self.description.numberOfEventIndicators
        return self.unit.getNumberOfContinuousStates(), self.unit.getNumberOfEventIndicators()

    @property
    def get_derivatives(self) -> Any:
        return self.unit.getDerivatives if self.version == 2 else self.unit.getContinuousStateDerivatives

    def finish_event(self, time: float) -> float | None:
        """The time of the next event, which may be infinite, or None if the model asks to end."""
        scheduled = self._settle()
        if scheduled is not None and scheduled <= time:  # as is the first tick of a sampled controller
            self.unit.enterEventMode()
            return self._settle()
        return scheduled

    def _settle(self) -> float | None:
        update = self.unit.newDiscreteStates if self.version == 2 else self.unit.updateDiscreteStates
        for _ in range(MAX_ITERATIONS):
            again, ended, _, _, timed, time = update()
            if ended:
                return None
            if not again:
                self.unit.enterContinuousTimeMode()
                return time if timed else math.inf
        raise RuntimeError(f"An event did not settle in {MAX_ITERATIONS:,} iterations.")


class Port:
    """Variables of one kind, which `get` and `set` move between the FMU and `values` in one call."""

    def __init__(self, instance: Instance, kind: str, variables: dict[int, Any], sizes: Sizes) -> None:
        self.kind, self.variables = kind, variables
        self.shapes = {reference: shape_of(variable, sizes) for reference, variable in variables.items()}
        ends = [0, *itertools.accumulate(map(math.prod, self.shapes.values()))]
        self.places = dict(zip(variables, map(slice, ends, ends[1:]), strict=True))
        prefix, unit = f"fmi{instance.version}", instance.unit
        self.type = getattr(fmi2 if instance.version == 2 else fmi3, prefix + kind)
        self.values = (self.type * ends[-1])()
        references = (ctypes.c_uint * len(variables))(*variables)
        arguments = [unit.component, references, len(variables), self.values]
        arguments += [ends[-1]] if instance.version == 3 else []
        self.get = partial(getattr(unit, f"{prefix}Get{kind}"), *arguments)
        self.set = partial(getattr(unit, f"{prefix}Set{kind}"), *arguments)

    def place(self, element: Element) -> int:
        within = np.ravel_multi_index(element.index, self.shapes[element.reference]) if element.index else 0
        return int(self.places[element.reference].start + within)


class Recorder:
    def __init__(self, ports: list[Port]) -> None:
        self.times: list[float] = []
        self._ports = ports
        # Numbers are kept as their bytes. Texts are copied, since the FMU owns their memory.
        self._logs: list[Any] = [[] if port.kind == "String" else bytearray() for port in ports]

    def sample(self, time: float) -> None:
        for port, log in zip(self._ports, self._logs, strict=True):
            port.get()
            log += port.values
        self.times.append(time)

    def recorded(self) -> dict[tuple[str, int], Array]:
        """Each variable over time, by its kind and value reference."""
        recorded, count = {}, len(self.times)
        for port, log in zip(self._ports, self._logs, strict=True):
            if port.kind == "String":
                flat = np.array([(text or b"").decode(errors="replace") for text in log])
            else:
                flat = np.frombuffer(log, port.type)
            table = flat[: count * len(port.values)].reshape(count, len(port.values))
            for reference, place in port.places.items():
                values = table[:, place].reshape(count, *port.shapes[reference])
                recorded[port.kind, reference] = values != 0 if port.kind == "Boolean" else values
        return recorded
