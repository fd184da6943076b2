"""Writing files so that a kill never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path, with the same suffix, that takes the place of `path` once it is whole."""
    scratch = path.with_name(f".{uuid4().hex}{path.suffix}")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch(folder: Path) -> None:
    """What `replacing` left when it was killed. Only for the holder of the folder's lock."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}.*"):
        path.unlink(missing_ok=True)
