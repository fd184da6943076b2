"""Where a system's code runs, and where it finds its modules."""

import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from falsify.execution.imports import SHARED, is_installed, root_of_name

_VARIABLE = "PYTHONPATH"


class Place(NamedTuple):
    folder: Path
    path: list[str]
    """`sys.path`."""
    inherited: str
    """PYTHONPATH, for the programs that the code starts."""

    @classmethod
    def current(cls) -> Self:
        return cls(Path.cwd(), list(sys.path), os.environ.get(_VARIABLE, ""))

    @classmethod
    def of_checkout(cls, own: Path, other: Path) -> Self:
        """One of two checkouts, whose own packages come first.

        `pip install` and PYTHONPATH name one copy of a package, which both would otherwise import.
        """
        _, path, inherited = cls.current()
        if own == other:
            return cls(own, path, inherited)
        entries = [Path(entry).resolve() for entry in path]
        roots: dict[Path, int] = {}  # Each goes before the entry that it stands in for.
        for index, entry in enumerate(entries):
            ours = entry.is_relative_to(own) and own.is_relative_to(other)
            if entry.is_relative_to(other) and not ours and not is_installed(entry):
                roots.setdefault(own / entry.relative_to(other), index)
        roots = {root: index for root, index in roots.items() if root.is_dir()}
        for root in (own, own / "src"):
            for module in pkgutil.iter_modules([str(root)]):
                if module.name not in SHARED and (found := root_of_name(module.name)) not in (None, root):
                    index = entries.index(found) if found in entries else len(path)
                    roots[root] = min(index, roots.get(root, index))
        for root, index in sorted(roots.items(), key=lambda item: -item[1]):
            path.insert(index, str(root))
        return cls(own, path, os.pathsep.join(filter(None, [*map(str, roots), inherited])))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """It changes the whole process, so no other thread may be using files or importing."""
        before = self.current()
        try:
            self._set_paths()
            with chdir(self.folder):
                yield
        finally:
            before._set_paths()

    def _set_paths(self) -> None:
        sys.path[:] = self.path
        if self.inherited:
            os.environ[_VARIABLE] = self.inherited
        else:
            os.environ.pop(_VARIABLE, None)
