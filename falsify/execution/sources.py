"""Which of the user's files their code imports, found by reading it and without running it."""

import ast
import os
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from falsify.execution.imports import own_root


class Sources:
    def __init__(self, folders: Sequence[Path], elsewhere: bool = False) -> None:
        """Modules are looked for in `folders`, and beside the file that imports them.

        With `elsewhere`, one that is not there may be on PYTHONPATH or installed by `pip install -e`.
        """
        self._folders, self._elsewhere = folders, elsewhere

    def of(self, source: str) -> list[Path]:
        """The files that a `FILE.py` or a `package.module` stands for."""
        return [Path(source)] if source.endswith(".py") else self._find(source, self._folders)

    def with_imports(self, paths: Iterable[Path]) -> Iterator[Path]:
        """The files, those in the folders among them, and the user's modules that they import."""
        seen, queue = set(), list(paths)
        while queue:
            if (path := Path(os.path.normpath(queue.pop()))) in seen:
                continue
            seen.add(path)
            if path.is_dir():
                inside = (e for e in path.iterdir() if e.name[0] != "." and e.name != "__pycache__")
                queue += [entry for entry in inside if entry.is_file() or not entry.is_symlink()]
            elif path.is_file():
                yield path
                queue += self._imported(path) if path.suffix == ".py" else []

    def _imported(self, path: Path) -> Iterator[Path]:
        beside = [path.parent, *([path.resolve().parent] if path.is_symlink() else [])]
        for level, name in _imports(path):
            if level:
                yield from (file for root in path.parents[level - 1 : level] for file in _files(root, name))
            else:
                yield from self._find(name, [*beside, *self._folders])

    def _find(self, name: str, folders: Sequence[Path]) -> list[Path]:
        files = [file for folder in folders for file in _files(folder, name)]
        if not files and self._elsewhere and (root := own_root(name.partition(".")[0])):
            return _files(root, name)
        return files


def _imports(path: Path) -> Iterator[tuple[int, str]]:
    """The number of leading dots, and the name. `modulefinder` fails on a package without `__init__.py`."""
    try:
        tree = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):  # Loading it will say so.
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from ((0, alias.name) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                yield from ((level, f"{module}.{alias.name}" if module else alias.name) for alias in names)
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module" | "__import__"),
                args=[ast.Constant(value=str(name)), *_],
            ) if all(map(str.isidentifier, name.split("."))):
                yield 0, name


def _files(root: Path, name: str) -> list[Path]:
    """Those below `root` that importing a dotted name runs."""
    parts = name.split(".")
    stems = [root.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
    endings = (".py", "/__init__.py", *EXTENSION_SUFFIXES)
    return [Path(file) for stem in stems for end in endings if os.path.isfile(file := f"{stem}{end}")]  # noqa: PTH113
