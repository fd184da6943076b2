"""The files of one run. Each is replaced whole, so the folder opens after a kill at any moment."""

import fnmatch
import json
import os
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import yaml
from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from falsify.core.arrays import Array
from falsify.core.environment import Unresolved, escaped, hidden, is_hiding
from falsify.core.errors import InputError
from falsify.core.evaluations import OUTCOME_NAMES, Evaluations, Outcome
from falsify.core.files import remove_scratch, replacing
from falsify.core.nested import mapped
from falsify.core.options import GROUPS
from falsify.core.space import Space
from falsify.store.tables import Rows, Table, error_table, failure_table, rows_of, table_of, write_table

T = TypeVar("T")

FORMAT = 1
OUTPUTS = Path("outputs")
SWEEP = "sweep.json"
"""In a sweep's folder: the overrides of each job."""
FILES = "files.json"
"""In a run's folder: the digest of each of the user's files, by the key that names it."""
JOURNAL = "journal"
"""In a run's folder: the results that evaluations.npz does not hold yet."""
TRIALS = "trials.npz"
"""In a study's folder. It is written before config.yaml."""
RESULTS = (
    *(SWEEP, "config.yaml", "summary.json", "evaluations.npz", "failures.csv", "metrics.csv", "report.html"),
    *("analysis.npz", "modes.csv", "errors.csv", "traces.npz", "estimate.json", "causes"),
    *("junit.xml", "replay.csv", "replay.json", "suite.json", "what_if.csv"),
    *("comparison.csv", "comparison.md", "curves.csv", "runs.csv"),
    *("explain.json", "explain.npz", "diff.json", "diff.csv", "diff.npz", "check.json", "check.csv"),
    *("lap.json", "lap.csv", "lap.png"),
    *("exports.csv", "scenario.json", "score.json", "drives.json", "drives.csv"),
    *("repair.json", "repaired.yaml", "trials.csv", "fresh.npz"),
    *(FILES, "discovery.json", "value.npz", "tests.npz", "curves_*.png"),
    "history.npz",
)
"""Every file that any command writes in `out`. A folder that holds one is refused, whoever wrote it."""
_LOCK = ".falsify.lock"
_MOST_CHARACTERS = 20_000_000
"""Of a column of messages in evaluations.npz."""
_MOST_DEPTH = 50
"""Of a stored config. With deeper nesting or aliases, a few lines could fill the memory."""


def require_unused(path: Path | None) -> None:
    """None stands for a new folder in `outputs/`."""
    if path is None:
        return
    if path.exists() and not path.is_dir():
        raise InputError(f"out={path} is a file. Name a folder.")
    names = [entry.name for entry in path.iterdir()] if os.access(path, os.R_OK) else []
    if _LOCK in names and _holds_digests(path):
        names.remove(FILES)  # A run may have been stopped between its first two files.
    if taken := [name for pattern in RESULTS for name in fnmatch.filter(names, pattern)]:
        resumable = holds_run(path) or read_sweep(path)
        advice = "carry on in it with resume=true" if resumable else "leave out `out`"
        raise InputError(f"out={path} already holds results ({taken[0]}). Name a new folder, or {advice}.")


def holds_run(path: Path) -> bool:
    """Whether a search began here. A config.yaml and a files.json may be the user's own."""
    if not (path / "config.yaml").is_file():
        return False
    if RunFolder(path).has_evaluations() or holds_study(path):
        return True
    try:
        return _holds_digests(path) and RunFolder(path).read_config().keys() >= {*GROUPS, "analysis", "seed"}
    except InputError:
        return False


def holds_study(path: Path) -> bool:
    return (path / TRIALS).is_file() and (path / "config.yaml").is_file()


def _holds_digests(path: Path) -> bool:
    """Whether files.json is ours, which is keyed by settings."""
    content = RunFolder(path).read_json(FILES, quiet=True)
    return content is not None and all(key.partition(".")[0] in GROUPS for key in content)


def read_sweep(path: Path) -> dict[str, Any] | None:
    """None unless a sweep began here. A sweep.json may be the user's own."""
    content = RunFolder(path).read_json(SWEEP, quiet=True)
    return content if content and content.keys() >= {"command", "typed", "jobs"} else None


