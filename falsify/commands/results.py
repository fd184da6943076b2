"""What commands return, and `load`, which gives the same from a folder without running any of its code."""

import html
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from falsify.commands.status import Status
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.requirements import gate
from falsify.store.lookup import newest_run
from falsify.store.run_folder import RunFolder, hidden_in, named_columns
from falsify.store.tables import Rows, Table, read_table, rows_of

_MOST_SHOWN = 5


@dataclass(repr=False, eq=False)
class Result:
    path: Path
    ending: Status | None = None
    """None for a folder that was loaded."""
    _: KW_ONLY
    error: str = ""
    """The first, if simulations erred."""
    objects: Mapping[str, Any] = field(default_factory=dict)
    """The Python objects that it was given, which go on to `replay` and `repair`."""

    def __post_init__(self) -> None:
        """Secrets are hidden as they are in the folder. Settings have their references already."""
        self.path = self.path.absolute()
        vars(self).update(hidden_in({name: value for name, value in vars(self).items() if name != "config"}))

    @property
    def status(self) -> int | None:
        """The command's exit status."""
        return self.ending.code if self.ending else None

    def table(self, name: str) -> Rows:
        """A CSV file of the folder, as rows that `pandas.DataFrame` takes."""
        return rows_of(read_table(self.path / name))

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


@dataclass(repr=False, eq=False, kw_only=True)
class Run(Result):
    summary: dict[str, Any]
    config: dict[str, Any]
    evaluations: dict[str, Array]
    """The arrays of evaluations.npz: `ev`, `cost`, `failed`, `errored`, `outcome`, `noise_seed` and more."""
    failure_table: Table

    @cached_property
    def failures(self) -> Rows:
        """The rows of failures.csv, worst first."""
        return rows_of(self.failure_table)

    @property
    def causes(self) -> list[dict[str, Any]]:
        """Those that the run had time to find. `explain` goes further."""
        return list((self.summary.get("explanation") or {}).get("causes", ()))

    def assert_passed(self) -> None:
        """For a test: `gate=true` would have exited with 0."""
        __tracebackhide__ = True
        if (decision := gate.of_search(self.summary)).gate != gate.Gate.PASSED:
            raise AssertionError(_message(decision.reason, self.failures, self.path))


@dataclass(repr=False, eq=False, kw_only=True)
class Estimate(Run):
    estimate: dict[str, Any]

    @property
    def probability(self) -> float | None:
        """None if only an upper bound is known, as when nothing failed."""
        return self.estimate["probability"]

    @property
    def interval(self) -> tuple[float, float]:
        """Of 95%."""
        return self.estimate["low"], self.estimate["high"]


@dataclass(repr=False, eq=False, kw_only=True)
class Comparison(Result):
    rows: Rows


@dataclass(repr=False, eq=False, kw_only=True)
class Replay(Result):
    rows: Rows
    decision: gate.Decision

    def assert_passed(self) -> None:
        """For a test: the command exited with 0."""
        __tracebackhide__ = True
        if self.decision.gate != gate.Gate.PASSED:
            others = [row for row in self.rows if row["outcome"] != "passed"]
            raise AssertionError(_message(self.decision.reason, others, self.path))


@dataclass(repr=False, eq=False, kw_only=True)
class Deployment(Result):
    rows: Rows

    @property
    def folders(self) -> list[Path]:
        return [self.path / row["folder"] for row in self.rows if row["folder"]]


@dataclass(repr=False, eq=False, kw_only=True)
class Repair(Result):
    summary: dict[str, Any]

    @property
    def verdict(self) -> str:
        return str(self.summary["verdict"])

    @property
    def overrides(self) -> dict[str, float]:
        """To pass on, as in `falsify.replay(run, **repair.overrides)`."""
        return dict(self.summary["overrides"])


@dataclass(repr=False, eq=False, kw_only=True)
class Score(Result):
    summary: dict[str, Any]

    @property
    def outcome(self) -> str:
        """`failed`, `passed` or `undecided`."""
        return str(self.summary["outcome"])


