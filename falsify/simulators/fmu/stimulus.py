"""One scenario's values, given to an FMU at the times when it takes them."""

import bisect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from falsify.ev.waveform import Waveform
from falsify.simulators.fmu.experiment import Experiment
from falsify.simulators.fmu.instance import Instance, Port
from falsify.simulators.fmu.variables import REAL, TRUTH, Element, sizes_in

_SHARES = np.linspace(0, 1, 4)
_TO_CUBIC = np.linalg.inv(np.vander(_SHARES, increasing=True)).T


class _Held:
    """It keeps its value until it is told to jump, since a solver needs the old one up to that very time."""

    def __init__(self, waveform: Waveform, start: float) -> None:
        self.times, self._values = (start + waveform.times).tolist(), waveform.values.tolist()
        self._value = self._values[0]

    def jump(self, time: float) -> None:
        self._value = self._values[bisect.bisect(self.times, time) - 1]

    def __call__(self, time: float) -> Any:
        return self._value


class _Smooth:
    """A cubic for each segment. A solver asks for one time after another, for which `Waveform` is too slow."""

    def __init__(self, waveform: Waveform, start: float) -> None:
        times, values = waveform.times, waveform.values
        rises = waveform(times[:-1, None] + np.diff(times)[:, None] * _SHARES) - values[:-1, None]
        self.times, self._values = (start + times).tolist(), values.tolist()
        self._cubics = (rises @ _TO_CUBIC)[:, 1:].tolist()

    def __call__(self, time: float) -> Any:
        i = bisect.bisect(self.times, time) - 1
        if not 0 <= i < len(self._cubics):
            return self._values[max(i, 0)]
        share = (time - self.times[i]) / (self.times[i + 1] - self.times[i])
        (a, b, c), left, right = self._cubics[i], self._values[i], self._values[i + 1]
        value = left + share * (a + share * (b + share * c))
        return min(max(value, left), right) if left < right else min(max(value, right), left)


class _Writer:
    """Sets some variables to their values at a time."""

    def __init__(self, ports: list[Port], values: Mapping[Element, Any]) -> None:
        self._ports, self._signals = ports, list[tuple[Any, int, _Held | _Smooth]]()
        for port in ports:
            own = {
                port.place(x): y
                for x, y in values.items()
                if x.kind == port.kind and x.reference in port.places
            }
            if len(own) < len(port.values):
                _fill_with_start_values(port)
            for place, value in own.items():
                if isinstance(value, _Held | _Smooth):
                    self._signals.append((port.values, place, value))
                else:
                    port.values[place] = value

    def __call__(self, time: float) -> None:
        for values, place, signal in self._signals:
            values[place] = signal(time)
        for port in self._ports:
            port.set()


def _fill_with_start_values(port: Port) -> None:
    """An array is set whole. Where the description's start values do not fit its size, the FMU is asked."""
    stated = {}
    for reference, variable in port.variables.items():
        words, shape = (variable.start or "").split(), port.shapes[reference]
        if port.kind != "String" and (len(words) == 1 or (words and shape == variable.shape)):
            numbers = [float(word) if port.kind in REAL else int(TRUTH.get(word, word)) for word in words]
            stated[reference] = numbers * (math.prod(shape) if len(words) == 1 else 1)
    if len(stated) < len(port.variables):
        port.get()
        port.values[:] = port.values[:]  # Texts are copied out of the FMU's memory.
    for reference, numbers in stated.items():
        port.values[port.places[reference]] = numbers


class Stimulus:
    def __init__(self, instance: Instance, values: Mapping[Element, Any], experiment: Experiment) -> None:
        """The values are constants or `Waveform`s. Those beyond this scenario's size of an array are left out."""
        self.sizes = sizes_in(values)
        self._instance, self._start, self._slack = instance, experiment.start, experiment.slack
        self._values = {x: self._source(value) for x, value in values.items() if x.exists(self.sizes)}
        self._held = [x for x in self._values.values() if isinstance(x, _Held)]
        smooth = [x for x in self._values.values() if isinstance(x, _Smooth)]
        self.jumps = sorted({time for signal in self._held for time in signal.times[1:]})
        self.corners = sorted({*self.jumps, *(time for signal in smooth for time in signal.times[1:])})
        """The jumps, and the times at which an input's slope or curvature may jump."""
        self._jumped = 0

    def _source(self, value: Any) -> Any:
        if not isinstance(value, Waveform):
            return value
        return (_Held if value.interpolation == "hold" else _Smooth)(value, self._start)

    def _writer(self, chosen: Callable[[str, Any], bool]) -> _Writer:
        elements = (x for x, value in self._values.items() if chosen(x.variable.causality, value))
        return _Writer(self._instance.ports(elements, self.sizes), self._values)

    def initialise(self) -> None:
        """Leaves the FMU in initialisation mode."""
        if self.sizes:
            structure = self._writer(lambda causality, _: causality == "structuralParameter")
            self._instance.unit.enterConfigurationMode()
            structure(self._start)
            self._instance.unit.exitConfigurationMode()
        self._writer(lambda causality, _: causality not in ("structuralParameter", "input"))(self._start)
        self._instance.enter_initialisation()
        self._writer(lambda causality, _: causality == "input")(self._start)
        self._write_held = self._writer(lambda _, value: isinstance(value, _Held))
        self.write_smooth = self._writer(lambda _, value: isinstance(value, _Smooth))

    def write_slopes(self, time: float, target: float) -> None:
        """For an FMU of FMI 2 that can interpolate its inputs over a step, where others hold them."""
        smooth = {x.reference: signal for x, signal in self._values.items() if isinstance(signal, _Smooth)}
        if smooth:
            slopes = [(signal(target) - signal(time)) / (target - time) for signal in smooth.values()]
            self._instance.unit.setRealInputDerivatives(list(smooth), [1] * len(smooth), slopes)

    def jumps_by(self, time: float) -> bool:
        return self._jumped < len(self.jumps) and self.jumps[self._jumped] <= time + self._slack

    def jump(self, time: float) -> None:
        """Set the held signals, if one is due to change."""
        if self.jumps_by(time):
            self._jumped = bisect.bisect(self.jumps, time + self._slack)
            for signal in self._held:
                signal.jump(time + self._slack)
            self._write_held(time)
