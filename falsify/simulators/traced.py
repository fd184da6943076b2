"""A user's JAX function in the form that `Compiled` takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.ev.inputs import Inputs
from falsify.execution.compiled import Compiled
from falsify.execution.workers import SimulationError
from falsify.requirements.stl.exact import check_names
from falsify.requirements.stl.semantics import Clock, TraceError
from falsify.requirements.stl.smooth import smooth_robustness
from falsify.requirements.traces import INPUT, Traces, as_signals, split_index
from falsify.simulators.jitted import JittedJob
from falsify.simulators.job import Tuning

_MAX_SAMPLES = 1 << 22  # of signals held at once
_OUTPUT = "signal "  # keeps the user's names apart from those that `Compiled` gives a meaning


class Traced:
    def __init__(self, job: JittedJob) -> None:
        """It keeps the job as it is before any tuning, and the precision that JAX has at this moment."""
        self._job, self._simulator, self._space, self._judge = job, job.simulator, job.space, job.judge
        self._float64 = jax.enable_x64.value
        if not self._float64:
            _check_integers(job.space)
        self._example = self._scenarios((job.space.low + job.space.high)[None] / 2, np.zeros(1, np.uint32))
        self._stamps: dict[str, Array] = {}
        """The time stamps if they are NumPy's, which JAX may round to 32 bits."""
        self._samples = 1
        """How many numbers one scenario gives."""
        if job.judge.requirements:
            self._probe(job.tuning)

    def compile(self, tuning: Tuning) -> None:
        """The tuned values are arguments of the compiled code, so that new ones need no compilation."""
        job, simulation = self._job, self._signals if self._judge.requirements else self._cost
        self._compiled = Compiled(simulation, dict(tuning), job.chunk, job.threads, float64=self._float64)
        self._compiled.prepare(self._example, job.gradient)

    @property
    def batch(self) -> int:
        """How many scenarios fit in memory, in whole chunks for each thread."""
        width = self._compiled.width
        return width * max(1, _MAX_SAMPLES // (width * self._samples))

    def run(self, ev: Array, seed: Array, gradient: bool) -> tuple[dict[str, Array], Array | None]:
        """What a vectorised function would have returned, and the gradient."""
        keys = {name: _OUTPUT + name for name in self._names}
        arrays = self._compiled(self._scenarios(ev, seed), keys.values(), gradient)
        return {name: arrays[key] for name, key in keys.items()} | self._stamps, arrays.get("gradient")

    def _scenarios(self, ev: Array, seed: Array) -> dict[str, Array]:
        """Whole numbers also go as such, since a 32-bit float would round those above 16 million."""
        scenarios = {"ev": ev, "seed": seed}
        for item, columns in zip(self._space.inputs, self._space.columns, strict=True):
            if item.variable.whole and not item.interpolation:
                scenarios[f"whole {item.name}"] = ev[:, columns.start].astype(int)
        return scenarios

    def _call(self, tuning: Tuning, scenario: dict[str, Any]) -> Any:
        simulator, fixed = self._simulator.tuned(tuning)
        if simulator.vectorized:
            scenario = {name: values[None] for name, values in scenario.items()}
        ev = scenario["ev"]
        if not self._space.named:
            return simulator(ev, scenario["seed"])
        inputs = {name: scenario.get(f"whole {name}", x) for name, x in self._space.arguments(ev).items()}
        inputs |= {name: jnp.full(ev.shape[:-1], value) for name, value in fixed.items()}
        return simulator(inputs, scenario["seed"])

    def _cost(self, tuning: Tuning, scenario: dict[str, Any]) -> dict[str, Any]:
        output = self._call(tuning, scenario)
        if not (isinstance(output, dict) and "cost" in output):
            output = {"cost": output}
        if not _is_number(cost := output["cost"]):
            raise SimulationError(f"The cost must be one number, but is {jax.eval_shape(lambda: cost)}.")
        # The other numbers are measures that a repair may keep.
        self._names = [name for name, value in output.items() if isinstance(name, str) and _is_number(value)]
        numbers = {_OUTPUT + name: jnp.asarray(output[name], dtype=float).reshape(()) for name in self._names}
        return numbers | {"guide": numbers[_OUTPUT + "cost"]}

    def _trace(self, tuning: Tuning, scenario: dict[str, Any]) -> dict[str, Any]:
        signals = dict(as_signals(self._call(tuning, scenario)).items())
        if isinstance(time := signals.get("time"), np.ndarray) and time.ndim == 1:
            self._stamps = {"time": time}
        signals = {name: jnp.asarray(values) for name, values in signals.items()}
        if self._simulator.vectorized:
            return {name: x if name == "time" and x.ndim == 1 else x[0] for name, x in signals.items()}
        return signals

    def _probe(self, tuning: Tuning) -> None:
        """Under jit the time stamps are not known, and the windows of a requirement need them."""
        scenario = {key: rows[0] for key, rows in self._example.items()}
        try:
            signals = jax.jit(self._trace)(dict(tuning), scenario)
            traces = Traces(signals | self._stamps, None, self._space.arguments(scenario["ev"]))
            for formula in self._judge.requirements.values():
                check_names(formula, traces)
        except TraceError as error:
            raise SimulationError(str(error)) from error
        self._names, self._time = list(signals), traces["time"][0]
        self._samples = sum(values.size for values in signals.values())

    def _signals(self, tuning: Tuning, scenario: dict[str, Any]) -> dict[str, Any]:
        trace, smoothing = self._trace(tuning, scenario), self._job.smoothing
        arrays = {_OUTPUT + name: values for name, values in trace.items()}
        if not self._job.gradient:
            return arrays
        arguments = self._space.arguments(scenario["ev"]) | self._simulator.tuned(tuning)[1]
        inputs = {name: x(self._time) if callable(x) else x for name, x in arguments.items()}
        known = inputs | {INPUT + name: x for name, x in inputs.items()} | trace
        read = {name: jnp.broadcast_to(_part(known, name), self._time.shape) for name in self._judge.signals}
        clock, formulas = Clock(self._time), self._judge.requirements.values()
        margins = jnp.stack([smooth_robustness(formula, clock, read, smoothing) for formula in formulas])
        return arrays | {"guide": smoothing * jax.nn.logsumexp(-margins / smoothing)}


@contextmanager
def default_precision(float64: bool) -> Iterator[None]:
    """Unlike `jax.enable_x64`, it yields to a `jax.config.update` in the user's code, and undoes that afterwards."""
    before = jax.enable_x64.get_global()
    jax.config.update("jax_enable_x64", float64)
    try:
        yield
    finally:
        jax.config.update("jax_enable_x64", before)


def _check_integers(space: Inputs) -> None:
    for item in space.inputs:
        choices = [x for x in item.variable.choices or () if isinstance(x, int)]
        if any(not -(2**31) <= x < 2**31 for x in (item.variable.box() if item.variable.whole else choices)):
            raise InputError(
                f"The input '{item.name}' does not fit JAX's 32-bit integers. Narrow it, or set JAX_ENABLE_X64=1."
            )


def _is_number(value: Any) -> bool:
    if isinstance(value, jax.Array):
        return value.size == 1 and not jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
    return isinstance(value, float | int)


def _part(signals: dict[str, Any], name: str) -> Any:
    if name in signals:
        return signals[name]
    whole, index = split_index(name)
    return _part(signals, whole)[:, index]
