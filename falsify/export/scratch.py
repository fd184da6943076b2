"""The hidden folder in which exports are written, and what becomes of it when `deploy` is killed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from falsify.core.errors import InputError

INDEX = "exports.csv"
"""Written last and moved last, so it marks a scratch folder as whole."""
_PREFIX, _LOCK = ".unfinished-", ".lock"
_CONTENTS = ("failure_", "control_", ".", INDEX)


@contextmanager
def publishing(out: Path) -> Iterator[Path]:
    """A folder whose contents move into `out` at the end: all of them, or none."""
    # The system lets go of the lock when this process ends, however that happens.
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=out) as name, FileLock(Path(name, _LOCK)):
        yield Path(name)
        _move(Path(name), out)


def clear_abandoned(out: Path) -> bool:
    """Remove what killed processes left in `out`, or finish its move if it is whole. Says if there was any."""
    found = False
    for scratch in out.glob(_PREFIX + "?" * 8):
        with suppress(Timeout, OSError):  # It is in use, or not this user's to remove.
            if scratch.is_symlink() or not all(path.name.startswith(_CONTENTS) for path in scratch.iterdir()):
                continue
            with FileLock(scratch / _LOCK, timeout=0), suppress(InputError):
                if (scratch / INDEX).is_file():
                    _move(scratch, out)
            shutil.rmtree(scratch)
            found = True
    return found


def _move(scratch: Path, out: Path) -> None:
    names = [path.name for path in scratch.iterdir() if path.is_dir()] + [INDEX]
    for name in names:
        if (out / name).exists():
            raise InputError(f"{out / name} already exists. Name a new out=DIR.")
    with ExitStack() as undo:
        for name in names:
            (scratch / name).rename(out / name)
            undo.callback((out / name).rename, scratch / name)
        undo.pop_all()
