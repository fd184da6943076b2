"""A search that others drive. All that it knows is in its folder, so any process can take the next step."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from falsify.commands.added import added_scenario
from falsify.commands.assemble import build_problem, build_sampler, require_batch
from falsify.commands.conclusion import conclude
from falsify.commands.history import keep_history, read_history
from falsify.commands.results import Run
from falsify.commands.resume import require_same_settings
from falsify.commands.search_state import SearchState
from falsify.commands.source import require_same_columns
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Results
from falsify.core.problem import uses_traces
from falsify.core.settings import Settings
from falsify.report import brief
from falsify.search.loop import Stop
from falsify.search.proposer import Proposer
from falsify.simulators.external import External
from falsify.simulators.settings import BlackBoxConfig
from falsify.store.run_folder import RunFolder, holds_study, make_folder, require_unused
from falsify.store.trials import WAITING, Trials, read_signals, write_signals

_OF_THE_REPORT = ("metrics.csv", "modes.csv", "discovery.json")
"""Only a whole report writes these, and the next result makes them stale."""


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
        history = read_history(settings, self._problem, self.folder)
        self._proposer = Proposer(partial(build_sampler, settings, self._problem, history))
        if not settings.out.is_dir():
            make_folder(settings.out, "", unused=False)
        with self.folder.locked(wait=True):
            if holds_study(settings.out):
                require_same_columns(self.folder.read_config(), settings)
                require_same_settings(self.folder, settings, f"Cannot open the study in {settings.out}")
            else:
                require_unused(settings.out)
                self._read_trials().write(self.folder)
                self.folder.write_config(settings.stored())
            keep_history(history, self.folder)

    def ask(self, count: int) -> list[Trial]:
        with self._opened() as (trials, results):
            trials.require_room(count)
            require_batch("count", count, self._problem)
            try:
                while len(rows := np.flatnonzero(trials.id == WAITING)[:count]) < count:
                    trials.told = np.append(trials.told, len(results or ()))
                    latent, noise_seed = self._proposer.propose(trials.told, results)
                    trials.add(latent, self._problem.prior.decode(latent), noise_seed)
                self._hand_out(trials, rows, results)
            except BaseException:
                self._proposer.forget()
                raise
            return self._described(trials, rows)

    def tell(self, id: int, output: Any) -> None:
        with self._opened() as (trials, results):
            new, signals = self._judged(trials, trials.row(id), output, id)
            if not results or not len(before := results[_ids(results) == id]):
                self._save(trials, results, new, signals)
            elif np.array_equal(before.cost, new.cost, equal_nan=True):
                self._write_tables(trials, results)  # The first telling may have been killed before them.
            else:
                told = f"the cost {before.cost[0]:g}" if before.judged[0] else "an error"
                raise InputError(
                    f"Trial {id} already has another result, {told}. To keep both, add this one by its inputs."
                )

    def add(self, inputs: Any, output: Any, seed: int) -> int:
        latent, scenario = added_scenario(self._problem, inputs, seed)
        with self._opened() as (trials, results):
            trials.require_room(1)
            trials.add(latent, scenario.ev, scenario.noise_seed)
            id, row = trials.count, len(trials.id) - 1
            new, signals = self._judged(trials, row, output, id)
            self._hand_out(trials, np.array([row]), results)
            self._save(trials, results, new, signals)
        return id

    def give_up(self, id: int) -> None:
        with self._opened() as (trials, results):
            row = trials.row(id)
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
            state = self._state(trials, results)
            summary, failures = conclude(state, self._proposer.sampler, results)
            return state.result(summary, results, failures)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Trials, Evaluations | None]]:
        with self.folder.locked(wait=True):
            yield (
                self._read_trials(),
                self.folder.read_evaluations() if self.folder.has_evaluations() else None,
            )

    def _read_trials(self) -> Trials:
        return Trials.read(self.folder, self._problem.prior.dim, self.system.space.low.shape)

    def _hand_out(self, trials: Trials, rows: Array, results: Evaluations | None) -> None:
        """The summary comes first, so that after a kill at any moment it never shows a pass too soon."""
        trials.id[rows] = trials.count + np.arange(len(rows))
        self._summarise(trials, results)
        trials.write(self.folder)

    def _judged(self, trials: Trials, row: int, output: Any, id: int) -> tuple[Evaluations, dict[str, Array]]:
        results, signals = self.system.judged(trials.ev[row], output, uses_traces(self._proposer.sampler))
        results = replace(results, details={"trial": np.array([id]), **results.details})
        rows = slice(row, row + 1)
        return self._problem.table(
            trials.latent[rows], trials.ev[rows], trials.noise_seed[rows], results
        ), signals

    def _save(
        self, trials: Trials, results: Evaluations | None, new: Evaluations, signals: Mapping[str, Array]
    ) -> None:
        if signals:
            write_signals(self.folder, _ids(new)[0], signals)
        results = Evaluations.concatenate([results, new]) if results else new
        for name in _OF_THE_REPORT:
            (self.folder.path / name).unlink(missing_ok=True)
        self.folder.write_evaluations(results)
        self._write_tables(trials, results)

    def _write_tables(self, trials: Trials, results: Evaluations) -> None:
        self.folder.write_errors(results, self.system.space)
        self.folder.write_failures(results, self.system.space, {})
        self._summarise(trials, results)

    def _summarise(self, trials: Trials, results: Evaluations | None) -> None:
        if results:
            summary = self._state(trials, results).summary(results)
            self.folder.write_json("summary.json", summary)
            self.folder.write_text("report.html", brief.render(summary))

    def _state(self, trials: Trials, results: Evaluations) -> SearchState:
        given_up = trials.given_up[trials.without_result(_ids(results))]
        figures = {"open": int(np.sum(~given_up)), "given_up": int(np.sum(given_up))}
        analysis = self._settings.analysis.model_copy(update={"budget": 0})  # It would need a simulator.
        settings = self._settings.model_copy(update={"analysis": analysis})
        state = SearchState.of(settings, self._problem, self.folder)
        state.more["study"] = figures
        state.stop = Stop.RUNNING if figures["open"] else Stop.TOLD
        return state

    def _recall(self, ev: Array, noise_seed: Array) -> Results | None:
        results = self.folder.read_evaluations()
        same = (results.ev == ev).all(axis=1) & (results.noise_seed == noise_seed)
        found = results[same & results.failed][:1]
        if not len(found) or not (signals := read_signals(self.folder, _ids(found)[0])):
            return None
        return Results(found.cost, details={**found.details, "signals": np.array([signals])})

    def _described(self, trials: Trials, rows: Array) -> list[Trial]:
        inputs = map(self.system.space.scenario, trials.ev[rows])
        return list(map(Trial, trials.id[rows].tolist(), inputs, trials.noise_seed[rows].tolist()))


def _ids(results: Evaluations | None) -> Array:
    return results.details["trial"] if results else np.empty(0, dtype=int)
