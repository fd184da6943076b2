"""Running a JAX function of one scenario on batches of any size, on all cores."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from loky import cpu_count

from falsify.core.arrays import Array
from falsify.execution.programs import traced

Simulation = Callable[[Any, dict[str, jax.Array]], dict[str, jax.Array]]
"""From parameters and one scenario (`ev` and other arrays) to arrays, among them the scalar `guide`.

If it also returns a `tape`, the scenario has that when the gradient is taken.
"""


class Compiled:
    """Scenarios run in chunks of one size, through one executable.

    So nothing is compiled twice, and a scenario's result is the same to the last bit in any batch and with
    any number of threads. The gradient has an executable of its own for the same reason: fused with the
    simulation it would round differently, and a failure found with gradients might not repeat without.

    A gradient's last bit can depend on the scenario's place in its chunk. Callers that split a batch must
    cut it at multiples of `chunk`.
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
        self.threads = (workers or cpu_count()) if on_cpu else 1
        self._simulation, self._float64 = simulation, float64
        self._executables: dict[str, Any] = {}
        self._taped = False
        with jax.enable_x64(float64):
            # By way of NumPy, since an array that JAX made under JAX_ENABLE_X64=1 would stay at 64 bits.
            self._parameters = jax.device_put(jax.device_get(parameters))
        self._leaves = jax.tree.leaves(self._parameters)

    @property
    def width(self) -> int:
        return self.chunk * self.threads

    def prepare(self, example: Mapping[str, Array], gradient: bool, outputs: bool = True) -> None:
        """Compile for scenarios shaped like the rows of `example`. Without `outputs`, only the gradient is wanted."""
        needs_forward = "forward" not in self._executables
        needs_gradient = gradient and "gradient" not in self._executables
        if not needs_gradient and not (outputs and needs_forward):
            return
        lowered = {}
        with jax.enable_x64(self._float64):
            rows, static = self._pad(example, 0), (self._simulation, self.chunk > 1)
            forward = traced(_forward, self._parameters, rows, static=static)
            self._taped = "tape" in forward.out_info
            if needs_forward and (outputs or self._taped):
                lowered["forward"] = forward.lower()
            if needs_gradient:
                tape = forward.out_info.get("tape")
                lowered["gradient"] = traced(_gradient, self._parameters, rows, tape, static=static).lower()
        with ThreadPoolExecutor() as pool:
            executables = pool.map(lambda program: program.compile(), lowered.values())
            self._executables.update(zip(lowered, executables, strict=True))

    def __call__(
        self, scenarios: Mapping[str, Array], keys: Collection[str], gradient: bool = False
    ) -> dict[str, Array]:
        """The outputs named by `keys`, and the guide's `gradient` with respect to `ev` if asked for."""
        self.prepare(scenarios, gradient, outputs=bool(keys))
        count = len(scenarios["ev"])
        names = [*keys, "gradient"] if gradient else keys

        def run(first: int) -> dict[str, Array]:
            leaves = [*self._leaves, *jax.tree.leaves(self._pad(scenarios, first))]
            with jax.enable_x64(self._float64):
                outputs = self._executables["forward"](*leaves) if keys or self._taped else {}
                if gradient:
                    outputs |= self._executables["gradient"](*leaves, *outputs.get("tape", ()))
            return {name: np.asarray(outputs[name])[: count - first] for name in names}

        tasks = range(0, count, self.chunk)
        if self.threads == 1 or len(tasks) == 1:
            parts = list(map(run, tasks))
        else:
            with ThreadPoolExecutor(self.threads) as pool:
                parts = list(pool.map(run, tasks))  # An interrupt cancels the chunks that have not begun.
        return {name: np.concatenate([part[name] for part in parts]) for name in names}

    def _pad(self, scenarios: Mapping[str, Array], first: int) -> dict[str, Array]:
        rows = np.minimum(np.arange(first, first + self.chunk), len(scenarios["ev"]) - 1)
        return {name: column[rows] for name, column in scenarios.items()}


def differentiated(scenarios: Mapping[str, Any]) -> Any:
    """What a gradient is taken with respect to: `ev`, which is flattened if `inputs` follow it."""
    ev = scenarios["ev"]
    if "inputs" not in scenarios:
        return ev
    return ev.__array_namespace__().hstack([ev.reshape(len(ev), -1), scenarios["inputs"]])


def _forward(simulation: Simulation, batched: bool, parameters: Any, scenarios: dict[str, jax.Array]) -> Any:
    """The tape leaves it as a list of arrays, since a stored program knows none of our classes."""
    outputs = _for_rows(simulation, batched)(parameters, scenarios)
    return outputs | {"tape": jax.tree.leaves(outputs["tape"])} if "tape" in outputs else outputs


def _gradient(
    simulation: Simulation,
    batched: bool,
    parameters: Any,
    scenarios: dict[str, jax.Array],
    tape: list[jax.Array] | None,
) -> Any:
    def slope(parameters: Any, scenario: dict[str, jax.Array]) -> dict[str, jax.Array]:
        varied = {name: scenario[name] for name in ("ev", "inputs") if name in scenario}
        slopes = jax.grad(lambda varied: simulation(parameters, scenario | varied)["guide"])(varied)
        return {"gradient": differentiated(jax.tree.map(lambda x: x[None], slopes))[0]}

    if tape is not None:
        shapes = _for_rows(simulation, batched).eval_shape(parameters, scenarios)["tape"]
        scenarios = scenarios | {"tape": jax.tree.unflatten(jax.tree.structure(shapes), tape)}
    return _for_rows(slope, batched)(parameters, scenarios)


@lru_cache(maxsize=32)
def _for_rows(single: Simulation, batched: bool) -> Any:
    """Remembered, so that the gradient learns the form of the tape without a second trace."""

    def alone(parameters: Any, scenarios: dict[str, jax.Array]) -> dict[str, jax.Array]:
        """Under vmap a slice becomes a gather, and a branch runs both ways, even for a batch of one."""
        outputs = single(parameters, jax.tree.map(lambda rows: rows[0], scenarios))
        return jax.tree.map(lambda output: output[None], outputs)

    return jax.jit(jax.vmap(single, in_axes=(None, 0)) if batched else alone, inline=True)
