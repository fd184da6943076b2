"""A search that others drive. All that it knows is in its folder, so any process can take the next step."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from falsify.analysis.what_if import changed
from falsify.commands.assemble import build_problem, build_sampler
from falsify.commands.conclusion import conclude
from falsify.commands.history import keep_history, read_history
from falsify.commands.recording import Recording
from falsify.commands.results import Run
from falsify.commands.resume import require_same_settings
from falsify.commands.source import require_same_columns
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Results
from falsify.core.problem import OrderFree, Sampler, uses_traces
from falsify.core.scenarios import Scenarios
from falsify.core.settings import Settings
from falsify.ev.waveform import Waveform
from falsify.report import brief
from falsify.search.encoding import encode
from falsify.search.loop import Stop
from falsify.simulators.external import External
from falsify.simulators.settings import BlackBoxConfig
from falsify.store.run_folder import RunFolder, holds_study, make_folder, require_unused
from falsify.store.trials import WAITING, Trials

MOST_TRIALS = 100_000
"""Each result rewrites the folder's tables."""
SIGNALS = "signals"
"""The folder with the signals of each trial that failed, since no simulator can give them again."""


class Trial(NamedTuple):
    id: int
    inputs: dict[str, Any]
    seed: int


class Study:
    def __init__(self, settings: Settings) -> None:
        """It opens the study in `settings.out`, or makes it."""
        if not isinstance(settings.system, BlackBoxConfig) or not settings.out:
            raise InputError(
                "A study needs inputs of your own: system=external 'system.inputs={speed:[5,30]}'."
            )
        self._settings, self.system = settings, External(settings.system, settings)
        self.system.recall = self._recall
        self._problem, self.folder = build_problem(settings, self.system), RunFolder(settings.out)
        self._history = read_history(settings, self._problem, self.folder)
        self._sampler, self._asks, self._told = self._new_sampler(), 0, 0
        """How often this process has asked its sampler, and how many results it has told it."""
        if not settings.out.is_dir():
            make_folder(settings.out, "", unused=False)
        with self.folder.locked(wait=True):
            if holds_study(settings.out):
                require_same_columns(self.folder.read_config(), settings)
                require_same_settings(self.folder, settings, f"Cannot open the study in {settings.out}")
                return
            require_unused(settings.out)
            self._read_trials().write(self.folder)
            self.folder.write_config(settings.stored())
            keep_history(self._history, self.folder)

    def ask(self, count: int) -> list[Trial]:
        with self._opened() as (trials, results):
            self._require_room(trials, count)
            while len(rows := np.flatnonzero(trials.id == WAITING)[:count]) < count:
                self._propose(trials, results)
            self._hand_out(trials, rows, results)
            return self._described(trials, rows)

    def tell(self, id: int, output: Any) -> None:
        with self._opened() as (trials, results):
            new, signals = self._judged(trials, self._row(trials, id), output, id)
            if not results or not len(before := results[_ids(results) == id]):
                self._save(trials, results, new, signals)
            elif not np.array_equal(before.cost, new.cost, equal_nan=True):
                raise InputError(
                    f"Trial {id} already has another result, with the cost {before.cost[0]:g}. "
                    "To keep both, add this one by its inputs."
                )

    def add(self, inputs: Mapping[str, Any], output: Any, seed: int) -> int:
        scenario = self._scenario(inputs, seed)
        latent, found = encode(self._problem, scenario.ev)
        if (reason := self.system.space.out_of_range(scenario.ev)[0]) or not found[0]:
            raise InputError(
                f"These inputs are not among the study's: {reason or 'its prior cannot give them'}."
            )
        with self._opened() as (trials, results):
            self._require_room(trials, 1)
            trials.add(latent, scenario.ev, scenario.noise_seed)
            id, row = trials.count, len(trials.id) - 1
            new, signals = self._judged(trials, row, output, id)
            self._hand_out(trials, np.array([row]), results)
            self._save(trials, results, new, signals)
        return id

    def give_up(self, id: int) -> None:
        with self._opened() as (trials, results):
            row = self._row(trials, id)
            if id in _ids(results):
                raise InputError(f"Trial {id} already has a result, so it cannot be given up.")
            trials.given_up[row] = True
            trials.write(self.folder)
            self._summarise(trials, results)

    def open_trials(self) -> list[Trial]:
        with self._opened() as (trials, results):
            rows = trials.without_result(_ids(results))
            return self._described(trials, rows[~trials.given_up[rows]])

    def result_of(self, id: int) -> Evaluations:
        results = self.folder.read_evaluations()
        return results[_ids(results) == id]

    def report(self) -> Run:
        with self._opened() as (trials, results):
            if not results:
                raise InputError(f"The study in {self.folder.path} has not been told any result yet.")
            recording = self._recording(trials, results)
            summary, failures = conclude(recording, self._sampler, results)
            return recording.result(summary, results, failures)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Trials, Evaluations | None]]:
        with self.folder.locked(wait=True):
            yield (
                self._read_trials(),
                self.folder.read_evaluations() if self.folder.has_evaluations() else None,
            )

    def _read_trials(self) -> Trials:
        return Trials.read(self.folder, self._problem.prior.dim, self.system.space.low.shape)

    def _new_sampler(self) -> Sampler:
        sampler = build_sampler(self._settings, self._problem, self._history)
        if not isinstance(sampler, OrderFree):
            raise InputError(
                "A study takes results in any order, so it needs sampler=auto or sampler=random."
            )
        return sampler

    def _propose(self, trials: Trials, results: Evaluations | None) -> None:
        """This process's sampler first repeats the asks that it has missed, which brings it to their state."""
        if self._asks > len(trials.told):  # Its last ask was never saved.
            self._sampler, self._asks, self._told = self._new_sampler(), 0, 0
        trials.told = np.append(trials.told, len(results or ()))
        missed, self._asks = trials.told[self._asks :], MOST_TRIALS + 1
        for told in missed:
            if results and told > self._told:
                self._sampler.tell(results[self._told : told])
            self._told, (latent, noise_seed) = told, self._sampler.ask()
        self._asks = len(trials.told)
        trials.add(latent, self._problem.prior.decode(latent), noise_seed)

    def _hand_out(self, trials: Trials, rows: Array, results: Evaluations | None) -> None:
        """The summary comes first, so that after a kill at any moment it never shows a pass too soon."""
        trials.id[rows] = trials.count + np.arange(len(rows))
        self._summarise(trials, results)
        trials.write(self.folder)

    def _judged(self, trials: Trials, row: int, output: Any, id: int) -> tuple[Evaluations, dict[str, Array]]:
        results, signals = self.system.judged(trials.ev[row], output, uses_traces(self._sampler))
        results = replace(results, details={"trial": np.array([id]), **results.details})
        rows = slice(row, row + 1)
        return self._problem.table(
            trials.latent[rows], trials.ev[rows], trials.noise_seed[rows], results
        ), signals

    def _save(
        self, trials: Trials, results: Evaluations | None, new: Evaluations, signals: Mapping[str, Array]
    ) -> None:
        if signals:
            (self.folder.path / SIGNALS).mkdir(exist_ok=True)
            arrays = {f"signal.{name}": values for name, values in signals.items()}
            self.folder.write_arrays(f"{SIGNALS}/{_ids(new)[0]}.npz", arrays)
        results = Evaluations.concatenate([results, new]) if results else new
        self.folder.write_evaluations(results)
        self.folder.write_errors(results, self.system.space)
        self.folder.write_failures(results, self.system.space, {})
        self._summarise(trials, results)

    def _summarise(self, trials: Trials, results: Evaluations | None) -> None:
        if results:
            summary = self._recording(trials, results).summary(results)
            self.folder.write_json("summary.json", summary)
            self.folder.write_text("report.html", brief.render(summary))

    def _recording(self, trials: Trials, results: Evaluations) -> Recording:
        given_up = trials.given_up[trials.without_result(_ids(results))]
        figures = {"open": int(np.sum(~given_up)), "given_up": int(np.sum(given_up))}
        recording = Recording.of(self._settings, self._problem, self.folder)
        recording.more["study"] = figures
        recording.stop = Stop.RUNNING if figures["open"] else Stop.TOLD
        return recording

    def _recall(self, ev: Array, noise_seed: Array) -> Results | None:
        results = self.folder.read_evaluations()
        found = results[(results.ev == ev).all(axis=1) & (results.noise_seed == noise_seed) & results.failed][
            :1
        ]
        if not len(found) or not (self.folder.path / (name := f"{SIGNALS}/{_ids(found)[0]}.npz")).is_file():
            return None
        signals = {key.removeprefix("signal."): x for key, x in self.folder.read_arrays(name, dict).items()}
        return Results(found.cost, details={**found.details, "signals": np.array([signals])})

    def _described(self, trials: Trials, rows: Array) -> list[Trial]:
        inputs = map(self.system.space.scenario, trials.ev[rows])
        return list(map(Trial, trials.id[rows].tolist(), inputs, trials.noise_seed[rows].tolist()))

    def _scenario(self, inputs: Mapping[str, Any], seed: int) -> Scenarios:
        space = self.system.space
        given = {"noise_seed": seed} | _plain(inputs)
        fixed = np.where(space.low == space.high, space.low, np.nan)
        scenario = changed(Scenarios(fixed[None], np.zeros(1, np.uint32)), space, given, None)
        for item, columns in zip(space.inputs, space.columns, strict=True):
            if np.isnan(scenario.ev[0, columns]).any():
                raise InputError(f"The input '{item.name}' has no value. An added result needs them all.")
        return scenario

    @staticmethod
    def _row(trials: Trials, id: int) -> int:
        if not isinstance(id, int | np.integer) or isinstance(id, bool) or not 0 <= id < trials.count:
            known = f"Its ids run from 0 to {trials.count - 1}" if trials.count else "It has none yet"
            raise InputError(f"The study has no trial {id!r}. {known}.")
        return int(np.argmax(trials.id == id))

    @staticmethod
    def _require_room(trials: Trials, count: int) -> None:
        if trials.count + count > MOST_TRIALS:
            raise InputError(
                f"A study holds at most {MOST_TRIALS:,} trials. Start another, with this as its history."
            )


def _ids(results: Evaluations | None) -> Array:
    return results.details["trial"] if results else np.empty(0, dtype=int)


def _plain(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """As they would be typed. A signal may be as a trial gave it."""
    plain: dict[str, Any] = {}
    for name, value in inputs.items():
        if isinstance(value, Waveform):
            plain |= {} if value.inner_times is None else {f"{name}.time": value.inner_times.tolist()}
            value = value.values
        plain[name] = np.asarray(value, dtype=object).tolist() if np.ndim(value) else np.asarray(value).item()
    return plain
