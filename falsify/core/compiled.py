"""Running a JAX function of one scenario on batches of any size, on all cores."""

import os
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from falsify.core.arrays import Array

Simulation = Callable[[Any, dict[str, jax.Array]], dict[str, jax.Array]]
"""From parameters and one scenario (`ev` and other arrays) to arrays, among them the scalar `guide`."""


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Compiled:
    """Scenarios run in chunks of one size, through one executable.

    So nothing is compiled twice, and a scenario's result is the same to the last bit in any batch and with
    any number of threads. The gradient has an executable of its own for the same reason: fused with the
    simulation it would round differently, and a failure found with gradients might not repeat without.
    """

    def __init__(
        self,
        simulation: Simulation,
        parameters: Any,
        chunk: int,
        workers: int | None = None,
        gpu_chunk: int | None = None,
        float64: bool = False,
    ) -> None:
        on_cpu = jax.default_backend() == "cpu"
        self.chunk = chunk if on_cpu else gpu_chunk or chunk
        self.threads = (workers or core_count()) if on_cpu else 1
        self._simulation, self._float64 = simulation, float64
        self._executables: dict[bool, Any] = {}
        with jax.enable_x64(float64):
            self._parameters = jax.device_put(parameters)

    @property
    def width(self) -> int:
        return self.chunk * self.threads

    def prepare(self, example: Mapping[str, Array], gradient: bool) -> None:
        """Compile for scenarios shaped like the rows of `example`."""
        kinds = [kind for kind in {False, gradient} if kind not in self._executables]
        if not kinds:
            return
        with jax.enable_x64(self._float64):
            lowered = [
                _program(self._simulation, self.chunk > 1, kind).lower(
                    self._parameters, self._pad(example, 0)
                )
                for kind in kinds
            ]
        with ThreadPoolExecutor() as pool:
            executables = pool.map(lambda program: program.compile(), lowered)
            self._executables.update(zip(kinds, executables, strict=True))

    def __call__(
        self, scenarios: Mapping[str, Array], keys: Collection[str], gradient: bool = False
    ) -> dict[str, Array]:
        """The outputs named by `keys`, and the guide's `gradient` with respect to `ev` if asked for."""
        self.prepare(scenarios, gradient)
        count = len(scenarios["ev"])

        def run(task: tuple[bool, int]) -> dict[str, Array]:
            kind, first = task
            with jax.enable_x64(self._float64):
                outputs = self._executables[kind](self._parameters, self._pad(scenarios, first))
            return {
                key: np.asarray(outputs[key])[: count - first] for key in (["gradient"] if kind else keys)
            }

        kinds = [True] * gradient + [False] * bool(
            keys
        )  # The long tasks first, so that threads end together.
        tasks = [(kind, first) for kind in kinds for first in range(0, count, self.chunk)]
        if self.threads == 1 or (count <= self.chunk and self.chunk > 1):
            parts = list(map(run, tasks))
        else:
            pool = ThreadPoolExecutor(self.threads)
            try:
                parts = list(pool.map(run, tasks))
            finally:
                pool.shutdown(cancel_futures=True)
        names = [*keys, "gradient"] if gradient else keys
        return {name: np.concatenate([part[name] for part in parts if name in part]) for name in names}

    def _pad(self, scenarios: Mapping[str, Array], first: int) -> dict[str, Array]:
        rows = np.minimum(np.arange(first, first + self.chunk), len(scenarios["ev"]) - 1)
        return {name: column[rows] for name, column in scenarios.items()}


@lru_cache(maxsize=32)
def _program(simulation: Simulation, batched: bool, gradient: bool) -> Any:
    """Remembered, so that the jobs of a sweep trace a simulation once."""

    def slope(parameters: Any, scenario: dict[str, jax.Array]) -> dict[str, jax.Array]:
        guide = jax.grad(lambda ev: simulation(parameters, scenario | {"ev": ev})["guide"])
        return {"gradient": guide(scenario["ev"])}

    single = slope if gradient else simulation

    def alone(parameters: Any, scenarios: dict[str, jax.Array]) -> dict[str, jax.Array]:
        """Under vmap a slice becomes a gather, and a branch runs both ways, even for a batch of one."""
        outputs = single(parameters, jax.tree.map(lambda rows: rows[0], scenarios))
        return jax.tree.map(lambda output: output[None], outputs)

    return jax.jit(jax.vmap(single, in_axes=(None, 0)) if batched else alone)
