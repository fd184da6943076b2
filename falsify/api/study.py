"""`falsify.Study`: a search that you drive yourself."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from falsify.api.keywords import Keywords
from falsify.commands import study
from falsify.commands.results import Run
from falsify.commands.study import Trial
from falsify.config.job import configure_study
from falsify.config.overrides import Override, parse, path_override
from falsify.core.errors import InputError
from falsify.execution.runtime import configure_jax
from falsify.store.run_folder import holds_study

_TURNS = threading.RLock()
"""The working folder and the hiding of secrets belong to the whole process, so threads take turns."""


class Study:
    """Ask for scenarios, run them in any way, and tell their results in any order.

    It lives in the folder `out`, which it opens again if that exists. Any number of processes may drive it at once.
    Other settings are given as to `falsify.run`.
    """

    def __init__(
        self,
        inputs: Mapping[str, Any] | None = None,
        requirements: Any = None,
        seed: int | None = None,
        out: str | os.PathLike[str] = "study",
        **settings: Any,
    ) -> None:
        named = {"inputs": inputs, "requirements": requirements, "seed": seed, "out": out}
        keywords = Keywords({key: value for key, value in named.items() if value is not None} | settings)
        if inputs is None and not settings and not holds_study(Path(out).expanduser()):
            raise InputError(f"{out} holds no study. To make one, give its inputs, or config='falsify.yaml'.")
        new = [] if "config" in settings else [Override("config", None), Override("system", "external")]
        objects = {key: item.today() for key, item in keywords.objects.items()}
        self._open(parse(keywords.overrides), new, objects)

    def _open(
        self, overrides: Sequence[Override], new: Sequence[Override], objects: Mapping[str, Any]
    ) -> None:
        with _TURNS:
            self._job = replace(configure_study(overrides, new), objects=objects)
        configure_jax()
        with self._in_project():
            self._study = study.Study(self._job.checked()[0])
        self.path = self._study.folder.path

    @contextmanager
    def _in_project(self) -> Iterator[None]:
        with _TURNS, self._job.in_project():
            yield

    def ask(self) -> Trial:
        """The next scenario to run: its `id`, its `inputs` by name, and a `seed` for its noise."""
        with self._in_project():
            return self._study.ask(1)[0]

    def tell(self, id: int, result: Any = None, *, error: str | None = None) -> None:
        """A cost, or `time` and signals by name. If the simulation broke, give its exception, or an `error`."""
        with self._in_project():
            self._study.tell(id, _output(result, error))

    def add(
        self,
        inputs: Mapping[str, Any] | Sequence[float],
        result: Any = None,
        *,
        error: str | None = None,
        seed: int = 0,
    ) -> int:
        """A result of today's system that the study did not ask for. Returns its id."""
        with self._in_project():
            return self._study.add(inputs, _output(result, error), seed)

    def give_up(self, id: int) -> None:
        """The trial will not be run. It can still be told, and until then the study does not pass."""
        with self._in_project():
            self._study.give_up(id)

    def open_trials(self) -> list[Trial]:
        """Those that have been asked for, and neither told nor given up."""
        with self._in_project():
            return self._study.open_trials()

    def report(self) -> Run:
        """Draws the whole report, and returns the results so far."""
        with self._in_project():
            return self._study.report()

    def __fspath__(self) -> str:
        return str(self.path)

    def __getstate__(self) -> tuple[Path, Mapping[str, Any]]:
        """Another process opens the folder for itself. That cannot hold a constraint that was given as a function."""
        return self.path, self._job.objects

    def __setstate__(self, state: tuple[Path, Mapping[str, Any]]) -> None:
        self._open([path_override("out", state[0])], [], state[1])

    def __repr__(self) -> str:
        return f"<Study in {self.path}>"


def _output(result: Any, error: str | None) -> Any:
    if (result is None) == (error is None):
        raise InputError("Give either a result, which is a cost or signals, or an error.")
    return result if error is None else RuntimeError(error)
