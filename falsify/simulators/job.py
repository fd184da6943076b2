"""What a worker does with a scenario: simulate it and judge it, so that only the verdict travels back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from falsify.core.nested import KeyPath, replaced
from falsify.ev.inputs import Inputs
from falsify.ev.variable import Variable
from falsify.execution.randomness import drew_since_seeding, seeded
from falsify.requirements.judge import Judge
from falsify.requirements.stl.exact import SignalError
from falsify.requirements.traces import Traces, read_measures
from falsify.requirements.verdicts import Verdicts

Kind = Literal["judge", "gradient", "record", "measure", "repeat"]
Tuning = Mapping[KeyPath, float]
"""Values in place of the config's, by their paths below `system`: ("kwargs", ...) or ("inputs", NAME)."""


class Simulator(ABC):
    """One way into a user's system. It is pickled before `start`, so it loads nothing until then."""

    vectorized: bool = False
    kwargs: dict[str, Any] | None = None
    """`system.kwargs`. Tuning replaces them between calls."""

    @abstractmethod
    def start(self) -> bool:
        """Load and check the user's system. True if the seed matters to it."""

    @abstractmethod
    def __call__(self, inputs: Any, seed: Any) -> Any:
        """A cost or signals, for inputs by name or as a vector. If vectorised, for a batch."""

    @abstractmethod
    def moved(self, move: Callable[[str], str]) -> Self:
        """For another machine: the same, with each of its references and absolute paths put through `move`."""

    def references(self) -> list[str]:
        """To the user's Python code."""
        return []

    def files(self) -> list[Path]:
        """The other files that it needs. A folder stands for all that is in it."""
        return []

    def folders(self) -> list[Path]:
        """That must be there, though not all that is in them."""
        return []


class Task(NamedTuple):
    kind: Kind
    ev: Any
    seed: Any
    tuning: Tuning | None = None


class Misfit(NamedTuple):
    """A requirement does not fit the simulator's signals."""

    message: str


@dataclass
class Job:
    simulator: Simulator
    space: Inputs
    judge: Judge
    measures: tuple[str, ...] = field(default=(), kw_only=True)
    """The outputs that a task of the kind "measure" asks for."""
    tuning: Tuning = field(default_factory=dict, kw_only=True)

    @property
    def vectorized(self) -> bool:
        return self.simulator.vectorized

    def references(self) -> list[str]:
        return self.simulator.references()

    def start(self) -> bool:
        return seeded(
            0, self.simulator.start
        )  # A module may draw as it is imported, as for a network's weights.

    def __call__(self, task: Task) -> Any:
        if task.tuning and task.tuning != self.tuning:
            self.tune(task.tuning)
        try:
            return self.run(task)
        except SignalError as error:
            return Misfit(str(error))

    def tune(self, tuning: Tuning) -> None:
        self.tuning, fixed = tuning, self.tune_kwargs(tuning)
        inputs = (
            replace(item, variable=Variable(choices=[fixed[item.name]])) if item.name in fixed else item
            for item in self.space.inputs
        )
        self.space = replace(self.space, inputs=tuple(inputs))

    def tune_kwargs(self, tuning: Tuning) -> dict[str, float]:
        """Returns the rest, which are fixed inputs."""
        tuned = replaced({"kwargs": self.simulator.kwargs, "inputs": {}}, tuning)
        self.simulator.kwargs = tuned["kwargs"]
        return tuned["inputs"]

    def run(self, task: Task) -> float | Verdicts:
        vectorized, count = self.vectorized, len(task.ev) if self.vectorized else None
        seed = int(task.seed[0]) if vectorized else task.seed
        output = seeded(seed, lambda: self.simulator(self._inputs(task.ev), task.seed))
        if task.kind == "repeat":
            return self.answer(task, output, count)._replace(drew=drew_since_seeding(seed))
        if (
            isinstance(output, float)
            and task.kind == "judge"
            and not vectorized
            and not self.judge.requirements
            and math.isfinite(output)
        ):
            return float(output)  # the common case, at a tenth of the cost
        return self.answer(task, output, count)

    def answer(self, task: Task, output: Any, count: int | None) -> Verdicts:
        inputs = self.space.arguments(np.asarray(task.ev)) if self.judge.requirements else {}
        verdicts = self.judge(output, count, inputs)
        if task.kind == "measure" and self.measures and np.isfinite(verdicts.cost).any():
            source = Traces(output, count, inputs) if self.judge.requirements else output
            return verdicts._replace(measures=read_measures(source, count, self.measures))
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
