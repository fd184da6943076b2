"""A job with the user's files that it needs, for a machine that may have none of them."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from falsify.core.errors import InputError
from falsify.core.reference import is_live
from falsify.execution.runtime import configure_jax
from falsify.execution.sources import Sources
from falsify.execution.workers import Job

MAX_BYTES = 256 << 20

Relocate = Callable[[str], str]
"""From a reference or a path to the one of its copy. Any other text stays as it is."""


class Dependencies(NamedTuple):
    references: Sequence[str] = ()
    """To the user's Python code."""
    files: Sequence[Path] = ()
    """A folder stands for all that is in it."""
    folders: Sequence[Path] = ()
    """That must be there, though not all that is in them."""


class PortableJob(Job, Protocol):
    def dependencies(self) -> Dependencies: ...

    def relocated(self, relocate: Relocate) -> Self:
        """The same job on copies of its files."""


@dataclass
class UnpackedJob:
    """A job that runs in the first of these folders."""

    job: Job
    folders: list[Path]

    def start(self) -> Any:
        configure_jax()
        os.chdir(self.folders[0])
        sys.path += map(str, self.folders)  # for the imports of objects that the Python API was given
        return self.job.start()

    def __call__(self, task: Any) -> Any:
        return self.job(task)


@dataclass
class Bundle:
    job: PortableJob
    files: dict[Path, tuple[bytes, int]]
    """The content and the mode of each."""
    folders: list[Path]
    """That must be there: the working folder, then those that the user's code is imported from."""

    @classmethod
    def pack(cls, job: PortableJob, upload: Sequence[Path]) -> Self:
        for path in upload:
            if not path.exists():
                raise InputError(f"dask.upload: there is no {path}.")
        needed = job.dependencies()
        folders, paths = [Path.cwd()], [*upload, *needed.files]
        for reference in needed.references:
            source = reference.rpartition(":")[0]
            paths += Sources([Path.cwd()]).of(source)
            if source.endswith(".py"):
                folders += [Path(source).parent, Path(source).resolve().parent]
        folders += needed.folders
        files, size = {}, 0
        for path in Sources(folders).with_imports(paths):
            try:
                if (size := size + path.stat().st_size) > MAX_BYTES:
                    raise InputError(
                        f"With {path}, over {MAX_BYTES >> 20} MB would be sent to each Dask worker. "
                        "Put large files on the workers, and read them by their absolute paths."
                    )
                files[path] = path.read_bytes(), path.stat().st_mode & 0o777
            except OSError as error:
                raise InputError(f"Cannot read {path} for the Dask workers: {error.strerror}.") from error
        return cls(job, files, folders)

    def unpack(self, scratch: Path) -> UnpackedJob:
        """Where this machine has the very same files, as on a shared disk, the job runs among them."""
        same = (_holds(path, content) for path, (content, _) in self.files.items())
        if all(map(Path.is_dir, self.folders)) and all(same):
            return UnpackedJob(self.job, self.folders)

        def copy_of(path: Path) -> Path:
            return scratch.joinpath(*Path(os.path.normpath(path)).parts[1:])

        def relocate(text: str) -> str:
            source, colon, name = text.rpartition(":") if ".py:" in text else (text, "", "")
            sent = Path(source).is_absolute() and not is_live(text) and copy_of(Path(source)).exists()
            return f"{copy_of(Path(source))}{colon}{name}" if sent else text

        for folder in [*self.folders, *(path.parent for path in self.files)]:
            copy_of(folder).mkdir(parents=True, exist_ok=True)
        for path, (content, mode) in self.files.items():
            copy_of(path).write_bytes(content)
            copy_of(path).chmod(mode)
        return UnpackedJob(self.job.relocated(relocate), list(map(copy_of, self.folders)))


def _holds(path: Path, content: bytes) -> bool:
    try:
        return path.stat().st_size == len(content) and path.read_bytes() == content
    except OSError:
        return False
