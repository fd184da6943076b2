"""A failure and its control appear at once, from a hidden folder that is cleared up if `deploy` is killed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from falsify.core.errors import InputError
from falsify.store.run_folder import OUTPUTS, make_folder

INDEX = "exports.csv"
"""Written last and moved last, so it marks a hidden folder as whole."""
_PREFIX, _LOCK = ".unfinished-", ".lock"
_CONTENTS = ("failure_", "control_", ".", INDEX)


@contextmanager
def output_folder(out: Path | None, label: str) -> Iterator[Path]:
    """As `make_folder`, but a new one is removed again if nothing came of it."""
    existed = out and out.exists()
    folder = make_folder(out, label)
    try:
        yield folder
    finally:
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


@contextmanager
def publishing(out: Path) -> Iterator[Path]:
    """A folder whose contents move into `out` at the end: all of them, or none. Its index replaces the last one."""
    # The system lets go of the lock when this process ends, however that happens.
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=out.absolute()) as name, FileLock(Path(name, _LOCK)):
        yield Path(name)
        _move(Path(name), out)


def clear_abandoned(out: Path | None) -> None:
    """What killed processes left in `out`, and in outputs/, to whose folders no later command returns."""
    if out:
        _clear(out)
    for folder in OUTPUTS.glob("*/"):
        if _clear(folder):
            with suppress(OSError):
                folder.rmdir()


def _clear(out: Path) -> bool:
    """Remove a hidden folder, or finish its move if it is whole. Says if there was any."""
    found = False
    for hidden in out.glob(_PREFIX + "?" * 8):
        with suppress(Timeout, OSError):  # It is in use, or not this user's to remove.
            if hidden.is_symlink() or not all(path.name.startswith(_CONTENTS) for path in hidden.iterdir()):
                continue
            with FileLock(hidden / _LOCK, timeout=0), suppress(InputError):
                if (hidden / INDEX).is_file():
                    _move(hidden, out)
            shutil.rmtree(hidden)
            found = True
    return found


def _move(hidden: Path, out: Path) -> None:
    names = [path.name for path in hidden.iterdir() if path.is_dir()]
    for name in names:
        if (out / name).exists():
            raise InputError(f"{out / name} already exists. Name a new out=DIR.")
    with ExitStack() as undo:
        for name in names:
            (hidden / name).rename(out / name)
            undo.callback((out / name).rename, hidden / name)
        (hidden / INDEX).replace(out / INDEX)
        undo.pop_all()
