"""Trained weights, kept between runs under a digest of everything that shaped them."""

import hashlib
import os
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from falsify.core.arrays import Array
from falsify.core.files import replacing


def cache_folder() -> Path:
    return Path(os.environ.get("FALSIFY_CACHE") or user_cache_path("falsify"))


def cached(kind: str, content: Iterable[object], make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """The arrays that `make` returns for this content. A damaged entry is made again."""
    digest = hashlib.sha256()
    for part in content:
        is_array = isinstance(part, np.ndarray)
        digest.update(repr((part.shape, part.dtype) if isinstance(part, np.ndarray) else part).encode())
        digest.update(np.asarray(part).tobytes() if is_array else b"")
    path = cache_folder() / "priors" / f"{kind}-{digest.hexdigest()[:32]}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return dict(stored)
    arrays = make()
    with suppress(OSError):  # A read-only or full cache costs time, not the run.
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            np.savez(scratch, allow_pickle=False, **arrays)
    return arrays
