"""NumPy's files, read without unpickling."""

import io
from pathlib import Path

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers.files import read_bytes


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
