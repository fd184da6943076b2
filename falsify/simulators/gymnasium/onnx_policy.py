"""A policy in an ONNX file. The format does not say what an input or output means, so sizes and names do."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from falsify.core.errors import InputError
from falsify.execution.user_code import blaming
from falsify.execution.workers import SimulationError

_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}
_OF_TIME = {"in", "out", "input", "output", "next", "new", "prev"}
"""The words by which the names of a state before and after a step differ."""
_REPEATS = 20


class OnnxPolicy:
    """The observation is the first input, or a dict's entries are those of their names. The others are state."""

    was_normalised = None
    """The file does not say."""

    def __init__(self, path: Path, env: Any, deterministic: bool) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise InputError("An .onnx policy needs the onnx extra: pip install onnxruntime") from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The last bits of a sum must not depend on `workers`.
        options.log_severity_level = 4  # Its errors are raised too.
        with blaming(f"Cannot load {path} as an ONNX model:"):
            self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self._path, self._deterministic, self._space = path, deterministic, env.action_space
        inputs = self._session.get_inputs()
        parts = self._observation_inputs(inputs, env.observation_space)
        observed = {name: array for _, name, array, _ in parts}
        start = {x.name: np.zeros(_shape(x), _dtype(x)) for x in inputs if x.name not in observed}
        outputs = self._trial(observed | start)
        states = self._state_outputs(start, outputs)
        action = self._action_output({name: x for name, x in outputs.items() if name not in states})
        self._decode = self._decoder(outputs[action])
        self._require_repeatable(action, observed | start)
        written = {name: outputs[name].copy() for name in (action, *states)}
        self._binding, self._action = self._bound(observed | start, written), written[action]
        self._seen = [(key, array.reshape(shape)) for key, _, array, shape in parts]
        self._states = [(state, written[name]) for state, name in zip(start.values(), states, strict=True)]

    def begin(self) -> Callable[[Any], Any]:
        run, binding, decode = self._session.run_with_iobinding, self._binding, self._decode
        seen, states, action = self._seen, self._states, self._action
        for state, _ in states:
            state.fill(0)

        def act(observation: Any) -> Any:
            for key, array in seen:
                array[...] = observation if key is None else observation[key]
            run(binding)
            for state, renewed in states:
                state[...] = renewed
            return decode(action)

        return act

    def _bound(self, inputs: dict[str, Any], outputs: dict[str, Any]) -> Any:
        """The runtime reads and writes these very arrays, which saves a third of the time of a small network."""
        from onnxruntime import OrtValue

        binding = self._session.io_binding()
        for name, array in inputs.items():
            binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(array))
        for name, array in outputs.items():
            binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(array))
        return binding

    def _observation_inputs(self, inputs: Sequence[Any], space: Any) -> list[tuple[Any, str, Any, Any]]:
        """For each part of the observation its key, the name of its input, an array for that, and its own shape."""
        if isinstance(space, spaces.Dict):
            parts = [(x.name, x, space[x.name]) for x in inputs if x.name in space.spaces]
        else:
            named = [x for x in inputs if x.name.lower().startswith("obs")]
            parts = [(None, x, space) for x in (named or inputs)[:1]]
        if not parts:
            raise InputError(
                f"{self._path} takes {_listed(inputs)}, and none is named after a part of {space}."
            )
        found = []
        for key, node, part in parts:
            if part.shape is None or (shape := _fitting(node, part.shape)) is None:
                raise InputError(
                    f"{self._path} takes {_listed([node])}, but the environment's observation is {part}. Use the "
                    "environment's version, system.kwargs and wrappers that it was trained with."
                )
            found.append((key, node.name, np.ones(shape, _dtype(node)), part.shape))
        return found

    def _trial(self, feed: dict[str, Any]) -> dict[str, Any]:
        with blaming(f"Cannot run {self._path}:"):
            results = zip(self._session.get_outputs(), self._session.run(None, feed), strict=True)
        return {node.name: value for node, value in results if isinstance(value, np.ndarray)}

    def _state_outputs(self, states: dict[str, Any], outputs: dict[str, Any]) -> list[str]:
        """For each input of state, the output of its shape that is named like it, or else the next after the first."""
        found: list[str] = []
        for name, start in states.items():
            fitting = [x for x, value in outputs.items() if value.shape == start.shape and x not in found]
            later = [x for x in fitting if x != next(iter(outputs)) and "action" not in x.lower()]
            alike = [x for x in fitting if _stem(x) == _stem(name)]
            # By order only if that leaves no doubt.
            waiting = sum(x.shape == start.shape for x in list(states.values())[len(found) :])
            if not alike and len(later) != waiting:
                raise InputError(
                    f"{self._path} has an input '{name}' that is neither the observation nor a state that an "
                    f"output such as '{name}_out' renews. Call the model from a system.policy=FILE.py:NAME."
                )
            found.append((alike or later)[0])
        return found

    def _action_output(self, outputs: dict[str, Any]) -> str:
        """The first that fits. One that is named an action comes first, and before it a deterministic one."""
        fitting = [name for name, value in outputs.items() if _is_action(value, self._space)]
        if not fitting:
            raise InputError(
                f"{self._path} returns {_listed(self._session.get_outputs())}, and none is an action of "
                f"{self._space}."
            )
        return max(fitting, key=lambda name: ("action" in name.lower(), "deterministic" in name.lower()))

    def _decoder(self, example: Any) -> Callable[[Any], Any]:
        space = self._space
        has_scores = isinstance(space, spaces.Discrete) and example.size == space.n > 1
        if not self._deterministic and not has_scores:
            raise InputError(
                f"system.deterministic=false needs a logit for each discrete action, and {self._path} gives the "
                "action itself. Drop it, and add disturbances.action_noise."
            )
        if has_scores:
            return lambda scores: space.start + _choose(scores, self._deterministic)
        if isinstance(space, spaces.Discrete):
            return lambda action: action.item()
        if isinstance(space, spaces.Box):
            low, high, shape, dtype = space.low, space.high, space.shape, space.dtype
            return lambda action: np.minimum(np.maximum(action.reshape(shape), low), high).astype(dtype)
        return lambda action: action.reshape(space.shape).astype(space.dtype)

    def _require_repeatable(self, action: str, feed: dict[str, Any]) -> None:
        """The runtime's own generator cannot be seeded for each episode."""
        feed = {name: np.zeros_like(value) for name, value in feed.items()}
        if len({self._session.run([action], feed)[0].tobytes() for _ in range(_REPEATS)}) > 1:
            raise InputError(
                f"{self._path} draws random numbers, so no failure could be repeated. Export its deterministic "
                "action, or its logits."
            )


