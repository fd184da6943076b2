"""Stored scenarios with some inputs changed, and what each does over time."""

import difflib
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from falsify.core.abilities import Obstructed, Recorded, Traced
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations
from falsify.core.scenarios import Scenarios
from falsify.core.space import Space
from falsify.core.system import System
from falsify.ev.composite import each_input, inputs_of, scene_of
from falsify.ev.disturbances import Disturbance
from falsify.ev.inputs import Inputs
from falsify.ev.variable import Variable

Signals = Mapping[str, Array]
MOST_LISTED = 12
"""Names in a refusal."""


class Place(NamedTuple):
    """Where a name's values lie in a flattened EV."""

    columns: Array
    variable: Variable | None = None


def changed(scenarios: Scenarios, space: Space, inputs: Mapping[str, Any], seed: int | None) -> Scenarios:
    """`wind[2]` and `wind.2` both name one point of a signal."""
    named, known = inputs_of(space), places(space)
    ev = named.canonical(scenarios.ev) if named else scenarios.ev
    flat = ev.reshape(len(ev), -1).copy()
    for name, value in inputs.items():
        if place := known.get(name) or known.get(re.sub(r"\[(\d+)\]", r".\1", name)):
            flat[:, place.columns] = _stored(name, value, place)
        elif name == "noise_seed":
            if type(seed := value) is not int or not 0 <= value < 2**32:
                raise InputError(f"input.noise_seed={value!r} must be a whole number from 0 to 2^32 - 1.")
        else:
            whole = [key for key in known if key.rpartition(".")[0] not in known]
            close = "".join(f" Did you mean '{key}'?" for key in difflib.get_close_matches(name, known, n=1))
            listed = ", ".join(whole[:MOST_LISTED]) + ", ..." * (len(whole) > MOST_LISTED)
            raise InputError(f"input.{name} is no input of these scenarios.{close} They have: {listed}.")
    seeds = scenarios.noise_seed if seed is None else np.full_like(scenarios.noise_seed, seed)
    return Scenarios(flat.reshape(ev.shape), seeds)


def places(space: Space) -> dict[str, Place]:
    """All that can be changed, by name."""
    columns, scene = np.arange(space.low.size), scene_of(space)
    found = {} if isinstance(scene, Inputs) else _scene_places(scene)
    for item, where in each_input(space):
        found[item.name] = Place(columns[where], item.variable)
        if item.interpolation or item.times_of:  # The first point's time is 0, and is not stored.
            points = enumerate(columns[where, None], 1 if item.times_of else 0)
            found |= {f"{item.name}.{k}": Place(column, item.variable) for k, column in points}
    return found


def _scene_places(space: Space) -> dict[str, Place]:
    columns, found = np.arange(space.low.size).reshape(space.low.shape), dict[str, Place]()
    # Of a space's named columns, those that are stored as they are, and not derived.
    probe = np.random.default_rng(0).uniform(space.low, space.high, (2, *space.low.shape))
    for name, values in space.table(probe).items():
        if len(same := np.flatnonzero((values == probe.reshape(2, -1).T).all(axis=1))) == 1:
            found[name] = Place(same)
    stem = "obstacle" if isinstance(space, Obstructed) else "ev"
    found[stem] = Place(columns.ravel())
    for k, row in enumerate(columns):
        found[f"{stem}.{k}"] = Place(row.ravel())
        if row.shape == (2,):
            found |= {f"{stem}.{k}.{axis}": Place(row[[i]]) for i, axis in enumerate("xy")}
    return found


def named_inputs(space: Space, ev: Array) -> dict[str, Array]:
    """The space's own columns, and the places of obstacles as `changed` names them."""
    flat, scene = ev.reshape(len(ev), -1), scene_of(space)
    known = _scene_places(scene) if isinstance(scene, Obstructed) else {}
    single = {name: flat[:, place.columns[0]] for name, place in known.items() if len(place.columns) == 1}
    return single | dict(space.table(ev))


