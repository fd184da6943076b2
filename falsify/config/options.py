"""The options that overrides such as `system=lqr` choose, composed by Hydra from ours and the user's `conf/`."""

import json
import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from glob import glob
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from falsify.config.hydra_source import ProjectSource, unpacked
from falsify.config.overrides import PATHS, Override, given
from falsify.config.settings_file import OPTIONS, own_option
from falsify.core.errors import InputError
from falsify.core.nested import Tree, leaves, replaced
from falsify.core.options import GROUPS, built_in, installed, option_name
from falsify.core.settings import Settings

_SEARCH_PATH = "hydra.searchpath"
_COMPUTED = ("runtime", "overrides", "searchpath")
"""What Hydra notes in its own settings about a composition."""


class Composed(NamedTuple):
    """It is shared between jobs, so copy its tree before you change it."""

    tree: Tree
    """What the files say, with interpolations as they are written. Of `hydra`, only what they changed."""
    choices: dict[str, str]
    """By group, the file that was chosen. Hydra's own groups are among them."""

    def names(self) -> dict[str, Any]:
        """By group, the built-in option that these files choose or build on."""
        names = {group: option_name(self.tree.get(group)) for group in GROUPS}
        return {group: name for group, name in names.items() if name or group in self.choices}


def chooses(override: Override) -> bool:
    """Whether it chooses an option, rather than sets a value."""
    key = override.key
    if isinstance(override.value, dict):
        return False
    if key in GROUPS or key == _SEARCH_PATH or "/" in key:
        return True
    if not key.isidentifier() or key in Settings.model_fields or key in PATHS:
        return False
    return override.prefix.startswith("+") or any(
        (folder / key).is_dir() for folder in (OPTIONS, files("falsify.conf"))
    )


def is_experiment(override: Override) -> bool:
    """Whether it adds a group of the user's own, as `+experiment=wet` does."""
    return chooses(override) and override.key not in GROUPS and not override.key.startswith("hydra")


def compose_options(overrides: Sequence[Override]) -> Composed:
    """Hydra takes as long as a short search, so the result is remembered for as long as the files are the same."""
    for override in overrides:
        _refuse_shadowed(override)
    if any(isinstance(item.value, list) for item in overrides):  # A search path names files elsewhere.
        return _composed(overrides)
    return _remembered(tuple(overrides), _users_options())


@contextmanager
def hydra_config(overrides: Sequence[Override]) -> Iterator[DictConfig]:
    """Hydra is set up meanwhile. The caller may have a Hydra of their own, which is put back."""
    if not isinstance(more := given(overrides).get(_SEARCH_PATH, []), list):
        raise InputError(f"{_SEARCH_PATH} must be a list, such as [file://DIR].")
    folders = [f"file://{OPTIONS.absolute()}", *more] if OPTIONS.is_dir() else more
    folders = [str(folder).replace("file://", f"{ProjectSource.scheme()}://", 1) for folder in folders]
    search_path = json.dumps(folders, ensure_ascii=False)
    # Every group is in the defaults list already, so `+` would be refused.
    texts = [
        str(item).lstrip("+") if item.key in GROUPS else str(item)
        for item in overrides
        if item.key != _SEARCH_PATH
    ]
    Plugins.instance().register(ProjectSource)
    callers, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with hydra.initialize_config_module("falsify.conf", version_base="1.3"):
            yield hydra.compose("config", [*texts, f"{_SEARCH_PATH}={search_path}"], return_hydra_config=True)
    except MissingConfigException as error:
        raise _missing(error) from error
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        raise InputError(" ".join(f"{error} {error.__cause__ or ''}".split())) from error
    finally:
        GlobalHydra.instance().hydra = callers


@lru_cache(maxsize=256)
def _remembered(overrides: tuple[Override, ...], _depends_on: Hashable) -> Composed:
    return _composed(overrides)


def _users_options() -> Hashable:
    """All that they depend on: their place, their text, and the variables that a defaults list may read."""
    names = sorted(glob(f"{OPTIONS}/**/*.yaml", recursive=True))  # noqa: PTH207, which follows links
    texts = tuple(
        (name, Path(name).read_bytes()) for name in names if os.access(name, os.R_OK) and Path(name).is_file()
    )
    return texts and (Path.cwd(), texts, tuple(os.environ.items()))


def _composed(overrides: Sequence[Override]) -> Composed:
    with hydra_config(overrides) as config:
        tree = unpacked(OmegaConf.to_container(config))
    own = tree.pop("hydra")
    choices = {group.partition("@")[0]: name for group, name in own["runtime"]["choices"].items() if name}
    if unknown := [item.key for item in overrides if is_experiment(item) and item.key not in choices]:
        raise InputError(
            f"Unknown key '{unknown[0]}'. It is no setting, and there is no folder {OPTIONS / unknown[0]}."
        )
    if any(is_experiment(item) or own_option(item.key, item.value) for item in overrides):
        with hydra_config([]) as config:
            usual = dict(leaves(unpacked(OmegaConf.to_container(config.hydra))))
        changed = {
            keys: value
            for keys, value in leaves(own)
            if keys[0] not in _COMPUTED and value != usual.get(keys)
        }
        changed.pop(("job", "override_dirname"), None)
        tree["hydra"] = replaced({}, changed)
    return Composed(tree, choices)


def _refuse_shadowed(override: Override) -> None:
    group, name = override.key, override.value
    own, ours = OPTIONS / group / f"{name}.yaml", files("falsify.conf") / group / f"{name}.yaml"
    if group in GROUPS and own.is_file() and ours.is_file() and own.read_bytes() != ours.read_bytes():
        # Hydra would take the built-in option, and say nothing of the user's.
        raise InputError(f"{own} has the name of the built-in {group}={name}. Rename your file.")


def _missing(error: MissingConfigException) -> InputError:
    group, _, name = str(error.missing_cfg_file).rpartition("/")
    if name.endswith(".py"):
        return InputError(f"Name the class in the file: {group}={name}:CLASS.")
    known = sorted(
        {*(error.options or ()), *([*built_in(group), *installed(group)] if group in GROUPS else ())}
    )
    if not known:
        return InputError(f"There is no file {OPTIONS / group / name}.yaml.")
    message = f"Unknown {group.removeprefix('hydra/')} '{name}'. Choose from: {', '.join(known)}."
    if group == "hydra/launcher" and "joblib" not in known:
        message += " For more: pip install hydra-joblib-launcher hydra-submitit-launcher"
    return InputError(message)
