"""From a composed config to checked settings, and from those to a problem and a sampler."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from pydantic import ValidationError

from falsify.core.environment import escaped, mapped
from falsify.core.errors import InputError
from falsify.core.problem import Problem, Sampler, System
from falsify.core.section import Section
from falsify.core.settings import GROUPS, ORDERED, RECORDED, FromEnvironment, Settings
from falsify.store.run_folder import RunFolder

Checked = TypeVar("Checked", bound=Section)
MOST_BYTES = 8e9
"""The size of the table of evaluations, which is held in memory."""


def check(model: type[Checked], values: Mapping[str, Any], prefix: str = "") -> Checked:
    try:
        return model(**values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in (prefix, *first["loc"]) if part != "")
        reason = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if first["type"] == "extra_forbidden":
            option = f" These are for {prefix}={values['name']}." if prefix in GROUPS else ""
            known = [name for name in model.model_fields if name not in RECORDED]
            raise InputError(f"Unknown key '{key}'. Known: {', '.join(known)}.{option}") from error
        value = "" if isinstance(first["input"], dict) else f"={first['input']!r}"
        raise InputError(f"{key}{value}: {reason.rstrip('.')}.".removeprefix(": ")) from error


def read_settings(
    config: Mapping[str, Any], load: Callable[[str], ModuleType] = importlib.import_module
) -> Settings:
    names = {group: config[group].get("name") for group in GROUPS if isinstance(config.get(group), dict)}
    _check_combination(names, load)
    sections = {
        group: check(load(_module(group, names[group])).Config, config[group], group) for group in names
    }
    settings = check(Settings, {**config, **sections, "references": ()})
    if written := config.get("references"):
        references = tuple(_references(written, config, settings.model_dump(mode="json"), ()))
        settings = settings.model_copy(update={"references": references})
    if settings.dask.scheduler and not hasattr(settings.system, "isolate"):
        raise InputError(
            f"dask.scheduler is for your own simulators, and system={names['system']} is compiled for this "
            "machine. Drop it, and spread a sweep over machines with a Hydra launcher."
        )
    if settings.start_from and names["prior"] != "npo":
        raise InputError("start_from adds obstacles to earlier failures, which needs prior=npo.")
    return settings


def build_problem(settings: Settings, system: System) -> Problem:
    """Trains the prior, if it is a learned one that the cache does not hold."""
    size = 16 * settings.budget * (system.space.low.size + 4)
    if size > MOST_BYTES:
        most = int(settings.budget * MOST_BYTES / size)
        raise InputError(
            f"budget={settings.budget} needs {size / 1e9:.0f} GB; this system's limit is {most}."
        )
    if settings.prior.name == "svdd" and settings.prior.data:
        from falsify.readers.driving import read_driving

        logs = read_driving(settings.prior.data, settings.prior.units, dict(settings.prior.columns))
        return Problem(system, settings.prior.build(system.space, logs))
    if data := getattr(settings.prior, "data", None):
        from falsify.readers.paths import read_paths

        return Problem(system, settings.prior.build(system.space, read_paths(data)))
    prior = settings.prior.build(system.space)
    if settings.start_from:
        earlier = RunFolder(settings.start_from).read_evaluations()
        prior.start_from(earlier.ev[earlier.failed])
    return Problem(system, prior)


def build_sampler(settings: Settings, problem: Problem) -> Sampler:
    sampler = settings.sampler.build(problem, np.random.default_rng(settings.seed))
    if sampler.uses_gradient and not problem.system.differentiable:
        raise InputError(
            f"sampler={settings.sampler.name} needs gradients, which only JAX code gives. "
            "Use sampler=auto or sampler=random."
        )
    return sampler


def _references(written: Any, given: Any, checked: Any, path: tuple[Any, ...]) -> Iterator[FromEnvironment]:
    """Where the settings as `written` read the environment. Checking may have changed their form."""
    if written == mapped(given, escaped):
        return
    if path[:-1] in ORDERED and isinstance(checked, dict):  # Stored scenarios are matched to the long form.
        if isinstance(given, list) and isinstance(written, list):
            written, given = ({"low": low, "high": high} for low, high in (written, given))
        elif not isinstance(given, dict | list):
            written, given = {"choices": [written]}, {"choices": [given]}
    keys: Any = None
    if isinstance(written, dict) and isinstance(checked, dict):
        keys = [key for key in written if key in checked and key in given]
    elif isinstance(written, list) and isinstance(checked, list) and len(written) == len(checked):
        keys = range(len(written))
    if keys is None:
        yield FromEnvironment(path, written, checked)
    for key in keys or ():
        yield from _references(written[key], given[key], checked[key], (*path, key))


def _module(group: str, name: Any) -> str:
    path = f"{GROUPS[group]}.{name}"
    if not str(name).isidentifier() or importlib.util.find_spec(path) is None:
        raise InputError(f"{group}.name={name!r} names no {group}. Choose one with {group}=NAME.")
    return path


def _check_combination(names: Mapping[str, Any], load: Callable[[str], ModuleType]) -> None:
    """A system's module lists its `CONTROLLERS`, and in `PRIORS` the priors for each of its EVs."""
    for group in GROUPS.keys() - names.keys() - {"controller"}:
        raise InputError(f"No {group} is chosen. Choose one with {group}=NAME.")
    module, system = load(_module("system", names["system"])), f"system={names['system']}"
    if names.get("controller") not in (module.CONTROLLERS or [None]):
        raise InputError(_mismatch(system, "controller", names.get("controller"), module.CONTROLLERS))
    if names["ev"] not in module.PRIORS:
        raise InputError(_mismatch(system, "ev", names["ev"], module.PRIORS))
    if names["prior"] not in module.PRIORS[names["ev"]]:
        raise InputError(
            _mismatch(f"{system} ev={names['ev']}", "prior", names["prior"], module.PRIORS[names["ev"]])
        )


def _mismatch(chosen: str, group: str, name: Any, fitting: Any) -> str:
    advice = " or ".join(f"{group}={option}" for option in fitting) or f"no {group}"
    return f"{group}={name} does not fit {chosen}. Use {advice}."
