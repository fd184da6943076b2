"""A user's JAX function: compiled, batched and differentiated. JAX is imported only where it runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from loky import cpu_count

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.ev.inputs import Inputs
from falsify.execution.executor import Executor
from falsify.execution.workers import SimulationError
from falsify.requirements.stl.exact import check_names
from falsify.requirements.stl.semantics import Clock, TraceError
from falsify.requirements.traces import INPUT, Traces, as_signals, split_index
from falsify.requirements.verdicts import Verdicts
from falsify.simulators.black_box import BlackBox
from falsify.simulators.job import Job, Task, Tuning

_SAMPLES = 1 << 22  # of signals held at once


@dataclass
class JittedJob(Job):
    chunk: int
    threads: int | None
    smoothing: float
    gradient: bool = False
    """Whether to compile the gradient on starting, so that no timeout counts the compiler's time."""
    float64: bool = True
    """How JAX is set before the code is imported. The code may set it otherwise, as it would on its own."""

    @property
    def vectorized(self) -> bool:
        return True

    def start(self) -> bool:
        import jax

        with _precision(self.float64):
            seeded = super().start()
            self._float64 = jax.enable_x64.value
        if not self._float64:
            _check_integers(self.space)
        self._example = self._scenarios((self.space.low + self.space.high)[None] / 2, np.zeros(1, np.uint32))
        self._stamps: dict[str, Array] = {}
        with jax.enable_x64(self._float64):
            # Under jit the time stamps are not known, and the windows of a requirement need them.
            self._time = self._probe() if self.judge.requirements else None
        self._traced = partial(self._simulation)  # A new one, since what it returns depends on the fields.
        self.tune(self.tuning)
        return seeded

    def tune(self, tuning: Tuning) -> None:
        """The values are arguments of the compiled code, so that new ones need no compilation."""
        from falsify.execution.compiled import Compiled

        self._compiled = Compiled(self._traced, dict(tuning), self.chunk, self.threads, float64=self._float64)
        self._compiled.prepare(self._example, self.gradient)
        super().tune(tuning)

    def run(self, task: Task) -> Verdicts:
        keys = [f"signal {name}" for name in self._names]
        width = self._compiled.width
        size = len(task.ev) if self._time is None else width * max(1, _SAMPLES // (width * self._size))
        parts = []
        for first in range(0, len(task.ev), size):
            part = Task(task.kind, task.ev[first : first + size], task.seed[first : first + size])
            arrays = self._compiled(self._scenarios(part.ev, part.seed), keys, task.kind == "gradient")
            slope = arrays.pop("gradient", None)
            output = {key.removeprefix("signal "): values for key, values in arrays.items()}
            parts.append(self.answer(part, output | self._stamps, len(part.ev))._replace(gradient=slope))
        return Verdicts.concatenate(parts)

    def _scenarios(self, ev: Array, seed: Array) -> dict[str, Array]:
        """Whole numbers also go as such, since a 32-bit float would round those above 16 million."""
        pairs = zip(self.space.inputs, self.space.columns, strict=True)
        whole = {
            f"whole {x.name}": ev[:, at.start].astype(int)
            for x, at in pairs
            if x.variable.whole and not x.interpolation
        }
        return {"ev": ev, "seed": seed} | whole

    def _arguments(self, scenario: dict[str, Any]) -> dict[str, Any]:
        arguments = self.space.arguments(scenario["ev"])
        return {name: scenario.get(f"whole {name}", value) for name, value in arguments.items()}

    def _call(self, tuning: Tuning, scenario: dict[str, Any]) -> Any:
        import jax

        if self.simulator.vectorized:
            scenario = {name: values[None] for name, values in scenario.items()}
        ev, seed = scenario["ev"], scenario["seed"]
        shape = ev.shape[:-1]
        fixed = {name: jax.numpy.full(shape, value) for name, value in self.tune_kwargs(tuning).items()}
        output = self.simulator(self._arguments(scenario) | fixed if self.space.named else ev, seed)
        if not self.judge.requirements:
            return output if isinstance(output, dict) and "cost" in output else {"cost": output}
        signals = dict(as_signals(output).items())
        if isinstance(time := signals.get("time"), np.ndarray) and time.ndim == 1:
            self._stamps = {"time": time}  # NumPy's own, which JAX may round to 32 bits
        signals = {name: jax.numpy.asarray(values) for name, values in signals.items()}
        if self.simulator.vectorized:
            signals = {n: x if n == "time" and x.ndim == 1 else x[0] for n, x in signals.items()}
        return signals

    def _probe(self) -> Array:
        import jax

        try:
            signals = jax.jit(self._call)(
                dict(self.tuning), {key: rows[0] for key, rows in self._example.items()}
            )
            traces = Traces(signals | self._stamps, None, self.space.arguments(self._example["ev"][0]))
            for formula in self.judge.requirements.values():
                check_names(formula, traces)
        except TraceError as error:
            raise SimulationError(str(error)) from error
        self._names, self._size = list(signals), sum(values.size for values in signals.values())
        return traces["time"][0]

    def _simulation(self, tuning: Tuning, scenario: dict[str, Any]) -> dict[str, Any]:
        import jax
        import jax.numpy as jnp

        from falsify.requirements.stl.smooth import smooth_robustness

        output = self._call(tuning, scenario)
        if self._time is None:
            self._names = [name for name in output if name in ("cost", *self.measures)]
            numbers = {f"signal {name}": _number(name, output[name]) for name in self._names}
            return numbers | {"guide": numbers["signal cost"]}
        arrays = {f"signal {name}": values for name, values in output.items()}
        if not self.gradient:
            return arrays
        inputs = {
            n: x(self._time) if callable(x) else x for n, x in self.space.arguments(scenario["ev"]).items()
        } | self.tune_kwargs(tuning)
        inputs |= {f"{INPUT}{name}": value for name, value in inputs.items()}
        signals = {
            n: jnp.broadcast_to(_part(inputs | output, n), self._time.shape) for n in self.judge.signals
        }
        clock, formulas = Clock(self._time), self.judge.requirements.values()
        margins = jnp.stack([smooth_robustness(f, clock, signals, self.smoothing) for f in formulas])
        return arrays | {"guide": self.smoothing * jax.nn.logsumexp(-margins / self.smoothing)}


@contextmanager
def _precision(float64: bool) -> Iterator[None]:
    """Unlike `jax.enable_x64`, it yields to a `jax.config.update` in the user's code, and undoes that afterwards."""
    import jax

    before = jax.enable_x64.get_global()
    jax.config.update("jax_enable_x64", float64)
    try:
        yield
    finally:
        jax.config.update("jax_enable_x64", before)


def _check_integers(space: Inputs) -> None:
    for item in space.inputs:
        variable = item.variable
        ends: Any = (
            variable.box() if variable.whole else [x for x in variable.choices or () if isinstance(x, int)]
        )
        if any(not -(2**31) <= end < 2**31 for end in ends):
            raise InputError(
                f"The input '{item.name}' does not fit JAX's 32-bit integers. Narrow it, or set JAX_ENABLE_X64=1."
            )


def _number(name: str, value: Any) -> Any:
    import jax

    if not isinstance(value, jax.Array | float | int) or jax.numpy.size(value) != 1:
        raise SimulationError(f"The {name} must be one number, but is {jax.eval_shape(lambda: value)}.")
    return jax.numpy.asarray(value, dtype=float).reshape(())


def _part(signals: dict[str, Any], name: str) -> Any:
    if name in signals:
        return signals[name]
    whole, index = split_index(name)
    return _part(signals, whole)[:, index]


class JittedBlackBox(BlackBox):
    """On one machine, one process at most: it runs the compiled code on as many threads as there are workers."""

    differentiable = True
    _job: JittedJob

    def __init__(self, job: JittedJob, executor: Executor) -> None:
        _check_traceable(job.space)
        super().__init__(job, executor, rows=job.chunk * (job.threads or cpu_count()))

    def prepare(self, gradient: bool) -> None:
        if gradient and not self._job.gradient:
            self.close()
            self._job.gradient = True
        super().prepare(gradient)

    def tune(self, tuning: Tuning) -> None:
        """It starts with the values as arguments, so that code that needs them as constants is found out."""
        if tuning.keys() != self._job.tuning.keys():
            self.close()
            self._job.tuning = tuning
        super().tune(tuning)


def _check_traceable(space: Inputs) -> None:
    for item in space.inputs:
        if any(isinstance(choice, str) for choice in item.variable.choices or ()):
            raise InputError(f"JAX code cannot take the text choices of '{item.name}'. Use numbers for them.")
        if item.interpolation == "pchip":
            raise InputError(f"For JAX code, the signal '{item.name}' must be hold or linear.")
