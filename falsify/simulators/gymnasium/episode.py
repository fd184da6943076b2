"""One episode of a policy in a Gymnasium environment."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from falsify.core.errors import InputError
from falsify.core.nested import KeyPath
from falsify.ev.disturbances import Disturbance, kind_of
from falsify.ev.waveform import Waveform
from falsify.execution.user_code import check_call, parameters
from falsify.execution.workers import SimulationError
from falsify.requirements.traces import detached
from falsify.simulators.gymnasium import attributes
from falsify.simulators.gymnasium.bodies import Bodies
from falsify.simulators.gymnasium.disturbances import Links
from falsify.simulators.gymnasium.env import EnvProxy, step_limit, step_time
from falsify.simulators.gymnasium.physics import Physics
from falsify.simulators.gymnasium.recording import (
    IMMUTABLE,
    Signals,
    columns,
    copied,
    flatten,
    packed_form,
    same_signals,
    unpacked,
)

Naming = Callable[[str, KeyPath], str]
"""From "arguments" or "options" and the path of an input in them, to the key that stands for its last part."""


@dataclass(frozen=True)
class Hook:
    """A function of the user's. After its first argument it gets, by name, whatever it asks for."""

    function: Callable[..., Any]
    names: Collection[str] = ()
    parameters: Collection[str] = ()

    @classmethod
    def of(cls, reference: str, function: Callable[..., Any], first: str, offered: set[str]) -> Self:
        later = list(parameters(function))[1:]
        check_call(reference, function, [first], names := offered.intersection(later))
        return cls(function, names, later)


@dataclass(frozen=True)
class Plan:
    """How episodes are played."""

    make: Callable[..., Any]
    kwargs: Mapping[str, Any]
    new_policy: Callable[[], Hook]
    setup: Hook | None
    signals: Hook | None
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
    attributes: tuple[str, ...] = ()
    """The inputs that are set as attributes: before the reset and after it, and a signal before each step."""
    observe: Callable[[Any], Any] | None = None
    """From the environment to its observation, after an attribute or a `setup` has moved it."""
    links: Links = field(default_factory=lambda: Links({}))
    physical: Mapping[str, Disturbance] = field(default_factory=dict)
    """The disturbances that act in MuJoCo."""
    bodies: Collection[str] = ()
    """The signals that come from MuJoCo."""
    reused: Any = None
    """The environment of all episodes. Without it each has a new one, so that none depends on those before."""

    @contextmanager
    def open(self, inputs: Mapping[str, Any], naming: Naming | None = None) -> Iterator["Episode"]:
        def nested(way: str, names: Collection[str]) -> dict[str, Any]:
            values = {tuple(name.split(".")): inputs[name] for name in names}
            return _nest(self.kwargs, values, lambda path: naming(way, path) if naming else path[-1])

        with ExitStack() as stack:
            if (env := self.reused) is None:
                roots = {name.partition(".")[0] for name in self.arguments}
                fixed = {name: value for name, value in self.kwargs.items() if name not in roots}
                env = stack.enter_context(closing(self.make(**fixed, **nested("arguments", self.arguments))))
            yield Episode(self, env, inputs, nested("options", self.options) if self.options else None, stack)


