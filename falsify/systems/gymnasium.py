"""`system=gymnasium`: a policy in a Gymnasium environment, one episode for each scenario."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat, TypeAdapter

from falsify.core.errors import InputError
from falsify.core.problem import System
from falsify.core.settings import Settings
from falsify.core.user_code import Reference, describe, is_live
from falsify.ev.waveform import Waveform
from falsify.systems.blackbox import config as own
from falsify.systems.blackbox.job import Job, Simulator
from falsify.systems.blackbox.python import check_call, load_function, parameters
from falsify.systems.blackbox.workers import SimulationError

CONTROLLERS = ()
PRIORS = own.PRIORS
MAX_RECORDED = 4096
"""An observation with more numbers than this, such as an image, is not kept as a signal."""


def _anchor(env: str) -> str:
    return TypeAdapter(Reference).validate_python(env) if ".py:" in env else env


class Config(own.OwnConfig):
    env: Annotated[str, AfterValidator(_anchor)]
    kwargs: dict[str, Any] | None
    policy: Reference
    setup: Reference | None
    signals: Reference | None
    requirements: own.Requirements
    dt: PositiveFloat
    steps: int = Field(ge=1, le=10_000_000)


class _Hook:
    """A function of the user's. After its first argument it gets, by name, whatever it asks for."""

    def __init__(self, reference: str, function: Callable[..., Any], first: str, offered: set[str]) -> None:
        self.function = function
        self.names = offered.intersection(list(parameters(function))[1:])
        check_call(reference, function, first, names=self.names)

    def __call__(self, first: Any, context: Mapping[str, Any]) -> Any:
        return self.function(first, **{name: context[name] for name in self.names})


@dataclass
class Episode(Simulator):
    config: Config
    names: tuple[str, ...]
    signal_names: tuple[str, ...]
    read: set[str]
    """The signals that the requirements read."""
    kwargs: dict[str, Any] | None = None

    def start(self) -> bool:
        config, offered = self.config, {*self.names, "env", "seed", "time", "observation", "info"}
        self._make = load_function(config.env) if "env" in self._code() else None
        self._open().close()
        self._policy = load_function(config.policy)
        self._offered = offered
        self._setup, self._signals = (
            _Hook(reference, load_function(reference), "env", offered) if reference else None
            for reference in (config.setup, config.signals)
        )
        claimed = {
            name for hook in (self._fresh_policy(), self._setup, self._signals) if hook for name in hook.names
        }
        self._options = [name for name in self.names if name not in claimed and name != "seed"]
        for name in set(self._options).intersection(self.signal_names):
            raise InputError(
                f"Nothing reads the signal '{name}'. Give system.policy a parameter of that name."
            )
        return "seed" not in self.names

    def __call__(self, inputs: dict[str, Any], seed: int) -> dict[str, Any]:
        env = self._open()  # a new one, so that no episode depends on those before it
        try:
            samples = list(self._play(env, {"seed": seed} | inputs))
        finally:
            env.close()
        # `reset` often reports less than `step`: the first step then stands in for it.
        samples[0] = samples[1] | samples[0]
        columns = {name: [sample[name] for sample in samples if name in sample] for name in samples[0]}
        return {
            n: c for n, c in columns.items() if len(c) == len(samples) and len(set(map(np.shape, c))) == 1
        }

    def references(self) -> list[str]:
        return list(self._code().values())

    def moved(self, move: Callable[[str], str]) -> Self:
        code = {key: move(reference) for key, reference in self._code().items()}
        return replace(self, config=self.config.model_copy(update=code))

    def _code(self) -> dict[str, str]:
        made = ".py:" in self.config.env or is_live(self.config.env)
        keys = ["env"] * made + ["policy", "setup", "signals"]
        return {key: reference for key in keys if (reference := getattr(self.config, key))}

    def _open(self) -> Any:
        try:
            import gymnasium
        except ImportError as error:
            raise InputError("system=gymnasium needs the package: pip install gymnasium") from error
        kwargs = self.kwargs or {}
        if self._make:
            return self._make(**kwargs)
        try:
            return gymnasium.make(self.config.env, **kwargs)
        except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
            raise InputError(
                f"Cannot make system.env={self.config.env}: {describe(error)} An environment from another "
                "package is written PACKAGE:ID, as in highway_env:highway-fast-v0."
            ) from error

    def _fresh_policy(self) -> _Hook:
        policy: Any = self._policy() if inspect.isclass(self._policy) else self._policy
        return _Hook(self.config.policy, policy, "observation", self._offered)

    def _play(self, env: Any, inputs: dict[str, Any]) -> Iterator[dict[str, Any]]:
        def context(step: int) -> dict[str, Any]:
            time = step * self.config.dt
            now = {name: x(time) if isinstance(x, Waveform) else x for name, x in inputs.items()}
            return {"env": env, "time": time, "observation": observation, "info": info} | now

        seed, policy = int(inputs["seed"]), self._fresh_policy()
        env.action_space.seed(seed)
        observation, info = env.reset(seed=seed, options=_nest({n: inputs[n] for n in self._options}) or None)
        if self._setup and (changed := self._setup(env, context(0))) is not None:
            observation = changed
        reward, terminated, truncated = 0.0, False, False
        for step in range(self.config.steps + 1):
            known = context(step)
            # `info` holds all sorts of things; a NaN there matters only if a requirement reads it.
            sample = {name: x for name, x in _flatten("", info) if name in self.read or (x == x).all()}
            sample |= _flatten("obs", observation)
            sample |= {
                "reward": reward,
                "terminated": terminated,
                "truncated": truncated,
                "time": known["time"],
            }
            if self._signals:
                if not isinstance(more := self._signals(env, known), Mapping):
                    raise SimulationError(f"system.signals must return a dict of numbers, not {more!r}.")
                sample |= _flatten("", more)
            yield sample
            if terminated or truncated or step == self.config.steps:
                return
            observation, reward, terminated, truncated, info = env.step(policy(observation, known))


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The numbers and text in nested dicts and tuples, copied: environments reuse their arrays."""
    if isinstance(value, Mapping | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flatten(
                f"{name}[{key}]" if isinstance(value, tuple) else f"{name}.{key}".lstrip("."), item
            )
    elif isinstance(value, int | float | str | np.generic | np.ndarray | list):
        try:
            array = np.array(value)
        except ValueError:  # a ragged list
            return
        if array.dtype.kind in "biufU" and array.size <= MAX_RECORDED:
            yield name, array


def _nest(options: Mapping[str, Any]) -> dict[str, Any]:
    """`config.density` as {"config": {"density": ...}}."""
    tree: dict[str, Any] = {}
    for name, value in options.items():
        *parents, leaf = name.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = value
    return tree


def build(config: Config, settings: Settings) -> System:
    space = own.build_space(config, settings, named=True)
    judge = own.build_judge(config.requirements, config.threshold)
    signals = tuple(item.name for item in space.inputs if item.interpolation)
    episode = Episode(
        config, space.names, signals, {name.partition("[")[0] for name in judge.signals}, config.kwargs
    )
    return own.build_black_box(config, settings, Job(episode, space, judge))
