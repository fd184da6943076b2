"""The imports of one system's code: as Python would make them, and apart from everyone else's.

Python keeps one `sys.path` and one table of modules for a process. A process for each system would not do: constraints,
plugins and `isolate=false` run in falsify's own, which a notebook or a sweep shares between projects and edits. So a
system's code gets its own path and table, which are put in place while that code runs. Installed libraries are shared.

A user's `random.py` cannot take the place of Python's in that table, since libraries that run meanwhile need Python's.
Only the modules of a folder that has such a file get their own `__import__`, which leads them to it.
"""

import builtins
import importlib
import importlib.util
import os
import pkgutil
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    BuiltinImporter,
    FrozenImporter,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, ClassVar, Self

_LIBRARIES = """
    PIL cloudpickle flax gymnasium hydra jax jaxlib lark loky matplotlib numpy omegaconf optax pydantic rich scipy
    shapely sklearn yaml
"""
SHARED = frozenset({"__main__", "falsify", *sys.stdlib_module_names, *_LIBRARIES.split()})
"""Falsify needs these while the user's code runs. A user's module of such a name is only for their own imports."""
_DEBUGGERS = ("pydev", "_pydev", "debugpy")  # An editor runs them from a folder of its own.


class Imports:
    """Inside `with`, the system's modules and working folder are in place. It can be entered any number of times."""

    current: ClassVar["Imports | None"] = None

    def __init__(self) -> None:
        self._home = Path.cwd()
        self._folders: dict[Path, _Folder] = {}
        self._names: set[str] = set()
        """Of the top-level modules in the folders."""
        self._library_path = list(sys.path)
        # The system's while we are outside, and the caller's while we are inside.
        self._path, self._directory = list(sys.path), str(Path.cwd())
        self._modules: dict[str, ModuleType] = {}
        # What the last swap put in place, and how many modules there were then.
        self._placed: list[str] = []
        self._count = 0

    def __enter__(self) -> Self:
        self._outer, Imports.current = Imports.current, self
        self._swap()
        sys.meta_path.insert(0, self)
        return self

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)
        self._swap()
        Imports.current = self._outer

    def file(self, path: Path) -> ModuleType:
        """It finds its imports as under `python FILE`, and is the module that its neighbours import."""
        path = path.absolute().parent.resolve() / path.name
        folder = self._add(path.resolve().parent)
        self._add(path.parent)  # It differs only for a link.
        if "." not in path.stem and _can_be_replaced(path.stem) and _origin(path.stem, folder.path) == path:
            module = importlib.import_module(folder.name_of(path.stem))
            if getattr(module, "__file__", None) == str(path):
                return module
        # No `import` leads to it: it is a link, or its name has a dot, or is a package's or one of Python's own.
        name = f"{folder.package}.file_{path.stem.replace('.', '_')}"
        if name not in sys.modules:
            spec = importlib.util.spec_from_loader(name, _Loader(name, str(path), folder))
            assert spec is not None and spec.loader is not None
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        return sys.modules[name]

    def module(self, name: str) -> ModuleType:
        """As `python -m` finds it in the working folder."""
        if name.partition(".")[0] != "falsify":
            name = self._add(self._home if self._folders else Path.cwd()).name_of(name)
        return importlib.import_module(name)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Python asks this first, for each module that it has not yet imported."""
        if Imports.current is not self:
            return None
        if name in SHARED and name in self._names:
            return PathFinder.find_spec(name, self._library_path)
        spec = _find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            top, file = name.partition(".")[0], Path(spec.origin)
            if top not in SHARED and (top in self._names or not is_installed(_root(spec))):
                holders = [folder for place, folder in self._folders.items() if file.is_relative_to(place)]
                nearest = max(holders, key=lambda folder: len(folder.path.parts), default=None)
                spec.loader = _Loader(name, spec.origin, nearest)
        return spec

    def _add(self, path: Path) -> "_Folder":
        if path in self._folders:
            return self._folders[path]
        importlib.invalidate_caches()
        installed = _holds_libraries(path) and str(path) in self._library_path
        found = () if installed else pkgutil.iter_modules([str(path)])
        names = {module.name for module in found if _can_be_replaced(module.name)}
        first, taken = not self._folders, names & SHARED
        if not first:  # What the system has already keeps its names.
            loaded = {name for name in names & sys.modules.keys() if _root_of(sys.modules[name]) != path}
            taken |= loaded | (names & self._names)
        folder = self._folders[path] = _Folder(path, f"falsify_user_{len(self._folders)}", taken)
        self._names |= names - (taken - SHARED)
        if first:
            self._home = Path.cwd()  # before the user's code can change it
            self._modules = {name: sys.modules.pop(name) for name in self._unshared()}
            self._path, sys.path = sys.path, list(sys.path)
        earlier = [sys.path.index(text) for f in self._folders if f != path and (text := str(f)) in sys.path]
        sys.path.insert(max(earlier, default=-1) + 1, str(path))
        package = ModuleSpec(folder.package, None, is_package=True)
        package.submodule_search_locations = [str(path)]
        sys.modules[folder.package] = importlib.util.module_from_spec(package)
        self._count = 0
        return folder

    def _swap(self) -> None:
        """Between the caller's working folder, path and modules, and the system's."""
        try:
            here = os.getcwd()  # noqa: PTH109
        except OSError:  # The user's code has removed the folder that it was in.
            here = str(self._home)
            with suppress(OSError):
                os.chdir(here)
        if here != self._directory:
            with suppress(OSError):
                os.chdir(self._directory)
        self._directory = here
        if not self._folders:  # Only the caller's own objects have run, and their imports are the caller's.
            return
        # Looking through all modules takes a millisecond, which is too long for each call of a constraint.
        names = self._placed if len(sys.modules) == self._count else self._unshared()
        taken = {name: sys.modules.pop(name) for name in (*names, *self._modules) if name in sys.modules}
        sys.modules.update(self._modules)
        self._placed, self._count, self._modules = list(self._modules), len(sys.modules), taken
        self._path, sys.path = sys.path, self._path

    def _unshared(self) -> list[str]:
        """The names in `sys.modules` that are the system's own, or that would stand in the way of its own."""
        modules = dict(sys.modules)
        tops = {
            name
            for name, module in modules.items()
            if "." not in name and not name.startswith(_DEBUGGERS) and not is_installed(_root_of(module))
        }
        # A library with compiled parts, built from its source, may not bear being imported twice.
        tops -= {
            name.partition(".")[0]
            for name, module in modules.items()
            if name.partition(".")[0] in tops
            and str(getattr(module, "__file__", "")).endswith(tuple(EXTENSION_SUFFIXES))
        }
        tops = (tops | self._names | {folder.package for folder in self._folders.values()}) - SHARED
        return [name for name in modules if name.partition(".")[0] in tops]


