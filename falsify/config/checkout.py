"""Finding the checkout of the project that stored settings are about, and moving their paths into it."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from falsify.config.settings_file import OPTIONS, PROJECT_FILE, SettingsFile, read_file
from falsify.core.environment import escaped, unescaped
from falsify.core.errors import InputError
from falsify.core.nested import ABSENT, Tree, get, leaves, mapped
from falsify.core.options import GROUPS, option_name

MODEL_KEYS = (
    *(("system", key) for key in ("cost", "simulate", "env", "policy", "path", "command", "track", "source")),
    *(("controller", key) for key in ("source", "command")),
)
"""The settings that say what is tested, where the others say how it is set up."""


class Move(NamedTuple):
    """The project's folder when the settings were stored, and now."""

    old: Path
    new: Path


def in_this_checkout(stored: SettingsFile) -> tuple[Path | None, SettingsFile]:
    """The project's folder, if there is one, and the settings with their paths in it."""
    if not (move := _find(stored)):
        return None, stored
    if move.old == move.new:
        return move.new, stored
    content = mapped(stored.content, lambda text: _moved_text(text, move))
    if origin := stored.origin:
        config = origin.config and str(_moved(Path(origin.config), move))
        origin = origin.model_copy(update={"project": str(move.new), "config": config})
    return move.new, replace(stored, content=content, origin=origin)


def read_in_checkout(path: Path) -> SettingsFile:
    """A file that falsify wrote has the paths of the checkout that it was written in."""
    file = read_file(path)
    return in_this_checkout(file)[1] if file.origin or file.is_stored else file


def refuse_stray(stored: SettingsFile) -> None:
    """For results whose checkout was not found. The original's files may not be those that are meant."""
    if not (origin := stored.origin) or not _has_left(stored):
        return
    project = Path(str(origin.project))
    has_modules = any((project / name).exists() for name in _relative_names(stored))
    if origin.config or has_modules or any(path.is_relative_to(project) for path in _paths(stored.content)):
        raise InputError(
            f"{stored.path.parent} has been copied or moved from its project, {project}, and no checkout of that "
            "project is around it or around the working folder. Run this command in the checkout to test."
        )


def _has_left(stored: SettingsFile) -> bool:
    origin = stored.origin
    return bool(origin and origin.inside and not stored.path.is_relative_to(str(origin.project)))


def _find(stored: SettingsFile) -> Move | None:
    """The checkout around the working folder comes first, then the one around the results, then the original."""
    origin = stored.origin
    if origin and not origin.project:
        return None
    here, home = (
        next(filter(None, (_move_to(place, stored) for place in (start, *start.parents))), None)
        for start in (Path.cwd(), stored.path.parent)
    )
    if here and home and (home.new / ".git").exists() and (here.new / PROJECT_FILE).is_file():
        here = Move(home.old, here.new)  # CI may put a clone of the main branch inside the one to test.
    elif here and home and _gives_way(here.new, home.new):
        here = None
    if here and not _is_another_project(here, stored, bool(home)):
        return _narrowed(here, stored)
    if home:
        return _narrowed(home, stored)
    if origin and origin.project and Path(origin.project).is_dir() and not _has_left(stored):
        return Move(Path(origin.project), Path(origin.project))
    return None


def _gives_way(here: Path, home: Path) -> bool:
    """Whether `here` is only a folder above the project, or one inside it that has a file of the same name."""
    is_checkout = (here / PROJECT_FILE).is_file() or (here / ".git").exists()
    return home.is_relative_to(here) or (here.is_relative_to(home) and not is_checkout)


def _move_to(place: Path, stored: SettingsFile) -> Move | None:
    """If this folder is a checkout of the project: it has one of the files that the settings came from or name."""
    origin = stored.origin
    if not origin or not origin.project:
        return _inferred_move(place, stored)
    old = Path(origin.project)
    names = [os.path.relpath(path, old) for path in _paths(stored.content) if old in path.parents]
    names += _relative_names(stored)
    if origin.config:  # A folder further up may well have a model.py of its own.
        names = [os.path.relpath(origin.config, old), *(names if place == Path.cwd() else ())]
        # A file that lies far from the project is found by the same relative path from its neighbours.
        names = [name for name in names if (place / name).resolve() != Path(origin.config)]
    return Move(old, place) if place == old or any(os.path.lexists(place / name) for name in names) else None


def _relative_names(stored: SettingsFile) -> list[str]:
    """Of the user's options, of modules, and of a program's files."""
    options = stored.origin.options if stored.origin else ()
    names = [f"{OPTIONS}/{word.lstrip('+').replace('=', '/')}.yaml" for word in options]
    for value in (get(stored.content, keys) for keys in MODEL_KEYS):
        if isinstance(value, list):
            names += [word for word in map(str, value) if "." in word.strip(".") and not word.startswith("/")]
        elif isinstance(value, str) and (module := re.match(r"(\w+)[\w.]*:", value)):
            names += [f"{module[1]}.py", f"{module[1]}/__init__.py"]
    return names


