"""From a composed config to checked settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from falsify.core.environment import escaped
from falsify.core.errors import InputError
from falsify.core.nested import mapped
from falsify.core.options import GROUPS, option, require_fit
from falsify.core.section import check
from falsify.core.settings import ORDERED, FromEnvironment, Settings
from falsify.ev.disturbances import Disturbance
from falsify.priors.settings import NpoConfig
from falsify.simulators.settings import BlackBoxConfig


def read_settings(config: Mapping[str, Any], objects: Mapping[str, Any] | None = None) -> Settings:
    names = {group: config[group].get("name") for group in GROUPS if isinstance(config.get(group), dict)}
    require_fit(names)
    sections = {
        group: check(option(group, name), config[group], group, objects) for group, name in names.items()
    }
    if isinstance(given := config.get("disturbances"), dict):
        # One that a file gives is taken out again by null.
        forms = {name: form for name, form in given.items() if form is not None}
        checked = {name: check(Disturbance, form, f"disturbances.{name}") for name, form in forms.items()}
        sections["disturbances"] = checked or None
    settings = check(Settings, {**config, **sections, "references": ()})
    if written := config.get("references"):
        references = tuple(_references(written, config, settings.model_dump(mode="json"), ()))
        settings = settings.model_copy(update={"references": references})
    if settings.dask.scheduler and not isinstance(settings.system, BlackBoxConfig):
        raise InputError(
            f"dask.scheduler is for your own simulators, and system={names['system']} is compiled for this "
            "machine. Drop it, and spread a sweep over machines with a Hydra launcher."
        )
    if settings.disturbances and not settings.system.disturbable:
        raise InputError(
            f"system={names['system']} takes no disturbances. They are for system=mppi, system=lqr and "
            "system=gymnasium. In a simulator of your own, make each an input."
        )
    if settings.start_from and not isinstance(settings.prior, NpoConfig):
        raise InputError("start_from adds obstacles to earlier failures, which needs prior=npo.")
    return settings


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
