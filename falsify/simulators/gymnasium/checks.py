"""Trial steps that show what the user's functions and wrappers do to a Gymnasium environment."""

import copy
import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count, zip_longest
from typing import Any, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.ev.disturbances import Disturbance, kind_of
from falsify.simulators.gymnasium.bodies import PREFIX
from falsify.simulators.gymnasium.disturbances import PHYSICAL
from falsify.simulators.gymnasium.env import attributes_read, layers, names_used
from falsify.simulators.gymnasium.episode import Hook, Plan
from falsify.simulators.gymnasium.inputs import TRIALS, Scenario, play
from falsify.simulators.gymnasium.physics import AXES, Physics
from falsify.simulators.gymnasium.recording import flatten

_OBSERVERS = (
    "_get_obs",
    "_get_ob",
    "_get_observation",
    "get_obs",
    "_observe",
    "_obs",
    "observation_type.observe",
)
"""By custom, the methods that give the observation of the present state."""


def count_repeats(plan: Plan, trials: Sequence[Scenario]) -> int:
    """How often the wrappers repeat an action, or 0 if that varies."""
    counts: list[int] = []

    def counted(step: Callable[[Any], Any], action: Any) -> Any:
        counts[-1] += 1
        return step(action)

    for trial in trials:
        counts.clear()
        with suppress(Exception), plan.open(trial) as episode:  # the scenarios will report a fault
            *wrappers, base = layers(episode.env)
            if all(type(wrapper).__module__ == "gymnasium.wrappers.common" for wrapper in wrappers):
                return 1
            ended = False
            episode.reset()
            episode.set_up()
            base.step = partial(counted, base.step)
            while len(counts) < TRIALS and not ended:
                counts.append(0)
                ended = any(episode.env.step(episode.env.action_space.sample())[2:4])
            whole = counts[:-1] if ended and len(counts) > 1 else counts  # the end cuts repeats short
            return whole[0] if len(set(whole)) == 1 else 0
    return 0


def check_new_attributes(plan: Plan, trials: Sequence[Scenario], hooks: Sequence[Hook]) -> None:
    """Refuses an attribute that the user's functions add to the environment and nothing reads: it is a typo.

    The first of the hooks is the policy.
    """
    policy_gets_env = "env" in hooks[0].names
    if not (plan.setup or plan.signals or policy_gets_env):
        return
    added: set[str] = set()
    # The trials may never come to the state in which one is read.
    read = {name for hook in hooks for name in attributes_read(hook.function)}
    base: Any = None

    def watched(hook: Hook) -> Hook:
        def call(first: Any, /, **named: Any) -> Any:
            before = set(vars(base))
            result = hook.function(first, **named)
            added.update(vars(base).keys() - before)
            return result

        return replace(hook, function=call)

    watching = replace(
        plan,
        new_policy=lambda: watched(plan.new_policy()),
        setup=plan.setup and watched(plan.setup),
        signals=plan.signals and watched(plan.signals),
    )
    finished = False
    for trial in trials:
        with suppress(Exception), watching.open(trial) as episode:
            base = layers(episode.env)[-1]
            read.update(*(names_used(layer) for layer in layers(episode.env)))
            _note_reads(base, read)
            for step in episode.steps():
                if (step or not policy_gets_env) and added <= read:
                    return
            finished = True
    if finished and (unread := added - read):
        name = min(unread)
        close = difflib.get_close_matches(name, vars(base).keys() - added)
        advice = f"Did you mean env.{close[0]}?" if close else "Check its spelling, or remove it."
        raise InputError(
            f"Your code sets env.{name}, which the environment does not have and nothing reads. {advice}"
        )


def with_physics(plan: Plan, given: Mapping[str, Disturbance], trials: Sequence[Scenario]) -> Plan:
    """The plan with these disturbances of MuJoCo and its bodies' signals. Refuses one that could do nothing."""
    bodies = sorted(name for name in plan.read if name.startswith(PREFIX))
    if not (given or bodies):
        return plan
    with plan.open(trials[0]) as episode:
        physics = Physics.of(episode.env)
    if not physics:
        if given:
            raise InputError(
                f"disturbances.{next(iter(given))} is for environments that run on MuJoCo. In another, name the "
                "argument or attribute that you mean under system.inputs."
            )
        return plan
    for name, form in given.items():
        for body, axis in physics.pushed(name, form):
            if not physics.can_move(body, axis):
                raise InputError(
                    f"disturbances.{name}: '{physics.names('body')[body]}' cannot move along {AXES[axis]}. "
                    "Name another body or axis, as in push.BODY.z."
                )
    plan = replace(plan, physical=given)
    for name, form in given.items():
        _check_effect(plan, name, form, trials)
    # The user's own signals come first.
    own = play(plan, trials[0], until=_after(1)) if bodies else {}
    return replace(plan, bodies=[name for name in bodies if not (isinstance(own, dict) and name in own)])


def _after(steps: int) -> Callable[[], bool]:
    states = count()
    return lambda: next(states) >= steps


