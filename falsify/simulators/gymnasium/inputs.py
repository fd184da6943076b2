"""Finding the way by which each input reaches a Gymnasium environment, in a few trial episodes.

Environments ignore options that they do not know, so a misspelt input would be searched to no effect.
"""

import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np

from falsify.core.errors import InputError
from falsify.core.nested import KeyPath
from falsify.ev.inputs import Inputs
from falsify.execution.randomness import seed_generators
from falsify.requirements.traces import INPUT
from falsify.simulators.gymnasium import attributes
from falsify.simulators.gymnasium.env import attributes_read, layers
from falsify.simulators.gymnasium.episode import Plan
from falsify.simulators.gymnasium.recording import Signals, same_signals

Scenario = Mapping[str, Any]
TRIALS = 3
"""How many episodes, or steps, a check tries."""
MAX_TRIALS = 8
"""An option may be read for only one choice of another input, so each choice is tried, up to so many."""
_HYPERCUBES = 100


def trial_scenarios(space: Inputs) -> list[Scenario]:
    """A Latin hypercube, or points from several where the constraints rule some out."""
    count = min(max(TRIALS, *(len(item.variable.choices or ()) for item in space.inputs)), MAX_TRIALS)
    rng = np.random.default_rng(0)
    size = len(space.low)
    levels = np.tile(
        (np.arange(count)[:, None] + 0.5) / count, (_HYPERCUBES if space.constraints else 1, 1, size)
    )
    shares = rng.permuted(levels, axis=1).reshape(-1, size)
    whole = np.repeat([x.variable.discrete for x in space.inputs], [x.points for x in space.inputs])
    ev = space.low + shares * (space.high - space.low + whole)
    ev = np.where(whole, np.floor(ev), ev)
    if (allowed := space.allows(ev)).any():
        ev = ev[allowed]
    return [{"seed": i} | space.scenario(row) for i, row in enumerate(ev[:count])]


class _Key(str):
    """A dict's key that notes when it is found equal to a name in the environment's code.

    Every use by name does that: `options.get("wind")`, `key == "wind"`, a keyword argument, or the update of a
    default. Unlike a watching dict, the key goes along when the options are copied or merged.
    """

    found = False
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        equal = str.__eq__(self, other) is True
        self.found |= equal and not isinstance(other, _Key)
        return equal

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


class _Watch:
    """A `Naming` that remembers which of its keys the environment has looked up."""

    def __init__(self) -> None:
        self._keys: dict[tuple[str, KeyPath], _Key] = {}

    def __call__(self, way: str, path: KeyPath) -> _Key:
        return self._keys.setdefault((way, path), _Key(path[-1]))

    def found(self, name: str, ways: Sequence[str] = ("arguments", "options")) -> bool:
        path = tuple(name.split("."))
        return any(self(way, path).found for way in ways)


def route(plan: Plan, names: Sequence[str], trials: Sequence[Scenario], known: Collection[str]) -> Plan:
    """The plan that gives these inputs to `reset`, the constructor or attributes. Refuses one that none takes.

    `plan.arguments` are those without which there is no environment. `known` are names to suggest.
    """
    watch = _Watch()
    plan = replace(plan, options=tuple(names))
    with suppress(Exception), plan.open(trials[0], watch) as episode:
        episode.reset()
    for root in dict.fromkeys(_root(name) for name in names if name not in plan.arguments):
        if not watch.found(root):
            offer = replace(plan, arguments=(*plan.arguments, *(n for n in names if _root(n) == root)))
            if _makes(offer, trials[0], watch) or watch.found(root):
                plan = offer
    to_reset = (n for n in names if watch.found(_root(n), ["options"]) or not watch.found(_root(n)))
    plan = replace(plan, options=tuple(to_reset))

    def missing() -> list[str]:
        return [name for name in names if not watch.found(name)]

    traces: list[Signals | Exception] = []
    for trial in trials:
        if missing():
            traces.append(play(plan, trial, watch, until=lambda: not missing()))
    played = [trace for trace in traces if isinstance(trace, dict)]
    unknown = [name for name in missing() if not any(_matters(plan, name, x) for x in trials[:TRIALS])]
    plan = as_attributes(plan, unknown, trials)
    for name in (name for name in unknown if name not in plan.attributes):
        if INPUT + name in plan.read or (played and name in plan.read and name not in played[0]):
            continue  # a requirement receives it
        error = None if played or plan.attributes else traces[0]
        raise InputError(_refusal(name, [*known, *attribute_names(plan, trials[0])], error))
    return plan


