"""NumPy's files, read without unpickling."""

import io
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from tokenize import TokenError

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers.files import MAX_FILE_BYTES, read_bytes


def read_npy(path: Path) -> Array:
    return _parse(read_bytes(path), str(path))


def read_npz(path: Path, names: Iterable[str]) -> dict[str, Array]:
    arrays = {}
    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(path))) as archive:
            for name in names:
                if f"{name}.npy" not in archive.namelist():
                    raise InputError(f"{path} has no array {name}. It needs {', '.join(names)}.")
                if archive.getinfo(f"{name}.npy").file_size > MAX_FILE_BYTES + 2**16:
                    raise InputError(f"{path}: {name} is over the limit of {MAX_FILE_BYTES // 10**6} MB.")
                arrays[name] = _parse(archive.read(f"{name}.npy"), f"{path}: {name}")
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} is damaged or not an .npz file. Write it with numpy.savez.") from error
    return arrays


def _parse(data: bytes, source: str) -> Array:
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
        if array.dtype.kind not in "fiu":
            raise ValueError(array.dtype)
    except (ValueError, MemoryError, OverflowError, SyntaxError, TokenError) as error:
        raise InputError(
            f"{source} is not a plain array of numbers. "
            "Save it with NumPy as floats; pickled objects are never loaded."
        ) from error
    return array
