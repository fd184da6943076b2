"""Trained weights, kept between runs under a digest of everything that shaped them."""

import glob
import hashlib
import os
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from falsify.core.arrays import Array
from falsify.core.files import replacing

_NAMES = "__names__"
_DAMAGED = re.compile(r"Error reading persistent compilation cache entry for '([^']+)'")


def cache_folder() -> Path:
    return Path(os.environ.get("FALSIFY_CACHE") or user_cache_path("falsify"))


def cached(kind: str, content: Iterable[object], make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """The arrays that `make` returns for this content. A damaged entry is made again.

    Of parallel jobs that need the same entry, one makes it while the others wait.
    """
    digest = hashlib.sha256()
    for part in content:
        is_array = isinstance(part, np.ndarray)
        digest.update(repr((part.shape, part.dtype) if isinstance(part, np.ndarray) else part).encode())
        digest.update(np.asarray(part).tobytes() if is_array else b"")
    path = cache_folder() / "priors" / f"{kind}-{digest.hexdigest()[:32]}.npz"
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
        return arrays


def mend_compiled() -> None:
    """JAX writes compiled code in place, so a kill or a full disk can leave half an entry. It then warns and
    compiles, but never replaces that entry. Deleting it on the warning makes JAX write it again.
    """
    if isinstance(warnings.showwarning, partial) and warnings.showwarning.func is _on_warning:
        return
    warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
    warnings.filterwarnings("always", _DAMAGED.pattern)
    warnings.showwarning = partial(_on_warning, warnings.showwarning)


def _on_warning(show: Callable[..., None], message: Warning | str, *more: Any, **named: Any) -> None:
    folder = cache_folder() / "compiled"
    if (damaged := _DAMAGED.match(str(message))) and os.environ.get("JAX_COMPILATION_CACHE_DIR") == str(
        folder
    ):
        with suppress(OSError):
            for entry in folder.glob(f"{glob.escape(damaged[1])}-*"):  # The warning names no more than this.
                entry.unlink(missing_ok=True)
    else:
        show(message, *more, **named)
