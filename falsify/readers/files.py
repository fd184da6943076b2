"""Opening a user's file, with the checks that every format needs."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError

MAX_FILE_BYTES = 200_000_000
MAX_FILES = 100_000
_NOTES = re.compile(r"readme|licen|copying|copyright|notice|notes|makefile|cmakelists|requirements|.*_notes$")


@contextmanager
def given_by(key: str) -> Iterator[None]:
    """Begin each refusal with the setting that named the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error


def read_bytes(path: Path, most: int = MAX_FILE_BYTES) -> bytes:
    try:
        if not path.is_file():
            cause = "is a folder or a device" if path.exists() else "does not exist"
            raise InputError(f"{path} {cause}. Give the path of a file.")
        if path.stat().st_size > most:
            raise InputError(f"{path} is over the limit of {most // 10**6:,} MB. Thin it out or split it.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def read_text(path: Path, most: int = MAX_FILE_BYTES) -> str:
    # Only numbers and column names matter, so a title in another code page does no harm.
    text = read_bytes(path, most).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as text (CSV for a table) in UTF-8.")
    return text


def read_array(path: Path, name: str | None = None) -> Array:
    """The numbers in an .npy file, or those that an .npz file holds under `name`."""
    data = io.BytesIO(read_bytes(path))
    try:
        array = np.lib.npyio.NpzFile(data)[name] if name else np.lib.format.read_array(data)
        if array.dtype.kind not in "fiu":
            raise ValueError(array.dtype)
    except KeyError as error:
        raise InputError(f"{path} has no array {name}.") from error
    except Exception as error:  # Damage raises almost anything: from zipfile, zlib, tokenize or NumPy.
        raise InputError(
            f"{path} is damaged, or {name or 'it'} is not a plain array of numbers. "
            "Save it with NumPy as floats; pickled objects are never loaded."
        ) from error
    return array


def data_files(path: Path, suffixes: tuple[str, ...], what: str) -> list[Path]:
    """The file itself, or those below a folder that hold `what`."""
    if not path.is_dir():
        return [path]
    files = []
    for count, file in enumerate(path.rglob("*"), 1):
        if count > MAX_FILES:
            raise InputError(
                f"{path} is over the limit of {MAX_FILES:,} files. Give a folder of {what} only."
            )
        hidden = any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
        if not hidden and not file.is_dir() and _holds_data(file, suffixes):
            files.append(file)
    if not files:
        raise InputError(
            f"{path} has no {', '.join(suffixes)} or .txt file of {what}. Give a folder that has."
        )
    return sorted(files, key=lambda file: file.parts)


def _holds_data(file: Path, suffixes: tuple[str, ...]) -> bool:
    """Files named .txt or with no extension may be data or notes, so their names decide."""
    if file.suffix.lower() in ("", ".txt"):
        return not named_like_notes(file)
    return file.suffix.lower() in suffixes


def named_like_notes(file: Path) -> bool:
    return bool(_NOTES.match(file.stem.lower()))