def as_attributes(plan: Plan, names: Sequence[str], trials: Sequence[Scenario]) -> Plan:
    """The plan that sets those of these inputs that name an attribute. Refuses one that nothing reads again."""
    if not names:
        return plan
    bare, read, found = _without(plan, names), set[str](), []
    with suppress(Exception), bare.open(trials[0]) as episode:
        episode.reset()
        read.update(*(attributes_read(x, ignored=("__init__", "render")) for x in layers(episode.env)))
        found = [name for name in names if attributes.exists(episode.env, name)]
    with suppress(Exception), replace(bare, attributes=tuple(found)).open(trials[0]) as episode:
        episode.reset()
        episode.assign(found, 0.0)
        given = {name: attributes.read(episode.env, name) for name in found}
        episode.set_up()
        found = [
            name for name in found if attributes.read(episode.env, name) == given[name]
        ]  # or setup overwrote it
    plan = replace(_without(plan, found), attributes=(*plan.attributes, *found))
    for name in found:
        if attributes.path(name)[0] not in read and not any(_matters(plan, name, x) for x in trials[:TRIALS]):
            raise InputError(
                f"The environment has an attribute '{name}', but does not read it once it is made. In "
                "system.setup, set what it computed from that."
            )
    return plan


def attribute_names(plan: Plan, trial: Scenario) -> list[str]:
    with suppress(Exception), plan.open(trial) as episode:
        return [x for layer in layers(episode.env) for x in vars(layer) if attributes.exists(episode.env, x)]
    return []


def _without(plan: Plan, names: Collection[str]) -> Plan:
    ways: dict[str, Any] = {
        way: tuple(name for name in getattr(plan, way) if name not in names)
        for way in ("arguments", "options", "attributes")
    }
    return replace(plan, **ways)


def _root(name: str) -> str:
    return name.partition(".")[0]


def _makes(plan: Plan, trial: Scenario, watch: _Watch) -> bool:
    with suppress(Exception), plan.open(trial, watch):
        return True
    return False


def play(
    plan: Plan, trial: Scenario, watch: _Watch | None = None, until: Callable[[], bool] = lambda: False
) -> Signals | Exception:
    """The signals of a trial episode, or what it raised."""
    seed_generators(0)
    try:
        with plan.open(trial, watch) as episode:
            for _ in episode.steps():
                if until():
                    break
            return episode.signals()
    except Exception as error:
        return error


def _course(plan: Plan, trial: Scenario) -> Signals:
    """Without the rest of `info`, which may hold timings or unseeded draws. Empty after a fault."""
    signals, kept = play(plan, trial), ("obs", "reward", *plan.read)
    return {} if isinstance(signals, Exception) else {n: x for n, x in signals.items() if n.startswith(kept)}


def _matters(plan: Plan, name: str, trial: Scenario) -> bool:
    """For options that leave Python, as JSON for instance: whether the episode changes without this one."""
    without = _without(plan, [name])
    given, withheld = _course(plan, trial), _course(without, trial)
    if not given or same_signals(given, withheld):
        return False
    # Or it was only noise.
    return same_signals(given, _course(plan, trial)) and same_signals(withheld, _course(without, trial))


def _refusal(name: str, known: Collection[str], error: Any) -> str:
    if error:
        return f"The environment had not looked up the input '{name}' when each trial episode ended with {error!r}."
    close = difflib.get_close_matches(name, set(known) - {name})
    advice = f"Did you mean '{close[0]}'?" if close else "Check its spelling, or apply it in system.setup."
    return (
        f"Nothing receives the input '{name}'. No function of yours has a parameter of that name, and the "
        "environment has no option of reset, argument of its constructor or attribute of that name that holds "
        f"one value. {advice}"
    )
