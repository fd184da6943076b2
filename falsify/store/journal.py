"""`journal/`: slow results, each saved as it comes, until `evaluations.npz` holds it.

That table has no gaps, so a result may have to wait here for a slower one that began before it.
"""

from contextlib import suppress
from pathlib import Path

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.store.run_folder import JOURNAL, RunFolder


class Journal:
    def __init__(self, run: RunFolder) -> None:
        self._run, self._folder = run, RunFolder(run.path / JOURNAL)

    def add(self, row: int, evaluations: Evaluations) -> None:
        """From any thread."""
        self._folder.path.mkdir(exist_ok=True)
        self._folder.write_evaluations(evaluations, f"{row}-{row + len(evaluations)}.npz")

    def with_table(self) -> tuple[Evaluations, Array] | None:
        """All of the run's results in order, and their rows."""
        parts = [self._run.read_evaluations()] if self._run.has_evaluations() else []
        done = sum(map(len, parts))
        rows = [np.arange(done)]
        for first, end, path in self._entries():
            if end > (start := max(first, done)):
                parts.append(self._folder.read_evaluations(path.name)[start - first :])
                rows.append(np.arange(start, end))
                done = end
        if len(parts) < 2:
            return (parts[0], np.concatenate(rows)) if parts else None
        shared = set.intersection(*(set(part.columns()) for part in parts))
        tables = ({name: x for name, x in part.columns().items() if name in shared} for part in parts)
        return Evaluations.concatenate(list(map(Evaluations.from_columns, tables))), np.concatenate(rows)

    def forget(self, count: int) -> None:
        """The first so many rows."""
        for _, end, path in self._entries():
            if end <= count:
                path.unlink()

    def remove(self) -> None:
        """Once the search has ended. What is left lies beyond its end."""
        for path in self._folder.path.glob("*.npz"):
            path.unlink()
        with suppress(OSError):
            self._folder.path.rmdir()

    def _entries(self) -> list[tuple[int, int, Path]]:
        named = ((path.stem.partition("-"), path) for path in self._folder.path.glob("[0-9]*-[0-9]*.npz"))
        return sorted((int(first), int(end), path) for (first, _, end), path in named)
