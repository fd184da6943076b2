"""What a worker does with a scenario: simulate it and judge it, so that only the verdict travels back."""

import math
import random
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from falsify.ev.inputs import Inputs
from falsify.stl.exact import SignalError
from falsify.systems.blackbox.judge import Judge, Verdicts
from falsify.systems.blackbox.traces import Traces

Kind = Literal["judge", "gradient", "record"]


class Simulator(ABC):
    """One way into a user's system. It is pickled before `start`, so it loads nothing until then."""

    vectorized: bool = False

    @abstractmethod
    def start(self) -> bool:
        """Load and check the user's system. True if the seed matters to it."""

    @abstractmethod
    def __call__(self, inputs: Any, seed: Any) -> Any:
        """A cost or signals, for inputs by name or as a vector. If vectorised, for a batch."""


class Task(NamedTuple):
    kind: Kind
    ev: Any
    seed: Any


class Misfit(NamedTuple):
    """A requirement does not fit the simulator's signals."""

    message: str


@dataclass
class Job:
    simulator: Simulator
    space: Inputs
    judge: Judge

    @property
    def vectorized(self) -> bool:
        return self.simulator.vectorized

    def start(self) -> bool:
        return self.simulator.start()

    def __call__(self, task: Task) -> Any:
        try:
            return self.run(task)
        except SignalError as error:
            return Misfit(str(error))

    def run(self, task: Task) -> float | Verdicts:
        vectorized, count = self.vectorized, len(task.ev) if self.vectorized else None
        # Code that draws from the global generators then repeats itself in any worker and any order.
        seed = int(task.seed[0]) if vectorized else task.seed
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        output = self.simulator(self._inputs(task.ev), task.seed)
        if (
            isinstance(output, float)
            and not vectorized
            and not self.judge.requirements
            and math.isfinite(output)
        ):
            return float(output)  # the common case, at a tenth of the cost
        return self.answer(task, output, count)

    def answer(self, task: Task, output: Any, count: int | None) -> Verdicts:
        inputs = self.space.arguments(np.asarray(task.ev)) if self.judge.requirements else {}
        verdicts = self.judge(output, count, inputs)
        if task.kind != "record" or np.isnan(verdicts.cost[0]):
            return verdicts
        traces, driven = Traces(output, count, inputs), [x.name for x in self.space.inputs if x.interpolation]
        return verdicts._replace(
            signals={n: traces[n][0] for n in ["time", *self.judge.signals, *driven] if n in traces}
        )

    def _inputs(self, ev: Any) -> Any:
        ev = np.array(ev)  # a copy, which the user's code may write to
        if not self.space.named:
            return ev
        return self.space.arguments(ev) if ev.ndim == 2 else self.space.scenario(ev)