class Episode:
    def __init__(
        self, plan: Plan, env: Any, inputs: Mapping[str, Any], options: Any, stack: ExitStack
    ) -> None:
        self.env, self._proxy = env, EnvProxy(env)
        self._plan, self._inputs, self._options, self._stack = plan, inputs, options, stack
        self._waveforms = {name: x for name, x in inputs.items() if isinstance(x, Waveform)}
        self.observation: Any = None
        self._info: Any = {}
        self.terminated = self.truncated = False
        self.dt, self._has_clock = 1.0, False
        self.late: set[str] = set()
        """The signals that only `step` reports, once `signals` has been called."""
        self._observations: list[Any] = []
        self._form: tuple[Any, Any] = None, None
        self._rewards: list[Any] = [None]
        self._infos: list[Any] = []
        self._more: list[Any] = []
        self._physics = Physics.of(env)
        self._bodies: Bodies | None = None

    def reset(self) -> None:
        plan, seed = self._plan, int(self._inputs["seed"])
        if plan.reused is None:  # Nothing samples the actions of one that is reused.
            self.env.action_space.seed(seed)
        self.assign([name for name in plan.attributes if attributes.exists(self.env, name)], 0.0)
        if self._physics and plan.physical:
            self._stack.enter_context(self._physics.scaled(plan.physical, self._inputs))
        self.observation, self._info = self.env.reset(seed=seed, options=self._options)
        before, self._physics = self._physics, Physics.of(self.env)
        if (
            (plan.physical or plan.bodies)
            and before
            and not (self._physics and self._physics.data is before.data)
        ):
            raise InputError(
                "The environment builds a new MuJoCo model in each reset, which falsify cannot disturb or read. "
                "Use system.setup and system.signals."
            )

    def set_up(self) -> bool:
        """Whether it gave a new observation."""
        plan = self._plan
        self.assign(plan.attributes, 0.0)
        observation = self._call(plan.setup, self._proxy, 0.0) if plan.setup else None
        if observation is None and plan.observe:
            observation = plan.observe(self.env)
        if observation is None:
            return False
        if _is_from_reset(observation) and not _is_from_reset(self.observation):
            observation, self._info = observation
        elif not same_signals(dict(flatten("obs", observation)), dict(flatten("obs", self.observation))):
            self._info = {}  # it too describes the state before
        self.observation = observation
        return True

    def steps(self) -> Iterator[int]:
        """Plays it, and yields the count of steps so far whenever it has noted a state.

        A step of CartPole takes five microseconds, so this loop calls nothing that the episode does not need.
        """
        plan, policy = self._plan, self._plan.new_policy()
        self.reset()
        self.set_up()
        self._start_clock()
        sense, actuate = (
            plan.links.open(x, self.env, self.dt, self._inputs) for x in ("observation", "action")
        )
        chores, self._form = self._chores(), packed_form(self.observation)
        observations, rewards, infos = self._observations, self._rewards, self._infos
        act, asks, advance, limit = policy.function, policy.names, self.env.step, None
        if plan.reused is not None:  # Its wrappers only count steps, and check what is known to be right.
            advance, limit = self.env.unwrapped.step, step_limit(self.env)
        last = min(plan.steps, limit or plan.steps)
        observation, info, terminated, truncated = self.observation, self._info, False, False
        array, (dtype, shape) = np.ndarray, self._form
        for step in range(last + 1):
            alike = type(observation) is array and observation.dtype is dtype and observation.shape == shape
            observations.append(observation.tobytes() if alike else copied(observation))
            infos.append(copied(info) if info else None)
            if chores or asks:
                self.observation, self._info = observation, info
                for chore in chores:
                    chore(step * self.dt)
            yield step
            if terminated or truncated or step == last:
                break
            seen = sense(observation) if sense else observation
            action = self._call(policy, seen, step * self.dt) if asks else act(seen)
            if not step:
                _check_action(action)
            observation, reward, terminated, truncated, info = advance(actuate(action) if actuate else action)
            rewards.append(reward if type(reward) in IMMUTABLE else copied(np.asarray(detached(reward))))
        self.terminated, self.truncated = bool(terminated), bool(truncated) or step == limit
        if self._physics and self._physics.diverged:
            raise SimulationError("MuJoCo met a NaN or a huge value in the state or in an action.")

    def signals(self) -> Signals:
        """With a sample after the reset and one after each step. They are true, whatever the policy was shown."""
        steps = np.arange(len(self._observations))
        found: Signals = {}
        late: dict[str, bool] = {}

        def take(name: str, values: Any, all_needed: bool = True) -> None:
            for key, column, is_late in columns(name, values):
                # `info` holds all sorts of things; a NaN there matters only if a requirement reads it.
                if all_needed or key in self._plan.read or (column == column).all():
                    found[key], late[key] = column, is_late

        take("", self._infos, all_needed=False)
        take("obs", unpacked(self._observations, *self._form))
        take("reward", self._rewards)
        found["time"], end = steps * self.dt, steps == steps[-1]
        found["terminated"], found["truncated"] = end & self.terminated, end & self.truncated
        late |= dict.fromkeys(("time", "terminated", "truncated"), False)
        found |= self._bodies.signals() if self._bodies else {}
        take("", self._more or [None])
        self.late = {name for name in late if late[name]}
        return found

    def _start_clock(self) -> None:
        plan = self._plan
        dt = plan.dt or plan.repeats * (step_time(self.env) or 0)
        self.dt, self._has_clock = dt or 1.0, bool(dt)
        if not dt and (plan.timed_inputs or (plan.timed_requirements and not plan.signals)):
            raise NoClock

    def _chores(self) -> list[Callable[[float], Any]]:
        """What else is to be done at the time of each state."""
        plan, physics, chores = self._plan, self._physics, list[Callable[[float], Any]]()
        if varying := [name for name in plan.attributes if name in self._waveforms]:
            chores.append(lambda time: self.assign(varying, time))
        if physics and "push" in map(kind_of, plan.physical):
            pushes = physics.pushes(plan.physical, self._inputs, self.dt)
            chores.append(lambda _: next(pushes))
        if physics and plan.bodies:
            bodies = self._bodies = Bodies(physics, plan.bodies)
            chores.append(lambda _: bodies.note())
        if plan.signals:
            chores.append(self._note_signals)
        return chores

    def _note_signals(self, time: float) -> None:
        assert self._plan.signals
        more = self._call(self._plan.signals, self._proxy, time)
        if not isinstance(more, Mapping):
            raise SimulationError(f"system.signals must return a dict of numbers, not {more!r}.")
        if not self._has_clock and self._plan.timed_requirements and "time" not in more:
            raise NoClock
        self._more.append(copied(more))

    def assign(self, names: Collection[str], time: float) -> None:
        if names:
            attributes.assign(self.env, {name: self._input(name, time) for name in names})

    def _input(self, name: str, time: float) -> Any:
        return self._waveforms[name](time) if name in self._waveforms else self._inputs[name]

    def _call(self, hook: Hook, first: Any, time: float) -> Any:
        state = {"env": self._proxy, "time": time, "observation": self.observation, "info": self._info}
        named = {x: self._input(x, time) if x in self._inputs else state[x] for x in hook.names}
        return hook.function(first, **named)


class NoClock(InputError):
    def __init__(self) -> None:
        super().__init__(
            "A delay, an interval, a signal input or `time` needs a clock, and the environment does not say how "
            "long a step lasts. Give system.dt in seconds, or system.dt=1 to count steps."
        )


def _check_action(action: Any) -> None:
    if isinstance(action, tuple) and len(action) == 2 and action[1] is None:
        raise SimulationError(
            "system.policy returned a pair, as Stable-Baselines3's predict does. Give it the .zip itself, or "
            "return the action alone: model.predict(observation, deterministic=True)[0]."
        )


def _is_from_reset(value: Any) -> bool:
    """Whether it has the form of `(observation, info)`."""
    return isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], Mapping)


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
