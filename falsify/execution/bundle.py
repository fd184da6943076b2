"""A job with the user's files that it needs, for a machine that may have none of them."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from falsify.core.errors import InputError
from falsify.core.reference import is_live
from falsify.execution.runtime import configure_jax
from falsify.execution.sources import Sources
from falsify.simulators.job import Job, Task

MOST_BYTES = 256 << 20


class File(NamedTuple):
    content: bytes
    mode: int


@dataclass
class Placed:
    """A job that runs in a given working folder."""

    job: Job
    folder: Path
    imports: list[str]

    def start(self) -> bool:
        configure_jax()
        os.chdir(self.folder)
        sys.path += self.imports  # for the imports of objects that the Python API was given
        return self.job.start()

    def __call__(self, task: Task) -> Any:
        return self.job(task)


@dataclass
class Parcel:
    job: Job
    files: dict[Path, File]
    folders: list[Path]
    """That must be there: the working folder, then those that the user's code is imported from."""

    @classmethod
    def pack(cls, job: Job, upload: Sequence[Path]) -> Self:
        for path in upload:
            if not path.exists():
                raise InputError(f"dask.upload: there is no {path}.")
        folders, paths = [Path.cwd()], [*upload, *job.simulator.files()]
        for reference in job.simulator.references():
            source = reference.rpartition(":")[0]
            paths += Sources([Path.cwd()]).of(source)
            if source.endswith(".py"):
                folders += [Path(source).parent, Path(source).resolve().parent]
        folders += job.simulator.folders()
        files: dict[Path, File] = {}
        size = 0
        for path in Sources(folders).with_imports(paths):
            try:
                if (size := size + path.stat().st_size) > MOST_BYTES:
                    raise InputError(
                        f"With {path}, over {MOST_BYTES >> 20} MB would be sent to each Dask worker. "
                        "Put large files on the workers, and read them by their absolute paths."
                    )
                files[path] = File(path.read_bytes(), path.stat().st_mode & 0o777)
            except OSError as error:
                raise InputError(f"Cannot read {path} for the Dask workers: {error.strerror}.") from error
        return cls(job, files, folders)

    def unpack(self, scratch: Path) -> Placed:
        """Where this machine has the very same files, as on a shared disk, the job runs among them."""
        if all(map(Path.is_dir, self.folders)) and all(_holds(*item) for item in self.files.items()):
            return Placed(self.job, self.folders[0], list(map(str, self.folders)))

        def copy_of(path: Path) -> Path:
            return scratch.joinpath(*_normal(path).parts[1:])

        def move(text: str) -> str:
            source, colon, name = text.rpartition(":") if ".py:" in text else (text, "", "")
            sent = Path(source).is_absolute() and not is_live(text) and copy_of(Path(source)).exists()
            return f"{copy_of(Path(source))}{colon}{name}" if sent else text

        for folder in [*self.folders, *(path.parent for path in self.files)]:
            copy_of(folder).mkdir(parents=True, exist_ok=True)
        for path, file in self.files.items():
            copy_of(path).write_bytes(file.content)
            copy_of(path).chmod(file.mode)
        job = replace(self.job, simulator=self.job.simulator.moved(move))
        return Placed(job, copy_of(self.folders[0]), [str(copy_of(folder)) for folder in self.folders])


def _holds(path: Path, file: File) -> bool:
    try:
        return path.stat().st_size == len(file.content) and path.read_bytes() == file.content
    except OSError:
        return False


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))
