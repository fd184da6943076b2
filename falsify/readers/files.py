"""Opening a user's file, with the checks that every format needs."""

from pathlib import Path

from falsify.core.errors import InputError

MAX_FILE_BYTES = 200_000_000


def read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            cause = "is a folder or a device" if path.exists() else "does not exist"
            raise InputError(f"{path} {cause}. Give the path of a file.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB. Thin it out or split it."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def read_text(path: Path) -> str:
    # Only numbers and column names matter, so a title in another code page does no harm.
    text = read_bytes(path).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as text (CSV for a table) in the UTF-8 encoding."
        )
    return text