def make_folder(path: Path | None, label: str, unused: bool = True) -> Path:
    """The folder asked for, or else a new one in `outputs/`."""
    try:
        if path is None:
            return _new_folder(f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{label}")
        if unused:
            require_unused(path)
        path.mkdir(parents=True, exist_ok=True)
        return path
    except OSError as error:
        raise InputError(
            f"Cannot make {error.filename}: {error.strerror}. Choose another out=DIR."
        ) from error


def _new_folder(stem: str) -> Path:
    """Others may start in the same second."""
    OUTPUTS.mkdir(exist_ok=True)
    path, attempt = OUTPUTS / stem, 1
    while True:
        with suppress(FileExistsError):
            path.mkdir()
            return path
        attempt += 1
        path = OUTPUTS / f"{stem}_{attempt}"


def require_format(path: Path, content: Mapping[str, Any]) -> None:
    if content.get("format") != FORMAT:
        raise InputError(f"{path} has format {content.get('format')!r}; this version reads format {FORMAT}.")


def find_runs(root: Path) -> Iterator[Path]:
    """The folders with a config.yaml, from `root` down. Hidden folders and links to folders are passed over."""
    for folder, below, names in os.walk(root):
        below[:] = sorted((name for name in below if name[0] != "."), key=lambda name: (len(name), name))
        if "config.yaml" in names:
            yield Path(folder)


def stored_form(value: Any) -> Any:
    """Escape text that OmegaConf would take for an interpolation on reading the config back."""
    return mapped(value, lambda text: str(text) if isinstance(text, Unresolved) else escaped(text))


def named_columns(evaluations: Evaluations) -> dict[str, Array]:
    """As evaluations.npz holds them, with the verdicts as users read them."""
    outcome = evaluations.outcome
    verdicts = {"failed": evaluations.failed, "errored": outcome == Outcome.ERRORED}
    columns = {name: _fixed_width(column) for name, column in evaluations.columns().items()}
    return columns | {"outcome": OUTCOME_NAMES[outcome]} | verdicts


def _fixed_width(column: Array) -> Array:
    """Messages at one width, since others need a pickle. Where that is too large, their ends are kept."""
    if column.dtype != object:
        return column
    rows = np.flatnonzero(column)
    width = min(max(map(len, column[rows]), default=1), max(_MOST_CHARACTERS // max(len(column), 1), 1))
    fixed = np.zeros(len(column), dtype=f"U{width}")
    fixed[rows] = [text[-width:] for text in column[rows]]
    return fixed


def hidden_in(value: Any) -> Any:
    """Nested results, with the reference in place of each value of an environment variable."""
    if not is_hiding():
        return value
    if isinstance(value, dict):
        return {key: hidden_in(item) for key, item in value.items()}
    if type(value) in (list, tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return [hidden_in(item) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        texts, places = np.unique(value, return_inverse=True)
        return np.array(hidden_in(texts.tolist()), dtype=str)[places].reshape(value.shape)
    return hidden(value) if isinstance(value, str) else value


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    @contextmanager
    def claim(cls, path: Path | None, label: str) -> Iterator[Self]:
        """A folder without results, locked. Of two processes given the same one, only one goes on."""
        with cls(make_folder(path, label)).locked() as folder:
            require_unused(folder.path)  # Another process may have been here since we first looked.
            yield folder

    @classmethod
    def create(cls, path: Path | None, label: str, config: dict[str, Any]) -> Self:
        """The config marks it as used, so the lock is no longer needed."""
        with cls.claim(path, label) as folder:
            folder.write_config(config)
        return folder

    @contextmanager
    def locked(self, wait: bool = False) -> Iterator[Self]:
        """The system lets go of the lock when its process ends, however that happens."""
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.path / _LOCK, timeout=-1 if wait else 0))
            except Timeout as error:
                raise InputError(
                    f"Another process is running in {self.path}. Wait for it, or choose another out=DIR."
                ) from error
            except OSError as error:
                raise InputError(
                    f"Cannot write in {self.path}: {error.strerror}. Choose another out=DIR."
                ) from error
            remove_scratch(self.path)
            yield self

    def write_config(self, config: dict[str, Any], name: str = "config.yaml") -> None:
        self.write_text(name, OmegaConf.to_yaml(stored_form(config)))

    def write_text(self, name: str, text: str) -> None:
        """Settings have their references already, and `write_json` hides values in a way that keeps the syntax."""
        text = text if name.endswith((".yaml", ".json")) else hidden(text)
        with replacing(self.path / name) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def write_json(self, name: str, content: Mapping[str, Any], indent: int | None = 2) -> None:
        self.write_text(name, json.dumps(hidden_in(dict(content)), indent=indent, allow_nan=False) + "\n")

    def write_table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Rows:
        write_table(self.path / name, table := table_of(header, rows))
        return rows_of(table)

    def write_arrays(self, name: str, arrays: Mapping[str, Array]) -> None:
        with replacing(self.path / name) as scratch:
            np.savez(scratch, allow_pickle=False, **hidden_in(dict(arrays)))

    def write_evaluations(self, evaluations: Evaluations, name: str = "evaluations.npz") -> None:
        self.write_arrays(name, named_columns(evaluations))

    def write_failures(self, evaluations: Evaluations, space: Space, extra: Mapping[str, Array]) -> Table:
        write_table(self.path / "failures.csv", table := failure_table(evaluations, space, extra))
        return table

    def write_errors(self, evaluations: Evaluations, space: Space) -> None:
        if evaluations.count(Outcome.ERRORED):
            write_table(self.path / "errors.csv", error_table(evaluations, space))

    def read_config(self) -> dict[str, Any]:
        """The settings as written. Nothing is resolved and no code is loaded, so any folder is safe to read."""
        path = self.path / "config.yaml"
        loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
        try:
            text, depth = path.read_text(encoding="utf-8"), 0
            for event in yaml.parse(text, loader):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                if isinstance(event, yaml.AliasEvent) or depth > _MOST_DEPTH:
                    raise ValueError("it has aliases or deep nesting, which falsify does not write")
            if not isinstance(config := yaml.load(text, loader), dict):
                raise ValueError("it holds no settings")
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}") from error
        config.pop("origin", None)  # Where they came from makes no difference to any result.
        return config

    def read_summary(self) -> dict[str, Any]:
        """Empty if it is missing or damaged."""
        return self.read_json("summary.json", quiet=True) or {}

    def read_json(self, name: str, quiet: bool = False) -> dict[str, Any] | None:
        """None if there is no such file or, with `quiet`, if it is damaged."""
        try:
            if isinstance(content := json.loads((self.path / name).read_bytes()), dict):
                return content
            raise ValueError("it is not a JSON object")
        except (OSError, ValueError, RecursionError) as error:
            if quiet or isinstance(error, FileNotFoundError):
                return None
            raise InputError(f"{self.path / name} is damaged: {error}") from error

    def changed_files(self, digests: Mapping[str, str]) -> list[str]:
        """The keys whose files had other digests when the run was made."""
        return [key for key, digest in (self.read_json(FILES) or {}).items() if digests.get(key) != digest]

    def has_evaluations(self) -> bool:
        return (self.path / "evaluations.npz").is_file()

    def read_evaluations(self, name: str = "evaluations.npz") -> Evaluations:
        if not (self.path / name).exists():
            raise InputError(f"{self.path} is not a run folder: it has no {name}.")
        return self.read_arrays(name, _evaluations)

    def read_arrays(self, name: str, build: Callable[[dict[str, Array]], T]) -> T:
        """What `build` makes of them."""
        try:
            with np.load(self.path / name) as stored:
                return build(dict(stored))
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{self.path / name} is damaged: {error}") from error


def _evaluations(stored: dict[str, Array]) -> Evaluations:
    columns = {name: column for name, column in stored.items() if name not in ("failed", "errored")}
    codes = np.argmax(columns["outcome"][:, None] == OUTCOME_NAMES, axis=1).astype(np.int8)
    return Evaluations.from_columns(columns | {"outcome": codes})