def _choose(scores: Any, deterministic: bool) -> int:
    if not deterministic:  # This draws from their softmax. The generator is seeded for each scenario.
        scores = scores + np.random.gumbel(size=scores.shape)  # noqa: NPY002
    if math.isnan(scores.item(best := scores.argmax())):
        raise SimulationError("The policy's scores for its actions hold a NaN.")
    return int(best)


def _is_action(value: Any, space: Any) -> bool:
    whole = value.dtype.kind in "biu"
    if isinstance(space, spaces.Discrete):
        return bool(value.size == (1 if whole else space.n))
    if space.shape is None or value.size != math.prod(space.shape):
        return False
    return whole or isinstance(space, spaces.Box)


def _shape(node: Any) -> tuple[int, ...]:
    """An open size is that of a batch, or of a sequence, of one."""
    return tuple(size if isinstance(size, int) else 1 for size in node.shape)


def _fitting(node: Any, own: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape in which this input takes an array of that shape: with more axes of one, or flat."""
    shape = _shape(node)
    padded = (1,) * (len(shape) - len(own)) + own
    if len(padded) == len(shape) and all(
        size == mine or not isinstance(size, int) for size, mine in zip(node.shape, padded, strict=True)
    ):
        return padded
    return shape if max(shape, default=1) == math.prod(shape) == math.prod(own) else None


def _dtype(node: Any) -> Any:
    return _TYPES.get(node.type, node.type.removeprefix("tensor(").removesuffix(")"))


def _stem(name: str) -> list[str]:
    return [word for word in re.findall(r"[a-z]+|\d+", name.lower()) if word not in _OF_TIME]


def _listed(nodes: Sequence[Any]) -> str:
    return ", ".join(f"'{node.name}' of shape {tuple(node.shape)}" for node in nodes)
