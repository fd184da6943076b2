"""`falsify.Study`: a search that you drive yourself."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from falsify.api.keywords import Keywords
from falsify.commands import study
from falsify.commands.results import Run
from falsify.commands.study import Trial
from falsify.config.job import configure_study
from falsify.config.overrides import Override, parse
from falsify.core.errors import InputError
from falsify.execution.runtime import configure_jax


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
        new = [] if "config" in settings else [Override("config", None), Override("system", "external")]
        objects = {key: item.today() for key, item in keywords.objects.items()}
        self._job = replace(configure_study(parse(keywords.overrides), new), objects=objects)
        configure_jax()
        with self._job.in_project():
            self._study = study.Study(self._job.checked()[0])
        self.path = self._study.folder.path

    def ask(self) -> Trial:
        """The next scenario to run: its `id`, its `inputs` by name, and a `seed` for its noise."""
        with self._job.in_project():
            return self._study.ask(1)[0]

    def tell(self, id: int, result: Any = None, *, error: str | None = None) -> None:
        """A cost, or `time` and signals by name. If the simulation broke, give its exception, or an `error`."""
        with self._job.in_project():
            self._study.tell(id, _output(result, error))

    def add(
        self, inputs: Mapping[str, Any], result: Any = None, *, error: str | None = None, seed: int = 0
    ) -> int:
        """A result of today's system that the study did not ask for. Returns its id."""
        with self._job.in_project():
            return self._study.add(inputs, _output(result, error), seed)

    def give_up(self, id: int) -> None:
        """The trial will not be run. It can still be told, and until then the study does not pass."""
        with self._job.in_project():
            self._study.give_up(id)

    def open_trials(self) -> list[Trial]:
        """Those that have been asked for, and neither told nor given up."""
        with self._job.in_project():
            return self._study.open_trials()

    def report(self) -> Run:
        """Draws the whole report, and returns the results so far."""
        with self._job.in_project():
            return self._study.report()

    def __fspath__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the folder for itself."""
        return Study, (None, None, None, self.path)

    def __repr__(self) -> str:
        return f"<Study in {self.path}>"


def _output(result: Any, error: str | None) -> Any:
    if (result is None) == (error is None):
        raise InputError("Give either a result, which is a cost or signals, or an error.")
    return result if error is None else RuntimeError(error)
