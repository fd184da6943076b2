"""Where a built-in system's loop runs: here for a built-in controller, and in workers for the user's."""

import threading
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from falsify.closed_loop.custom import Custom
from falsify.closed_loop.rollout import roll_out
from falsify.closed_loop.stepped import RESUMED, SNAPSHOTS, Stepped
from falsify.closed_loop.world import Loop
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.nested import KeyPath
from falsify.execution.compiled import Compiled, differentiated
from falsify.execution.executor import Executor
from falsify.execution.randomness import seeded
from falsify.execution.runtime import configure_jax, dispatch_inline
from falsify.execution.user_code import describe
from falsify.execution.workers import Fault, Pool

Rows = Mapping[str, Array]
"""Named arrays with a row for each scenario."""
MOST_WINDOWS = 5
"""A simulation that is longer than so many scenarios, such as a lap, gets a timeout to match."""


@dataclass
class Runner:
    """Runs a loop in this process, for the world's own number of steps or for another."""

    loop: Loop
    chunk: int
    workers: int | None
    gpu_chunk: int | None = None
    float64: bool = False

    def __post_init__(self) -> None:
        self._runs: dict[int | None, Compiled | Stepped] = {}

    @property
    def width(self) -> int:
        return self._run(None).width

    def driven_by(self, controller: Custom) -> "Runner":
        return replace(self, loop=self.loop._replace(controller=controller))

    def lasting(self, steps: int | None) -> "Runner":
        world: Any = self.loop.world
        return replace(self, loop=self.loop._replace(world=replace(world, steps=steps))) if steps else self

    def prepare(self, example: Rows, gradient: bool, steps: int | None = None) -> None:
        self._run(steps).prepare(example, gradient)

    def __call__(
        self, scenarios: Rows, keys: Collection[str], gradient: bool = False, steps: int | None = None
    ) -> dict[str, Array]:
        return self._run(steps)(scenarios, keys, gradient)

    def blank(self, scenarios: Rows, keys: Collection[str], steps: int | None) -> dict[str, Array]:
        """Outputs of the right shapes, with NaN in every number."""
        scenarios = {name: column for name, column in scenarios.items() if name != RESUMED}
        with jax.enable_x64(self.float64):
            shapes = jax.eval_shape(jax.vmap(roll_out, (None, 0)), self.lasting(steps).loop, scenarios)
        blank = {
            key: np.full(x.shape, np.nan if x.dtype.kind == "f" else 0, x.dtype) for key, x in shapes.items()
        }
        blank[SNAPSHOTS] = np.full(len(scenarios["ev"]), {})
        return {key: blank[key] for key in keys}

    def close(self) -> None:
        pass

    def _run(self, steps: int | None) -> Compiled | Stepped:
        if steps not in self._runs:
            loop = self.lasting(steps).loop
            if isinstance(loop.controller, Custom) and not loop.controller.compiled:
                self._runs[steps] = Stepped(loop, self.float64)
            else:
                self._runs[steps] = Compiled(
                    roll_out, loop, self.chunk, self.workers, self.gpu_chunk, self.float64
                )
        return self._runs[steps]


@dataclass
class _Job:
    """What a worker does: it loads the user's controller, and runs the loop."""

    runner: Runner
    controller: Custom
    examples: Mapping[int | None, Rows]
    """By number of steps, a scenario to compile for on starting."""
    gradient: bool
    inline: bool
    """Whether it steps a Python controller in a process of its own."""

    def start(self) -> int:
        configure_jax()
        if self.inline:
            dispatch_inline()
        # A new factory, since code that an earlier start in this process loaded has lost its imports.
        self._drive(factory=replace(self.controller.factory))
        seeded(0, self.controller.factory.check)
        try:
            for steps, example in self.examples.items():
                seeded(0, self.runner.prepare, example, self.gradient and steps is None, steps)
        except Exception as error:
            advice = "If it is not written in JAX, use controller.backend=python."
            raise InputError(f"Cannot compile the controller: {describe(error)}. {advice}") from error
        return self.runner.width

    def __call__(self, task: tuple[Any, ...]) -> dict[str, Array]:
        tuned, *arguments = task
        if tuned != self.controller.tuned:
            self._drive(tuned=tuned)
        return self.runner(*arguments)

    def _drive(self, **changes: Any) -> None:
        self.controller = replace(self.controller, **changes)
        self.runner = self.runner.driven_by(self.controller)


class UserRunner:
    """A `Runner` for the user's controller, which may raise, hang or end its process."""

    def __init__(self, runner: Runner, controller: Custom, executor: Executor) -> None:
        self._runner, self._controller, self._executor = runner, controller, executor
        self._examples: dict[int | None, Rows] = {}
        self._pool: Pool | None = None
        self._gradient, self.width, self._starting = False, 1, threading.Lock()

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
            runner, inline = self._runner, not self._controller.compiled and self._executor.workers != 0
            if inline:  # An array of JAX's would start it in the worker before the job does.
                runner = replace(runner, loop=jax.device_get(runner.loop))
            job = _Job(runner, self._controller, dict(self._examples), self._gradient, inline)
            pool = self._executor.pool(job)
            self.width, self._pool = pool.start() * pool.size, pool

    def __call__(
        self, scenarios: Rows, keys: Collection[str], gradient: bool = False, steps: int | None = None
    ) -> dict[str, Array]:
        """With a `message` for each scenario. One that ends its worker has NaN in every number."""
        windows = (steps or 0) / self._runner.loop.world.steps
        if self._executor.timeout and windows > MOST_WINDOWS:
            executor = self._executor._replace(workers=1, timeout=windows * self._executor.timeout)
            with closing(UserRunner(self._runner.lasting(steps), self._controller, executor)) as patient:
                return patient(scenarios, keys)
        with self._starting:
            self.prepare(_take(scenarios, slice(1)), gradient, steps)
            pool = self._pool
        assert pool is not None
        count = len(scenarios["ev"])
        # With a timeout, compiled code too gets no more scenarios in one call than it runs at once.
        most = self.width if self._executor.timeout else count
        size = most if self._controller.compiled else 1
        parts = [_take(scenarios, slice(first, first + size)) for first in range(0, count, size)]
        answers = pool.map([(self._controller.tuned, part, keys, gradient, steps) for part in parts])
        outputs = []
        for part, answer in zip(parts, answers, strict=True):
            messages = np.full(len(part["ev"]), "", dtype=object)
            if isinstance(answer, Fault):
                messages[:] = answer.message
                answer = self._runner.driven_by(self._controller.idle()).blank(part, keys, steps)
                if gradient:
                    answer["gradient"] = np.nan * differentiated(part)
            outputs.append({"message": messages} | answer)
        return {key: np.concatenate([output[key] for output in outputs]) for key in outputs[0]}

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()


def _take(scenarios: Rows, rows: slice) -> Rows:
    return {name: column[rows] for name, column in scenarios.items()}