def _stored(name: str, value: Any, place: Place) -> list[float]:
    """One value stands for all the points of a signal."""
    values = np.array(value, dtype=object).ravel().tolist()
    if len(values) != len(place.columns) and (isinstance(value, list) or not place.variable):
        raise InputError(f"input.{name} takes {len(place.columns)} values, but got {len(values)}.")
    section = "disturbances" if isinstance(place.variable, Disturbance) else "system.inputs"
    if place.variable and (choices := place.variable.choices) is not None:
        return [_choice(name, each, choices, section) for each in values]
    if not all(type(each) in (int, float) and abs(each) < math.inf for each in values):
        raise InputError(f"input.{name}={value!r} must be a finite number.")
    if place.variable and place.variable.whole and any(each % 1 for each in values):
        raise InputError(f"input.{name}={value!r} must be a whole number.")
    low, high = (
        place.variable.reach(name) if isinstance(place.variable, Disturbance) else (-math.inf, math.inf)
    )
    if min(values) < low or max(values) > high:
        raise InputError(
            f"input.{name}={value!r} must lie from {low:g} to {high:g}. "
            "A delay can be no longer than its range under `disturbances`, which you may widen here."
        )
    return values


def _choice(name: str, value: Any, choices: list[Any], section: str) -> int:
    for same in ([each == value for each in choices], [str(each) == str(value) for each in choices]):
        if any(same):
            return same.index(True)
    if len(choices) == 1:
        raise InputError(f"input.{name} is fixed by the settings. Write {section}.{name}={value} instead.")
    raise InputError(f"input.{name}={value!r} is none of its choices: {', '.join(map(str, choices))}.")


class Observed(NamedTuple):
    evaluations: Evaluations
    signals: list[Signals]
    """Of each scenario, with `time`. Empty where there are none."""
    traces: Mapping[str, Array]
    """As a `Traced` system gives them."""


def observe(system: System, scenarios: Scenarios) -> Observed:
    """Where the system can record, a verdict and its signals come from one simulation, so they agree."""
    parts, signals = [], []
    for one in (scenarios[row : row + 1] for row in range(len(scenarios))):
        if not isinstance(system, Recorded) or not (results := system.record(one.ev, one.noise_seed)):
            break
        parts.append(one.with_results(results, system.threshold))
        signals.append(results.details["signals"][0] or {})
    if parts:
        evaluations = Evaluations.concatenate(parts)
    else:
        results = system.simulate(scenarios.ev, scenarios.noise_seed)
        evaluations = scenarios.with_results(results, system.threshold)
    traces = system.trace(scenarios.ev, scenarios.noise_seed) if isinstance(system, Traced) else {}
    each = ({name: rows[row] for name, rows in traces.items()} for row in range(len(scenarios)))
    return Observed(evaluations, signals or [_over_time(trace, system.space) for trace in each], traces)


def _over_time(trace: Mapping[str, Array], space: Space) -> Signals:
    """A built-in system's trace as signals of one length."""
    if "signal.time" in trace:
        kept = np.isfinite(trace["signal.time"])
        names = ["signal.time", *(name for name in trace if name.startswith("signal."))]
        return {name.removeprefix("signal."): trace[name][kept] for name in names} if kept.any() else {}
    signals = {name: x for name, x in trace.items() if x.ndim == 1 and not name.startswith("witness")}
    if "opponent" in trace:
        signals |= dict(
            zip(("opponent.x", "opponent.y", "opponent.heading"), trace["opponent"].T, strict=True)
        )
    if "position" in trace:
        signals = dict(zip("xy", trace["position"].T, strict=True)) | signals
    recorded = any(np.any(x == x) for x in signals.values())  # Not all is NaN.
    if not recorded or not (dt := float(trace.get("dt", getattr(space, "dt", 0)))):
        return {}
    steps = np.arange(max(map(len, signals.values())))
    # A control has one sample fewer than a state, and holds to the end.
    return {"time": dt * steps} | {name: x.take(steps, mode="clip") for name, x in signals.items()}
