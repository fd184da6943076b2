"""What a worker does with a scenario: simulate it and judge it, so that only the verdict travels back."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from falsify.core.arrays import Array
from falsify.core.nested import KeyPath, replaced
from falsify.ev.inputs import Inputs
from falsify.ev.variable import Variable
from falsify.execution.bundle import Dependencies, Relocate
from falsify.execution.randomness import drew_since_seeding, seeded
from falsify.requirements.judge import Judge
from falsify.requirements.stl.exact import SignalError
from falsify.requirements.traces import Traces, read_measures
from falsify.requirements.verdicts import Verdicts

Tuning = Mapping[KeyPath, float]
"""Values in place of the config's, by their paths below `system`: ("kwargs", ...) or ("inputs", NAME)."""


@dataclass(kw_only=True)
class Simulator(ABC):
    """One way into a user's system. It is pickled before `start`, so it loads nothing until then."""

    code: dict[str, str] = field(default_factory=dict)
    """References to the user's Python code, by what each is for."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    vectorized: bool = False

    @abstractmethod
    def start(self) -> bool:
        """Load and check the user's system. True if the seed matters to it."""

    @abstractmethod
    def __call__(self, inputs: Any, seed: Any) -> Any:
        """A cost or signals, for inputs by name or as a vector. If vectorised, for a batch."""

    def dependencies(self) -> Dependencies:
        return Dependencies(references=list(self.code.values()))

    def relocated(self, relocate: Relocate) -> Self:
        return replace(self, code={role: relocate(reference) for role, reference in self.code.items()})

    def tuned(self, tuning: Tuning) -> tuple[Self, dict[str, Any]]:
        """A copy with the tuned `kwargs`, which needs no new start, and the tuned inputs."""
        values, simulator = replaced({"kwargs": self.kwargs, "inputs": {}}, tuning), copy.copy(self)
        simulator.kwargs = values["kwargs"]
        return simulator, values["inputs"]


class Request(NamedTuple):
    """What is wanted besides the verdicts."""

    tuning: Tuning
    gradient: bool = False
    measures: tuple[str, ...] = ()
    signals: bool = False
    drew: bool = False
    monitored: bool = False
    """Whether to keep the requirements' predicates over time."""


Task = tuple[Any, Any, Request]
"""The EV and the seed of one scenario or, for a vectorised job, of several."""


@dataclass
class Reply:
    """The verdicts on a task, and what was requested with them."""

    verdicts: Verdicts
    gradient: Array | None = None
    measures: Array | None = None
    signals: dict[str, Array] | None = None
    """Of the first row."""
    drew: bool = False
    """Whether the simulator drew from a global random generator."""


@dataclass
class Job:
    simulator: Simulator
    space: Inputs
    judge: Judge
    batch: int | None = None
    """The most scenarios in one task, if it is vectorised."""
    tuning: Tuning = field(default_factory=dict, kw_only=True)

    @property
    def vectorized(self) -> bool:
        return self.simulator.vectorized

    def dependencies(self) -> Dependencies:
        return self.simulator.dependencies()

    def relocated(self, relocate: Relocate) -> Self:
        return replace(self, simulator=self.simulator.relocated(relocate))

    def start(self) -> tuple[bool, int | None]:
        """Whether the seed matters, and `batch`. A module may draw as it is imported, as for a network's weights."""
        return seeded(0, self.simulator.start), self.batch

    def __call__(self, task: Task) -> float | Reply | SignalError:
        """A requirement that does not fit the signals is no fault of the scenario, so that error is returned."""
        ev, seed, request = task
        if request.tuning != self.tuning:
            self._tune(request.tuning)
        try:
            return self._run(ev, seed, request)
        except SignalError as error:
            return error

    def _tune(self, tuning: Tuning) -> None:
        self.simulator, fixed = self.simulator.tuned(tuning)
        inputs = (
            replace(item, variable=Variable(choices=[fixed[item.name]])) if item.name in fixed else item
            for item in self.space.inputs
        )
        self.space, self.tuning = replace(self.space, inputs=tuple(inputs)), tuning

    def _run(self, ev: Any, seed: Any, request: Request) -> float | Reply:
        first_seed = int(seed[0]) if self.vectorized else seed
        output = seeded(first_seed, self.simulator, self._inputs(ev), seed)
        needs_reply = self.vectorized or self.judge.requirements or request.measures or request.drew
        if not needs_reply and isinstance(output, float) and math.isfinite(output):
            return float(output)  # the common case, in a tenth of the time
        reply = self._judge(ev, request, output)
        reply.drew = request.drew and drew_since_seeding(first_seed)
        return reply

    def _inputs(self, ev: Any) -> Any:
        ev = np.array(ev)  # a copy, which the user's code may write to
        if not self.space.named:
            return ev
        return self.space.arguments(ev) if self.vectorized else self.space.scenario(ev)

    def _judge(self, ev: Any, request: Request, output: Any) -> Reply:
        count = len(ev) if self.vectorized else None
        inputs = self.space.arguments(np.asarray(ev)) if self.judge.requirements else {}
        reply = Reply(self.judge(output, count, inputs, request.monitored))
        judged = np.isfinite(reply.verdicts.cost)
        if request.measures and judged.any():
            source = Traces(output, count, inputs) if self.judge.requirements else output
            reply.measures = read_measures(source, count, request.measures)
        if request.signals and judged[0]:
            reply.signals = signals_to_keep(Traces(output, count, inputs), self.judge, self.space)
        return reply


def signals_to_keep(traces: Traces, judge: Judge, space: Inputs) -> dict[str, Array]:
    """Of the first scenario: those that the requirements read, and the inputs that change over time."""
    names = ["time", *judge.signals, *(item.name for item in space.inputs if item.interpolation)]
    return {name: traces[name][0] for name in names if name in traces}
