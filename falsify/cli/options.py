"""The options that words such as `system=lqr` choose: Hydra finds their files, and says in which order they apply."""

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from glob import glob
from importlib.resources import files
from pathlib import Path
from typing import Any

from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_automatic_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import MarkedYAMLError, YAMLError

from falsify.cli.help import choices
from falsify.cli.tree import Tree, anchored, merged
from falsify.cli.words import PATHS, given, key_of, parse, unreadable
from falsify.cli.yaml_file import check_yaml
from falsify.core.errors import InputError
from falsify.core.settings import GROUPS, Settings

OPTIONS = Path("conf")


@dataclass(frozen=True)
class Options:
    """Their settings, with interpolations as they are written."""

    built_in: Tree
    """Of falsify's own files."""
    defaults: Tree
    """Of those and the user's options."""
    own: Tree
    """Of the user's options alone."""
    appended: Tree
    """Of the groups that were added, as by `+experiment=NAME`."""
    appended_choices: dict[str, str]
    """The options that those choose."""
    launcher: str
    sweeper: str


@contextmanager
def hydra_app() -> Iterator[Hydra]:
    """Hydra itself, not `hydra.main`, which drops jobs' results and exits with 1 on bad input."""
    GlobalHydra.instance().clear()
    search_path = create_automatic_config_search_path(None, None, "pkg://falsify.conf")
    if OPTIONS.is_dir():
        search_path.prepend("user", f"file://{OPTIONS.absolute()}", SearchPathQuery(provider="schema"))
    app = Hydra.create_main_hydra2("falsify", search_path)
    try:
        yield app
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise _explained(error, app) from error
    finally:
        GlobalHydra.instance().clear()


def chooses(word: str) -> bool:
    """Whether the word chooses an option, rather than sets a value."""
    key = key_of(word).partition("@")[0]
    if isinstance(parse(word).value(), dict):
        return False
    if key in GROUPS or key == "hydra.searchpath" or "/" in key:
        return True
    if not key.isidentifier() or key in Settings.model_fields or key in PATHS:
        return False
    return word.startswith("+") or (OPTIONS / key).is_dir()


def own_option(word: str) -> Path | None:
    """The user's file that the word chooses, if it chooses one."""
    group, name = key_of(word), f"{word.partition('=')[2]}.yaml"
    built_in = (files("falsify.conf") / group / name).is_file()
    return OPTIONS / group / name if (OPTIONS / group / name).is_file() and not built_in else None


def load_options(words: Sequence[str], root: str) -> Options:
    """Hydra takes as long as a short search, so the result is shared. Copy a tree before you change it."""
    if any(key_of(word) == "hydra.searchpath" for word in words):  # It names files elsewhere.
        return _load(words, root)
    return _load_once(tuple(words), root, _users_options())


@lru_cache(maxsize=256)
def _load_once(words: tuple[str, ...], root: str, _depends_on: Hashable) -> Options:
    return _load(words, root)


def _users_options() -> Hashable:
    """All that they depend on: their place, their text, and the variables that a defaults list may read."""
    names = sorted(glob(f"{OPTIONS}/**/*.yaml", recursive=True))  # noqa: PTH207, which follows links
    texts = tuple(
        (name, Path(name).read_bytes()) for name in names if os.access(name, os.R_OK) and Path(name).is_file()
    )
    return texts and (Path.cwd(), texts, tuple(os.environ.items()))


def _load(words: Sequence[str], root: str) -> Options:
    """The files are merged here, since OmegaConf will not put a list in the place of a mapping."""
    _refuse_shadowed(words)
    added = tuple(
        f"{key_of(word).partition('@')[0]}/"
        for word in words
        if word[0] == "+" and key_of(word) not in GROUPS
    )
    trees: dict[str, Tree] = {"built_in": {}, "defaults": {}, "own": {}, "appended": {}}
    with hydra_app() as app:
        overrides, repository = app.config_loader._parse_overrides_and_create_caching_repo(root, list(words))  # type: ignore[attr-defined]
        try:
            listed = create_defaults_list(repository, root, overrides, prepend_hydra=True, skip_missing=False)
        except ValueError as error:
            raise InputError(str(error)) from error
        for override in listed.config_overrides:
            if (key := override.key_or_group) != "hydra.searchpath":
                raise InputError(
                    f"Unknown key '{key}'. It is no setting, and there is no folder {OPTIONS / key}."
                )
        parents = {item.config_path: item.parent for item in listed.defaults}
        chosen, overridden = listed.overrides.known_choices, set[str]()
        for item in listed.defaults:
            loaded, name = repository.load_config(item.config_path), str(item.config_path)
            if name.startswith("hydra/"):
                continue
            content: Any = OmegaConf.to_container(loaded.config)
            if not isinstance(content, dict):
                raise InputError(f"The option {name} must hold `key: value` lines, not a list.")
            content.pop("defaults", None)
            if own := loaded.path.startswith("file://"):
                path = Path(loaded.path.removeprefix("file://"), f"{name.removesuffix('.yaml')}.yaml")
                check_yaml(path)
                content = anchored(content, path.resolve().parent)
            for part in reversed(item.package.split(".") if item.package else []):
                content = {part: content}
            ancestor: str | None = name
            while ancestor and not ancestor.startswith(added):
                ancestor = parents.get(ancestor)
            if ancestor:
                overridden |= {
                    entry.group.lstrip("/") for entry in loaded.defaults_list if entry.is_override()
                }
            for layer in ["appended"] if ancestor else ["defaults", "own" if own else "built_in"]:
                trees[layer] = merged(trees[layer], content)
    return Options(
        **trees,
        appended_choices={group: str(chosen[group]) for group in GROUPS.keys() & overridden},
        launcher=str(chosen["hydra/launcher"]),
        sweeper=str(chosen["hydra/sweeper"]),
    )


def _refuse_shadowed(words: Sequence[str]) -> None:
    """Hydra would take the built-in option, and say nothing of the user's file of the same name."""
    for group, name in given(words).items():
        own, built_in = OPTIONS / group / f"{name}.yaml", files("falsify.conf") / group / f"{name}.yaml"
        if (
            group in GROUPS
            and own.is_file()
            and built_in.is_file()
            and own.read_bytes() != built_in.read_bytes()
        ):
            raise InputError(f"{own} has the name of the built-in {group}={name}. Rename your file.")


def _explained(error: Exception, app: Hydra) -> InputError:
    message = str(error).strip()
    if isinstance(error, OverrideParseException):
        return unreadable(error.override)
    if isinstance(error, MarkedYAMLError) and error.problem_mark and Path(error.problem_mark.name).is_file():
        try:
            check_yaml(Path(error.problem_mark.name))
        except InputError as plainer:
            return plainer
        except YAMLError:
            pass
    if (found := re.search(r"Could not find '(\w+)/([^']*)'", message)) and found[1] in GROUPS:
        if found[1] == "controller" and found[2].endswith(".py"):
            return InputError(f"Name the class in the file: controller={found[2]}:CLASS.")
        return InputError(f"Unknown {found[1]} '{found[2]}'. Choose from: {', '.join(choices(found[1]))}.")
    if found := re.search(r"Could not find 'hydra/launcher/([^']*)'", message):
        installed = ", ".join(app.config_loader.get_group_options("hydra/launcher"))
        extra = "" if "joblib" in installed else " For more: pip install 'falsify-autonomy[sweeps]'"
        return InputError(f"Unknown launcher '{found[1]}'. Choose from: {installed}.{extra}")
    return InputError(" ".join(f"{message} {error.__cause__ or ''}".split("Config search path")[0].split()))
