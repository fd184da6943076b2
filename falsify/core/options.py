"""The options of each group, by name: those that are built in, and those that installed packages offer."""

import importlib
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from falsify.core.errors import InputError
from falsify.core.section import Choice, SystemChoice

GROUPS = ("system", "controller", "ev", "prior", "sampler")
_MODULES = (
    *("cases.racing", "cases.tracking", "cases.avoidance", "cases.following", "cases.arch"),
    *("cases.racing.controllers", "simulators", "simulators.gymnasium", "simulators.fmu"),
    *("closed_loop", "game", "ev", "priors", "search"),
)
"""Each has a module `settings`, whose `OPTIONS` lists classes by group."""


@cache
def built_in(group: str) -> dict[str, type[Choice]]:
    modules = (importlib.import_module(f"falsify.{package}.settings") for package in _MODULES)
    options = (option for module in modules for option in module.OPTIONS.get(group, ()))
    return {option.model_fields["name"].default: option for option in options}


def installed(group: str) -> dict[str, str]:
    """References to classes, from the entry points `falsify.GROUPs`. Nothing is imported."""
    return {point.name: f"{point.module}:{point.attr}" for point in entry_points(group=f"falsify.{group}s")}


def option(group: str, name: Any) -> Any:
    """The class of its settings."""
    if not isinstance(name, str) or name not in built_in(group):
        raise InputError(f"{group}.name={name!r} names no {group}. Choose one with {group}=NAME.")
    return built_in(group)[name]


def option_name(section: Any) -> Any:
    """A file chooses an option by `system: NAME` or by `system: {name: NAME}`."""
    return section.get("name") if isinstance(section, dict) else section


def completed(names: Mapping[str, Any]) -> dict[str, Any]:
    """These options, and for the other groups the defaults, which depend on the system and its kind of EV."""
    chosen = {"system": next(iter(built_in("system"))), "sampler": next(iter(built_in("sampler"))), **names}
    system: type[SystemChoice] = option("system", chosen["system"])
    usual_ev = next(iter(system.priors))
    chosen.setdefault("ev", usual_ev)
    chosen.setdefault("prior", system.priors.get(chosen["ev"], system.priors[usual_ev])[0])
    if system.controllers:
        chosen.setdefault("controller", system.controllers[0])
    return chosen


def require_fit(names: Mapping[str, Any]) -> None:
    system, chosen = option("system", names["system"]), f"system={names['system']}"
    _require_among(system.controllers, "controller", names, chosen)
    _require_among(system.priors, "ev", names, chosen)
    if names["prior"] != "custom":
        _require_among(system.priors[names["ev"]], "prior", names, f"{chosen} ev={names['ev']}")


def _require_among(fitting: Any, group: str, names: Mapping[str, Any], chosen: str) -> None:
    if names.get(group) not in (fitting or [None]):
        advice = " or ".join(f"{group}={name}" for name in fitting) or f"no {group}"
        raise InputError(f"{group}={names.get(group)} does not fit {chosen}. Use {advice}.")
