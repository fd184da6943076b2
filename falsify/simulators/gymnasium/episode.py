"""One episode of a policy in a Gymnasium environment, as samples of its signals."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from falsify.core.errors import InputError
from falsify.core.nested import KeyPath
from falsify.ev.waveform import Waveform
from falsify.execution.user_code import check_call, parameters
from falsify.execution.workers import SimulationError
from falsify.requirements.traces import detached
from falsify.simulators.gymnasium.env import EnvProxy, step_time

MAX_RECORDED = 4096
"""An observation with more numbers than this, such as an image, is not kept as a signal."""

Sample = dict[str, Any]
Naming = Callable[[str, KeyPath], str]
"""From "arguments" or "options" and the path of an input in them, to the key that stands for its last part."""


class Hook:
    """A function of the user's. After its first argument it gets, by name, whatever it asks for."""

    def __init__(self, reference: str, function: Callable[..., Any], first: str, offered: set[str]) -> None:
        self.function = function
        self.parameters = list(parameters(function))[1:]
        self.names = offered.intersection(self.parameters)
        check_call(reference, function, [first], self.names)

    def __call__(self, first: Any, context: Mapping[str, Any]) -> Any:
        return self.function(first, **{name: context[name] for name in self.names})


Call = Callable[[Any, Mapping[str, Any]], Any]


@dataclass(frozen=True)
class Plan:
    """How episodes are played."""

    make: Callable[..., Any]
    kwargs: Mapping[str, Any]
    new_policy: Callable[[], Call]
    setup: Call | None
    signals: Call | None
    steps: int
    read: Collection[str]
    """The signals that the requirements read."""
    dt: float | None
    """None takes it from the environment."""
    timed_inputs: bool = False
    timed_requirements: bool = False
    repeats: int = 1
    """The steps of the unwrapped environment in one of the wrapped, or 0 if that is not known."""
    arguments: tuple[str, ...] = ()
    """The inputs that go to the constructor."""
    options: tuple[str, ...] = ()
    """The inputs that go to `reset`."""
    observe: Callable[[Any], Any] | None = None
    """From the environment to its observation, after a `setup` that moves it and returns none."""

    @contextmanager
    def open(self, inputs: Mapping[str, Any], naming: Naming | None = None) -> Iterator["Episode"]:
        """In a new environment, so that no episode depends on those before it."""

        def nested(way: str, names: Collection[str]) -> dict[str, Any]:
            values = {tuple(name.split(".")): inputs[name] for name in names}
            return _nest(self.kwargs, values, lambda path: naming(way, path) if naming else path[-1])

        roots = {name.partition(".")[0] for name in self.arguments}
        fixed = {name: value for name, value in self.kwargs.items() if name not in roots}
        with closing(self.make(**fixed, **nested("arguments", self.arguments))) as env:
            yield Episode(self, env, inputs, nested("options", self.options))