def _check_effect(plan: Plan, name: str, form: Disturbance, trials: Sequence[Scenario]) -> None:
    """The environment may overwrite what a disturbance sets, or never use it."""

    def states(trial: Scenario, value: float) -> Iterator[bytes]:
        with plan.open({**trial, name: value}) as episode:
            physics = Physics.of(episode.env)
            assert physics
            for _ in episode.steps():
                yield physics.data.qpos.tobytes() + physics.data.contact.friction.tobytes()

    def differs(trial: Scenario) -> bool:
        try:
            return any(one != other for one, other in zip_longest(states(trial, low), states(trial, high)))
        except InputError:
            raise
        except Exception:  # The scenarios will report it.
            return True

    ends = [*map(float, form.choices or form.box()), PHYSICAL[kind_of(name)].neutral]
    low, high = min(ends), max(ends)
    if low < high and not any(map(differs, trials[:TRIALS])):
        hint = " Of two geoms in contact MuJoCo takes the higher friction, so name both, or neither."
        raise InputError(
            f"disturbances.{name} changes nothing in {TRIALS} trial episodes.{hint * (kind_of(name) == 'friction')}"
        )


def _note_reads(env: Any, read: set[str]) -> None:
    """For a trial environment only. Python shows the reading of an attribute to nothing but its object's class."""
    kind: Any = type(env)

    def get(self: Any, name: str) -> Any:
        read.add(name)
        return kind.__getattribute__(self, name)

    env.__class__ = type(kind.__name__, (kind,), {"__getattribute__": get})


class _Course(NamedTuple):
    """The numbers in the observation, or in something that it may come from, at three moments of a trial."""

    reset: Array
    set_up: Array
    stepped: Array


def find_observer(plan: Plan, trials: Sequence[Scenario]) -> Callable[[Any], Any] | None:
    """What gives the first observation, if an attribute or `setup` outdates that of `reset`."""
    for trial in trials[:TRIALS]:
        stale = False
        with suppress(Exception), plan.open(trial) as episode:
            episode.reset()
            first, before = _numbers(episode.observation), _views(episode.env)
            if episode.set_up():
                continue
            like, after = copy.deepcopy(episode.observation), _views(episode.env)
            stepped = episode.env.step(episode.env.action_space.sample())[0]
            seen, later = _Course(first, _numbers(like), _numbers(stepped)), _views(episode.env)
            # Without a method to ask, `state` is taken to be what the policy observes.
            methods = {name for name in _OBSERVERS if name in before} - vars(layers(episode.env)[-1]).keys()
            sources = methods or {*_OBSERVERS, "state"}
            for name in (n for n in before if n in after and n in later):
                view = _Course(before[name], after[name], later[name])
                if _equal(view.reset, view.set_up) or _equal(view.set_up, seen.set_up):
                    continue
                if _equal(view.reset, seen.reset) and _equal(view.stepped, seen.stepped):
                    return partial(_observe, name, like)
                stale |= _outdates(view, seen, name in sources)
        if stale:
            raise InputError(
                f"{'system.setup' if plan.setup else 'An input'} changes the state that the policy observes, so "
                "the observation from reset is out of date, and the environment offers no way to renew it. "
                "Return the new one from system.setup."
            )
    return None


def _outdates(view: _Course, seen: _Course, is_source: bool) -> bool:
    """Whether what `setup` changed in the view shows in the observation, or may do so in another form."""
    if not 0 < len(seen.reset) == len(seen.stepped) or len(set(map(len, view))) > 1:
        return is_source
    # Each number is known by its pair of values, after the reset and after the step.
    held, shown = ((x.reset + 1j * x.stepped).astype(np.complex64) for x in (view, seen))
    if np.isin(held[view.reset != view.set_up], shown).any():
        return True
    return is_source and not np.isin(shown, held).all()


def _look(env: Any, name: str) -> Any:
    value = layers(env)[-1]
    for part in name.split("."):
        value = getattr(value, part)
    return value() if callable(value) else value


def _observe(name: str, like: Any, env: Any) -> Any:
    value = _look(env, name)
    if name in _OBSERVERS:
        return value
    if isinstance(like, np.ndarray):
        return np.array(value, like.dtype).reshape(like.shape)
    return copy.copy(value)


def _views(env: Any) -> dict[str, Any]:
    """The numbers that each observer gives, unless it draws noise, and those in each attribute."""
    views = {}
    for name in _OBSERVERS:
        with suppress(Exception):  # it is not there, or takes arguments
            if _equal(numbers := _numbers(_look(env, name)), _numbers(_look(env, name))):
                views[name] = numbers
    attributes = vars(layers(env)[-1]).items()
    return views | {name: x for name, value in attributes if len(x := _numbers(value))}


def _numbers(value: Any) -> Any:
    """Flags are left out: they are too often equal by chance."""
    return np.concatenate([[], *(x.ravel() for _, x in flatten("", value) if x.dtype.kind in "iuf")])


def _equal(one: Any, other: Any) -> bool:
    """Up to the rounding of an observation to float32."""
    return one.shape == other.shape and np.allclose(one, other, rtol=1e-6, atol=0, equal_nan=True)