def _inferred_move(place: Path, stored: SettingsFile) -> Move | None:
    """For settings that do not record their project's folder: it is where the rest of their paths begins."""
    folder, paths = stored.path.parent, list(_paths(stored.content))
    for path in paths:
        if place in path.parents and os.path.lexists(path):
            return Move(place, place)
        for old in reversed((path, *path.parents)):
            has_file = old != path and os.path.lexists(place / path.relative_to(old))
            may_be_copy = place in folder.parents and old != place  # Of the results themselves.
            if has_file or (may_be_copy and (old / folder.relative_to(place) / "config.yaml").is_file()):
                return Move(old, place)
    program = get(stored.content, ("system", "folder"))
    names = _relative_names(stored)
    if (place / PROJECT_FILE).is_file() or any(os.path.lexists(place / name) for name in names):
        code = [path.parent for path in paths if path.suffix == ".py"]
        return Move(Path(unescaped(program)) if isinstance(program, str) else next(iter(code), place), place)
    return None


def _narrowed(move: Move, stored: SettingsFile) -> Move | None:
    """Any folder above the project holds its files too. Without a record, the project is where its settings are."""
    if move.old != move.new or (stored.origin and stored.origin.project):
        return move
    above = (place for path in _paths(stored.content) for place in (path, *path.parents))
    for place in (move.new, *(place for place in above if move.new in place.parents)):
        if (place / PROJECT_FILE).is_file() or (place / OPTIONS / "system").is_dir():
            return Move(place, place)
    has_module = any((move.new / name).exists() for name in _relative_names(stored))
    return move if has_module or move.new == Path.cwd() else None


def _is_another_project(move: Move, stored: SettingsFile, has_home: bool) -> bool:
    """Whether the file of settings in that folder is about other scenarios. Many projects have a model.py.

    One that only adds, drops or renames some inputs may be a newer checkout, for which the original must not pass.
    """
    name = _moved(Path(stored.origin.config), move) if stored.origin and stored.origin.config else None
    if move.old == move.new or (not name and stored.origin and stored.origin.standalone):
        return False
    with suppress(InputError):
        content = read_file(name or move.new / PROJECT_FILE).content
        new, old = (get(tree, ("system", "inputs")) for tree in (content, stored.content))
        if isinstance(new, dict) and isinstance(old, dict) and new.keys() & old.keys():
            return False
        system = option_name(content.get("system"))
        if system and system != option_name(stored.content.get("system")):
            return not (move.new / OPTIONS / "system" / f"{system}.yaml").is_file()
        models = [(get(content, keys), get(stored.content, keys)) for keys in MODEL_KEYS]
        same_model = any(isinstance(now, str) and str(then).endswith(now) for now, then in models)
        return not same_inputs(content, stored.content) and (has_home or not same_model)
    return False


def same_inputs(today: Tree, stored: Tree) -> bool:
    """Whether they have the same names, or today's settings name none."""
    new, old = (get(tree, ("system", "inputs")) for tree in (today, stored))
    return not isinstance(new, dict) or (isinstance(old, dict) and new.keys() == old.keys())


def _paths(content: Tree) -> Iterator[Path]:
    """The absolute paths in the settings, with those of what is tested first."""
    values = [value for keys in MODEL_KEYS if (value := get(content, keys)) is not ABSENT]
    values += [value for keys, value in leaves(content) if keys[0] in GROUPS]
    for text in (item for value in values for item in (value if isinstance(value, list) else [value])):
        if (path := _path(text)) and not _is_installed(path):
            yield path


def _path(text: Any) -> Path | None:
    """Of `/PATH` and `/PATH.py:NAME`."""
    if not isinstance(text, str) or not Path(text).is_absolute() or "${" in text.replace(r"\${", ""):
        return None
    file = text.rpartition(":")[0]
    return Path(unescaped(file if file.endswith(".py") else text))


def _is_installed(path: Path) -> bool:
    """Such as the interpreter in a project's virtual environment, which a copy shares."""
    return any(path.is_relative_to(Path(sys.prefix, folder)) for folder in ("bin", "lib"))


def _moved(path: Path, move: Move) -> Path:
    """A file beside the project is taken from beside this checkout, if it is there."""
    new = Path(os.path.normpath(move.new / os.path.relpath(path, move.old)))
    return new if not _is_installed(path) and (path.is_relative_to(move.old) or os.path.isfile(new)) else path  # noqa: PTH113, which never raises


def _moved_text(text: str, move: Move) -> str:
    old, new = (escaped(str(folder)) for folder in move)
    if path := _path(text):
        return text.replace(escaped(str(path)), escaped(str(_moved(path, move))), 1)
    return new + text.removeprefix(old) if text.startswith(old + os.sep) else text