class Episode:
    def __init__(self, plan: Plan, env: Any, inputs: Mapping[str, Any], options: dict[str, Any]) -> None:
        self.env, self._proxy = env, EnvProxy(env)
        self._plan, self._inputs, self._options = plan, inputs, options
        self.observation: Any = None
        self.outcome: Sample = {"terminated": False, "truncated": False}
        """What the last step said beside the observation."""
        self._info: Any = {}

    @property
    def ended(self) -> bool:
        return bool(self.outcome["terminated"] or self.outcome["truncated"])

    def reset(self) -> None:
        seed = int(self._inputs["seed"])
        self.env.action_space.seed(seed)
        self.observation, self._info = self.env.reset(seed=seed, options=self._options or None)

    def set_up(self) -> bool:
        """Whether it gave a new observation."""
        plan = self._plan
        observation = plan.setup(self._proxy, self._context(0.0)) if plan.setup else None
        if observation is None and plan.observe:
            observation = plan.observe(self.env)
        if observation is None:
            return False
        if _is_from_reset(observation) and not _is_from_reset(self.observation):
            observation, self._info = observation
        elif not same_samples(dict(flatten("obs", observation)), dict(flatten("obs", self.observation))):
            self._info = {}  # it too describes the state before
        self.observation = observation
        return True

    def step(self, action: Any) -> None:
        if isinstance(action, tuple) and len(action) == 2 and action[1] is None:
            raise SimulationError(
                "system.policy returned a pair, as Stable-Baselines3's predict does. Return the action alone: "
                "model.predict(observation, deterministic=True)[0]."
            )
        self.observation, reward, terminated, truncated, self._info = self.env.step(action)
        reward = np.asarray(detached(reward)).copy()
        self.outcome = {"reward": reward, "terminated": bool(terminated), "truncated": bool(truncated)}

    def samples(self) -> Iterator[Sample]:
        """One after the reset, which has no reward, and one after each step."""
        plan, policy = self._plan, self._plan.new_policy()
        self.reset()
        self.set_up()
        dt = plan.dt or plan.repeats * (step_time(self.env) or 0)
        for step in range(plan.steps + 1):
            time = step * (dt or 1.0)
            context = self._context(time)
            more = plan.signals(self._proxy, context) if plan.signals else {}
            if not isinstance(more, Mapping):
                raise SimulationError(f"system.signals must return a dict of numbers, not {more!r}.")
            if not dt and (plan.timed_inputs or (plan.timed_requirements and "time" not in more)):
                raise NoClock
            # `info` holds all sorts of things; a NaN there matters only if a requirement reads it.
            sample = {name: x for name, x in flatten("", self._info) if name in plan.read or (x == x).all()}
            sample |= flatten("obs", self.observation)
            sample |= self.outcome | {"time": time}
            sample |= flatten("", more)
            yield sample
            if self.ended or step == plan.steps:
                return
            self.step(policy(self.observation, context))

    def _context(self, time: float) -> dict[str, Any]:
        now = {name: x(time) if isinstance(x, Waveform) else x for name, x in self._inputs.items()}
        return {"env": self._proxy, "time": time, "observation": self.observation, "info": self._info} | now


class NoClock(InputError):
    def __init__(self) -> None:
        super().__init__(
            "An interval, a signal input or `time` needs a clock, and the environment does not say how long a "
            "step lasts. Give system.dt in seconds, or system.dt=1 to count steps."
        )


def _is_from_reset(value: Any) -> bool:
    """Whether it has the form of `(observation, info)`."""
    return isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], Mapping)


def same_samples(one: Sample, other: Sample) -> bool:
    return one.keys() == other.keys() and all(
        np.array_equal(x, other[name], equal_nan=np.asarray(x).dtype.kind == "f") for name, x in one.items()
    )


def flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The numbers and text in nested dicts and tuples."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from flatten(f"{name}.{key}".lstrip("."), item)
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from flatten(f"{name}[{index}]", item)
    elif isinstance(value, int | float | str | list) or hasattr(value, "__array__"):
        try:
            array = np.asarray(detached(value)).copy()  # environments reuse their arrays
        except (ValueError, TypeError):  # a ragged list, or a type that NumPy lacks
            return
        if array.dtype.kind in "biufU" and array.size <= MAX_RECORDED:
            yield name, array


def _nest(
    fixed: Mapping[str, Any], values: Mapping[KeyPath, Any], key: Callable[[KeyPath], str], at: KeyPath = ()
) -> dict[str, Any]:
    """("config", "density") as {"config": {"density": ...}}.

    A nested dict keeps what `system.kwargs` has in it, since it may replace that one whole.
    """
    names = dict.fromkeys(path[len(at)] for path in values)
    tree = {name: x for name, x in fixed.items() if at and name not in names}
    for name in names:
        path, around = (*at, name), fixed.get(name)
        if path in values:
            tree[key(path)] = values[path]
        else:
            below = {full: x for full, x in values.items() if full[: len(path)] == path}
            tree[key(path)] = _nest(around if isinstance(around, Mapping) else {}, below, key, path)
    return tree
