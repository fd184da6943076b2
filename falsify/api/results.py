"""What a command left in its folder. Reading it runs none of the folder's code."""

import csv
import html
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from falsify.commands.source import newest_run
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import OUTCOME_NAMES, Outcome
from falsify.requirements import gate
from falsify.store.run_folder import RunFolder

Rows = list[dict[str, Any]]
_MOST_SHOWN = 5


@dataclass(repr=False, eq=False)
class Result:
    path: Path
    status: int | None = None
    """The command's exit status. None for a folder that was loaded."""
    objects: Mapping[str, Any] = field(default_factory=dict)
    """The Python objects that it was given, which go on to `replay` and `repair`."""

    def table(self, name: str) -> Rows:
        """A CSV file of the folder, as rows that `pandas.DataFrame` takes."""
        with (self.path / name).open(newline="", encoding="utf-8") as file:
            return [{key: _value(text) for key, text in row.items()} for row in csv.DictReader(file)]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} in {self.path}>"

    def _repr_html_(self) -> str | None:
        """A notebook shows the report, in a frame that keeps it apart from the notebook's own page.

        The folder may be a stranger's, so the frame runs no scripts.
        """
        if not (page := self.path / "report.html").is_file():
            return None
        content = html.escape(page.read_text(encoding="utf-8"))
        return f'<iframe sandbox="" srcdoc="{content}" style="width:100%;height:600px"></iframe>'

    def _json(self, name: str) -> dict[str, Any]:
        if (content := RunFolder(self.path).read_json(name)) is None:
            raise InputError(f"{self.path} has no {name}.")
        return content


class Run(Result):
    @cached_property
    def summary(self) -> dict[str, Any]:
        return self._json("summary.json")

    @cached_property
    def config(self) -> dict[str, Any]:
        return RunFolder(self.path).read_config()

    @cached_property
    def evaluations(self) -> dict[str, Array]:
        """The arrays of evaluations.npz: `ev`, `cost`, `failed`, `errored`, `outcome`, `noise_seed` and more."""
        stored = RunFolder(self.path).read_evaluations()
        verdicts = {"failed": stored.failed, "errored": stored.outcome == Outcome.ERRORED}
        return stored.columns() | verdicts | {"outcome": OUTCOME_NAMES[stored.outcome]}

    @cached_property
    def failures(self) -> Rows:
        """The rows of failures.csv, worst first."""
        return self.table("failures.csv")

    def assert_passed(self) -> None:
        """For a test: `gate=true` would have exited with 0."""
        __tracebackhide__ = True
        if (decision := gate.of_search(self.summary)).gate != gate.Gate.PASSED:
            failures = self.failures if self.summary["failures"] else []
            raise AssertionError(_message(decision.reason, failures, self.path))


class Estimate(Run):
    @cached_property
    def estimate(self) -> dict[str, Any]:
        return self._json("estimate.json")

    @property
    def probability(self) -> float | None:
        """None if only an upper bound is known, as when nothing failed."""
        return self.estimate["probability"]

    @property
    def interval(self) -> tuple[float, float]:
        """Of 95%."""
        return self.estimate["low"], self.estimate["high"]


class Comparison(Result):
    @cached_property
    def rows(self) -> Rows:
        return self.table("comparison.csv")


class Replay(Result):
    @cached_property
    def rows(self) -> Rows:
        return self.table("replay.csv")

    def assert_passed(self) -> None:
        """For a test: the command exited with 0."""
        __tracebackhide__ = True
        if stored := RunFolder(self.path).read_json("replay.json"):
            status, reason = stored["status"], stored["reason"]
        else:  # The table alone does not tell which scenarios were known failures, or tolerated.
            outcomes = [row["outcome"] for row in self.rows]
            status, reason, _ = gate.of_replay([(name, gate.of_case(name, True, False)) for name in outcomes])
        if status:
            raise AssertionError(
                _message(reason, [r for r in self.rows if r["outcome"] != "passed"], self.path)
            )


class Deployment(Result):
    @cached_property
    def rows(self) -> Rows:
        return self.table("exports.csv")

    @property
    def folders(self) -> list[Path]:
        return [self.path / row["folder"] for row in self.rows if row["folder"]]


class Repair(Result):
    @cached_property
    def summary(self) -> dict[str, Any]:
        return self._json("repair.json")

    @property
    def verdict(self) -> str:
        return str(self.summary["verdict"])

    @property
    def overrides(self) -> dict[str, float]:
        """To pass on, as in `falsify.replay(run, **repair.overrides)`."""
        return dict(self.summary["overrides"])


class Score(Result):
    @cached_property
    def summary(self) -> dict[str, Any]:
        return self._json("score.json")

    @property
    def outcome(self) -> str:
        """`failed`, `passed` or `undecided`."""
        return str(self.summary["outcome"])


class SimulatorError(Exception):
    """Simulations erred, so the result proves nothing about them. All else was saved, and is in `result`."""

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result


_KINDS: dict[str, type[Result]] = {
    "repair.json": Repair,
    "score.json": Score,
    "replay.csv": Replay,
    "exports.csv": Deployment,
    "comparison.csv": Comparison,
    "estimate.json": Estimate,
    "summary.json": Run,
    "suite.json": Result,
}


def load(path: str | os.PathLike[str] | None = None) -> Any:
    """The results in any command's folder, as that command returns them. By default the newest run."""
    folder = (newest_run("path") if path is None else Path(path).expanduser()).absolute()
    for name, kind in _KINDS.items():
        if (folder / name).is_file():
            return kind(folder)
    raise InputError(f"{folder} {'holds no results' if folder.is_dir() else 'is not a folder'}.")


def _value(text: str) -> Any:
    """As it was before it became a cell."""
    if text in (words := {"": None, "True": True, "False": False}):
        return words[text]
    for kind in (int, float):
        with suppress(ValueError):
            if str(number := kind(text)) == text:
                return number
    return text[1:] if text[0] == "'" and text[1:2] in tuple("=+-@\t\r") else text


def _message(heading: str, rows: Rows, path: Path) -> str:
    shown = ("id", "cost", "cause", "outcome", "input.")
    cells = ([f"{k}={v}" for k, v in row.items() if k.startswith(shown)][:12] for row in rows[:_MOST_SHOWN])
    return "\n  ".join([f"{heading} See {path}", *map(" ".join, cells)])
