"""Finding the program that a setting names."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from falsify.core.errors import InputError


def located(command: Sequence[str], folder: Path, group: str) -> list[str]:
    """The command with its program's path: from the folder if its name has one, and else from the PATH."""
    name, *arguments = command
    path = shutil.which(folder / Path(name).expanduser() if os.path.dirname(name) else name)  # noqa: PTH120
    if path is None:
        raise InputError(
            f"{group}.command: '{name}' is no executable file. Write ./{Path(name).name} for one in "
            f"{folder}, and put a script's interpreter first. No shell is used."
        )
    return [str(path), *arguments]