@dataclass(repr=False, eq=False, kw_only=True)
class Explanation(Result):
    summary: dict[str, Any]

    @property
    def causes(self) -> list[dict[str, Any]]:
        return list(self.summary["causes"])

    @property
    def envelope(self) -> dict[str, Any] | None:
        return self.summary["envelope"]


@dataclass(repr=False, eq=False, kw_only=True)
class _Gated(Result):
    summary: dict[str, Any]
    """It has the gate's `status` and `reason`."""

    def assert_passed(self) -> None:
        """For a test: the command exited with 0."""
        __tracebackhide__ = True
        if self.summary["status"] != gate.Gate.PASSED:
            raise AssertionError(_message(self.summary["reason"], [], self.path))


class Diff(_Gated):
    @property
    def requirements(self) -> dict[str, dict[str, Any]]:
        """By name: `mended`, `broken`, `verdict` and more."""
        return dict(self.summary["requirements"])


class Check(_Gated):
    @cached_property
    def rows(self) -> Rows:
        """Those of check.csv."""
        return self.table("check.csv")


class Lap(_Gated):
    @property
    def time(self) -> float | None:
        """Of the first lap, from rest [s]. None if the car did not finish it."""
        return next(iter(self.summary["lap_times"]), None)

    @property
    def incidents(self) -> list[dict[str, Any]]:
        """Each with its `cause`, `time`, `station`, `place` and more."""
        return list(self.summary["incidents"])


class Drives(_Gated):
    @cached_property
    def rows(self) -> Rows:
        """Those of drives.csv."""
        return self.table("drives.csv")


class SimulatorError(Exception):
    """Simulations erred, so the result proves nothing about them. All else was saved, and is in `result`."""

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result


_DESCRIBED = {
    "repair.json": Repair,
    "score.json": Score,
    "drives.json": Drives,
    "explain.json": Explanation,
    "diff.json": Diff,
    "check.json": Check,
    "lap.json": Lap,
}
"""The results that one file describes."""


def load(path: str | os.PathLike[str] | None = None) -> Any:
    """The results in any command's folder, as that command returns them. By default the newest run."""
    folder = RunFolder(path := (newest_run("path") if path is None else Path(path).expanduser()).absolute())
    for name, described in _DESCRIBED.items():
        if summary := folder.read_json(name):
            return described(path, summary=summary)
    if (path / "replay.csv").is_file():
        rows = Result(path).table("replay.csv")
        return Replay(path, rows=rows, decision=_replay_decision(folder, rows))
    for name, kind in (("exports.csv", Deployment), ("comparison.csv", Comparison)):
        if (path / name).is_file():
            return kind(path, rows=Result(path).table(name))
    if summary := folder.read_json("summary.json"):
        run: dict[str, Any] = {
            "summary": summary,
            "config": folder.read_config(),
            "evaluations": named_columns(folder.read_evaluations()),
            "failure_table": read_table(table) if (table := path / "failures.csv").is_file() else {},
        }
        estimate = folder.read_json("estimate.json")
        return Estimate(path, estimate=estimate, **run) if estimate else Run(path, **run)
    if (path / "suite.json").is_file():
        return Result(path)
    raise InputError(f"{path} {'holds no results' if path.is_dir() else 'is not a folder'}.")


def _replay_decision(folder: RunFolder, rows: Rows) -> gate.Decision:
    if stored := folder.read_json("replay.json"):
        return gate.Decision(gate.Gate(stored["status"]), stored["reason"])
    # The table alone does not tell which scenarios were known failures, or tolerated.
    return gate.of_replay([(row["outcome"], gate.of_case(row["outcome"], True, False)) for row in rows])


def _message(heading: str, rows: Rows, path: Path) -> str:
    shown = ("id", "cost", "cause", "outcome", "input.")
    cells = ([f"{k}={v}" for k, v in row.items() if k.startswith(shown)][:12] for row in rows[:_MOST_SHOWN])
    return "\n  ".join([f"{heading} See {path}", *map(" ".join, cells)])