@dataclass
class _Folder:
    """One that the user's code is imported from.

    Its modules whose names are `taken`, by Python, falsify or another of the system's folders, are imported as parts
    of `package`.
    """

    path: Path
    package: str
    taken: set[str]

    def name_of(self, module: str) -> str:
        return f"{self.package}.{module}" if module.partition(".")[0] in self.taken else module

    def __import__(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if level or self.name_of(name) == name:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(self.name_of(name), globals, locals, fromlist)
        return module if fromlist else sys.modules[self.name_of(name.partition(".")[0])]


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, folder: _Folder | None) -> None:
        super().__init__(name, path)
        self._folder = folder

    def get_code(self, fullname: str) -> CodeType:
        """Never from the bytecode cache, which misses an edit of the same size within the same second."""
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        if self._folder and self._folder.taken:
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._folder.__import__}
        super().exec_module(module)


def _find_spec(
    name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
) -> ModuleSpec | None:
    """Where Python would find a module, whether or not one of that name has been imported."""
    finders = [f for f in sys.meta_path if not isinstance(f, Imports) and hasattr(f, "find_spec")]
    return next((spec for finder in finders if (spec := finder.find_spec(name, path, target))), None)


def own_root(name: str) -> Path | None:
    """The folder that holds a top-level module that is the user's to edit, as on PYTHONPATH or by `pip install -e`."""
    root = None if name in SHARED else _root(_find_spec(name))
    return None if is_installed(root) else root


def root_of_name(name: str) -> Path | None:
    """The folder from which Python would import a top-level module."""
    root = _root(_find_spec(name))
    return root and root.resolve()


def is_users(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of a module that was imported for a system."""
    return isinstance(namespace.get("__loader__"), _Loader)


def is_installed(root: Path | None) -> bool:
    """A module that no file holds counts as installed too."""
    return root is None or _holds_libraries(root)


@cache
def _holds_libraries(folder: Path) -> bool:
    return (
        bool({"site-packages", "dist-packages"}.intersection(folder.parts))
        or folder.is_relative_to(sysconfig.get_path("stdlib"))
        or any(folder.glob("*.dist-info"))  # as after `pip install --target`
    )


def _root(spec: ModuleSpec | None) -> Path | None:
    """The folder that holds the module's top-level package."""
    if not isinstance(spec, ModuleSpec):
        return None
    if spec.submodule_search_locations:
        place = next(iter(spec.submodule_search_locations))
    elif spec.has_location and spec.origin:
        place = spec.origin
    else:
        return None
    parents = Path(place).absolute().parents
    return parents[min(spec.name.count("."), len(parents) - 1)]


def _root_of(module: ModuleType) -> Path | None:
    return _root(getattr(module, "__spec__", None))


def _origin(name: str, folder: Path) -> Path | None:
    spec = PathFinder.find_spec(name, [str(folder)])
    return Path(spec.origin) if spec and spec.origin else None


def _can_be_replaced(name: str) -> bool:
    """Python's built-in modules win over any file, and so does falsify."""
    built_in = BuiltinImporter.find_spec(name) or FrozenImporter.find_spec(name)
    return not built_in and name not in ("falsify", "__main__")
