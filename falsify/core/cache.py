"""Trained weights and traced programs, kept between runs under a digest of everything that shaped them."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from falsify.core.arrays import Array
from falsify.core.files import replacing

_NAMES = "__names__"
MOST_FILES, MOST_BYTES = 2000, 1e9
"""In each folder of the cache."""


def cache_folder() -> Path:
    return Path(os.environ.get("FALSIFY_CACHE") or user_cache_path("falsify"))


def cached(
    kind: str, content: Iterable[object], make: Callable[[], dict[str, Array]], folder: str = "priors"
) -> dict[str, Array]:
    """The arrays that `make` returns for this content. A damaged entry is made again.

    Of parallel jobs that need the same entry, one makes it while the others wait.
    """
    digest = hashlib.sha256()
    for part in content:
        if isinstance(part, np.ndarray):
            digest.update(repr((part.shape, part.dtype)).encode() + part.tobytes())
        else:
            digest.update(repr(part).encode())
    path = cache_folder() / folder / f"{kind}-{digest.hexdigest()[:32]}.npz"
    with ExitStack() as held:
        with suppress(OSError):  # A read-only or full cache costs time, not the run.
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(path.with_suffix(".lock")))
        # Damage raises almost anything. Each array has a checksum, but the archive's list of them has none.
        with suppress(Exception), np.load(path) as stored:
            arrays = dict(stored)
            if arrays.pop(_NAMES).tolist() == list(arrays):
                return arrays
        arrays = make()
        with suppress(OSError), replacing(path) as scratch:
            np.savez(scratch, allow_pickle=False, **arrays, **{_NAMES: np.array(list(arrays))})
            trim(path.parent)
        return arrays


def trim(folder: Path) -> None:
    """Remove the oldest entries of a folder that has outgrown its limits. What is still wanted is made again."""
    with suppress(OSError):  # Another job is doing the same.
        entries = folder.glob(f"*{'[0-9a-f]' * 32}*")  # $FALSIFY_CACHE may hold files of the user's too.
        files = sorted(((path.stat(), path) for path in entries), key=lambda file: -file[0].st_mtime)
        size = 0
        for newer, (facts, path) in enumerate(files):
            size += facts.st_size
            if newer >= MOST_FILES or (newer and size > MOST_BYTES):
                path.unlink()
