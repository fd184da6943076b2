"""Where a built-in system's loop runs: here for a built-in controller, and in workers for the user's."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from falsify.closed_loop.custom import Custom
from falsify.closed_loop.world import Loop, Stepped, roll_out
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.nested import KeyPath
from falsify.execution.compiled import Compiled
from falsify.execution.executor import Executor
from falsify.execution.randomness import seeded
from falsify.execution.runtime import configure_jax
from falsify.execution.user_code import describe
from falsify.execution.workers import Fault, Pool

Rows = Mapping[str, Array]
"""Named arrays with a row for each scenario."""


class Batching(NamedTuple):
    """The arguments of `Compiled`."""

    chunk: int
    workers: int | None
    gpu_chunk: int | None = None
    float64: bool = False


def _lasting(loop: Loop, steps: int | None) -> Loop:
    world: Any = loop.world
    return loop._replace(world=replace(world, steps=steps)) if steps else loop


class Runner:
    """Runs a loop in this process, for the world's own number of steps or for another."""

    def __init__(self, loop: Loop, batching: Batching) -> None:
        self._loop, self._batching = loop, batching
        self._runs: dict[int | None, Compiled | Stepped] = {}

    @property
    def width(self) -> int:
        return self._run(None).width

    def prepare(self, example: Rows, gradient: bool, steps: int | None = None) -> None:
        self._run(steps).prepare(example, gradient)

    def __call__(
        self, scenarios: Rows, keys: Collection[str], gradient: bool = False, steps: int | None = None
    ) -> dict[str, Array]:
        return self._run(steps)(scenarios, keys, gradient)

    def close(self) -> None:
        pass

    def _run(self, steps: int | None) -> Compiled | Stepped:
        if steps not in self._runs:
            loop = _lasting(self._loop, steps)
            if isinstance(loop.controller, Custom) and not loop.controller.compiled:
                self._runs[steps] = Stepped(loop, self._batching.float64)
            else:
                self._runs[steps] = Compiled(roll_out, loop, *self._batching)
        return self._runs[steps]


class _Task(NamedTuple):
    scenarios: Rows
    keys: Collection[str]
    gradient: bool
    steps: int | None
    tuned: dict[KeyPath, float]


@dataclass
class _Job:
    """What a worker does: it loads the user's controller, and runs the loop."""

    loop: Loop
    controller: Custom
    batching: Batching
    examples: Mapping[int | None, Rows]
    """By number of steps, a scenario to compile for on starting."""
    gradient: bool

    def references(self) -> list[str]:
        return [self.controller.factory.source]

    def start(self) -> int:
        configure_jax()
        seeded(0, self.controller.factory.check)
        self._runner = Runner(self.loop._replace(controller=self.controller), self.batching)
        try:
            for steps, example in self.examples.items():
                seeded(0, self._runner.prepare, example, self.gradient and steps is None, steps)
        except Exception as error:
            advice = "If it is not written in JAX, use controller.backend=python."
            raise InputError(f"Cannot compile the controller: {describe(error)}. {advice}") from error
        return self._runner.width

    def __call__(self, task: _Task) -> dict[str, Array]:
        if task.tuned != self.controller.tuned:
            self.controller = replace(self.controller, tuned=task.tuned)
            self._runner = Runner(self.loop._replace(controller=self.controller), self.batching)
        return self._runner(task.scenarios, task.keys, task.gradient, task.steps)


class UserRunner:
    """A `Runner` for the user's controller, which may raise, hang or end its process."""

    def __init__(self, loop: Loop, batching: Batching, executor: Executor) -> None:
        assert isinstance(loop.controller, Custom)
        self._loop, self._controller = loop, loop.controller
        self._batching, self._executor = batching, executor
        self._examples: dict[int | None, Rows] = {}
        self._pool: Pool | None = None
        self._gradient, self.width = False, 1

    def tune(self, tuned: dict[KeyPath, float]) -> None:
        """With other keys it starts anew, so that JAX code that needs them as constants is found out."""
        if tuned.keys() != self._controller.tuned.keys():
            self.close()
        self._controller = replace(self._controller, tuned=tuned)

    def prepare(self, example: Rows, gradient: bool, steps: int | None = None) -> None:
        """What is compiled later counts towards the timeout, so with one it starts anew to compile."""
        if self._executor.timeout and (steps not in self._examples or gradient > self._gradient):
            self.close()
        self._examples.setdefault(steps, example)
        self._gradient |= gradient
        if self._pool is None:
            job = _Job(self._loop, self._controller, self._batching, dict(self._examples), self._gradient)
            pool = self._executor.pool(job)
            self.width, self._pool = pool.start() * pool.size, pool

    def __call__(
        self, scenarios: Rows, keys: Collection[str], gradient: bool = False, steps: int | None = None
    ) -> dict[str, Array]:
        """With a `message` for each scenario. One that ends its worker has NaN in every number."""
        self.prepare(_take(scenarios, slice(1)), gradient, steps)
        assert self._pool is not None
        count = len(scenarios["ev"])
        # With a timeout, compiled code too gets no more scenarios in one call than it runs at once.
        most = self.width if self._executor.timeout else count
        size = most if self._controller.compiled else 1
        tasks = [
            _Task(_take(scenarios, slice(first, first + size)), keys, gradient, steps, self._controller.tuned)
            for first in range(0, count, size)
        ]
        answers = self._pool.map(tasks)
        parts = [self._outputs(task, answer) for task, answer in zip(tasks, answers, strict=True)]
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def _outputs(self, task: _Task, answer: dict[str, Array] | Fault) -> dict[str, Array]:
        messages = np.full(len(task.scenarios["ev"]), "", dtype=object)
        if not isinstance(answer, Fault):
            return {"message": messages} | answer
        loop = self._loop._replace(controller=Custom.idle(self._controller.action_shape))
        with jax.enable_x64(self._batching.float64):
            shapes = jax.eval_shape(jax.vmap(roll_out, (None, 0)), _lasting(loop, task.steps), task.scenarios)
        wanted = {key: shapes[key] for key in task.keys}
        if task.gradient:
            wanted["gradient"] = task.scenarios["ev"]
        blank = {
            key: np.full(x.shape, np.nan if x.dtype.kind == "f" else 0, x.dtype) for key, x in wanted.items()
        }
        return blank | {"message": messages + answer.message.replace("system.timeout", "controller.timeout")}


def _take(scenarios: Rows, rows: slice) -> Rows:
    return {name: column[rows] for name, column in scenarios.items()}
