"""`system=external`: someone else runs each scenario, and tells a study its result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.ev.inputs import Inputs
from falsify.requirements.judge import Judge
from falsify.requirements.stl.exact import SignalError
from falsify.requirements.stl.semantics import TraceError
from falsify.requirements.traces import Traces, read_costs
from falsify.simulators.inputs import build_space
from falsify.simulators.job import signals_to_keep
from falsify.simulators.settings import BlackBoxConfig

_NO_SIMULATOR = (
    "system=external has no simulator. Drive it with `falsify ask` and `falsify tell`, or with falsify.Study. "
    "To simulate its scenarios, name settings that have a simulator with config=FILE."
)


class External(System):
    """The inputs and requirements of any of the user's systems, without its simulator."""

    space: Inputs
    simulates = False

    def __init__(self, config: BlackBoxConfig, settings: Settings) -> None:
        self.space, self.threshold = build_space(config, settings), config.threshold
        self.judge = Judge.parse(getattr(config, "requirements", None), config.threshold)
        self.requirements = self.judge.requirements
        self.itemised = bool(self.requirements)
        self.recall: Callable[[Array, Array], Results | None] = lambda ev, noise_seed: None
        """The stored result of one scenario, with its signals."""

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        raise InputError(_NO_SIMULATOR)

    def simulate_monitored(self, ev: Array, noise_seed: Array) -> Results:
        return self.simulate(ev, noise_seed)

    def record(self, ev: Array, noise_seed: Array) -> Results | None:
        return self.recall(ev, noise_seed)

    def judged(self, ev: Array, output: Any, monitored: bool) -> tuple[Results, dict[str, Array]]:
        """Of one EV and what a simulator would have returned, or an exception. Also the signals, if it failed.

        An output of the wrong form is refused, so that it can be told again.
        """
        verdicts, signals, inputs = self.judge.blank(1, monitored), {}, self.space.arguments(ev)
        if isinstance(output, BaseException):
            verdicts.err(slice(0, 1), str(output) or type(output).__name__)
        else:
            try:
                traces = Traces(output, None, inputs) if self.requirements else read_costs(output, None)
                verdicts.put(slice(0, 1), self.judge(output, None, inputs, monitored))
            except (SignalError, TraceError) as error:
                raise InputError(str(error)) from error
            if isinstance(traces, Traces) and np.all(verdicts.cost > self.threshold):
                signals = signals_to_keep(traces, self.judge, self.space)
        return Results(verdicts.cost, details=self.judge.columns(verdicts)), signals


def refuse(config: BlackBoxConfig, settings: Settings) -> System:
    raise InputError(_NO_SIMULATOR)
