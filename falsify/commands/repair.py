"""`falsify repair`: tune the controller against a run's failures, search again, and compare on fresh scenarios."""

import time
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from falsify.analysis.regression import require_fit
from falsify.analysis.repair.bench import Bench, Scenarios
from falsify.analysis.repair.check import Check
from falsify.analysis.repair.nominal import read_allowances
from falsify.analysis.repair.parameters import Values, choose_parameters, with_values
from falsify.analysis.repair.tuner import Tuner
from falsify.commands.assemble import build_problem, build_sampler
from falsify.commands.gating import exit_status
from falsify.commands.results import Repair
from falsify.commands.settings import RepairOptions
from falsify.commands.source import Source
from falsify.commands.status import Status
from falsify.core.abilities import Tunable
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem
from falsify.core.settings import Settings
from falsify.report import repair as shown
from falsify.report.terminal import activity, progress_bar
from falsify.requirements.gate import decide
from falsify.search.loop import Limits, Stop, search
from falsify.store.run_folder import RunFolder, make_folder, require_unused
from falsify.store.suite import read_scenarios

SECONDS, MOST_EFFORT, LEAST_EFFORT = 10, 100_000, 500
"""By default a quick system is tuned for about this long in each round, going by its stated speed."""


def repair(source: Source, options: RepairOptions) -> Repair:
    settings = source.settings
    if settings.out:
        require_unused(settings.out)
    parameters = choose_parameters(settings, options.tune)
    known = read_scenarios(source.folder, None)
    stored = Scenarios(known.ev, known.noise_seed)
    with source.system() as system, ExitStack() as held:
        require_fit(system, stored.ev)
        if not isinstance(system, Tunable):
            raise InputError(f"system={settings.system.label} has nothing that `falsify repair` can tune.")
        allowances = read_allowances(system.allowances, options.keep or {})
        with activity("Preparing the prior (trained once, then cached)"):
            problem = build_problem(settings, system)
        usual = max(10 * settings.budget, SECONDS / system.seconds, LEAST_EFFORT)
        effort = options.effort or int(min(usual, MOST_EFFORT))
        fresh = options.fresh or min(effort // 5, 1_000_000)
        searches = (options.rounds + 2) * settings.budget
        total = Tuner.plan(effort, options.rounds, len(parameters)) + searches + 2 * fresh
        shown.show_plan(parameters, allowances, total)
        progress = held.enter_context(progress_bar("Repairing", total))
        bench = held.enter_context(
            closing(Bench(settings, problem, parameters, allowances, partial(_search, settings), progress))
        )
        tuning = _Repair(source, bench, stored, effort)
        held.enter_context(tuning.folder.locked())
        status = tuning.carry_out(options.rounds, fresh)
    shown.show_repair(tuning.result, tuning.folder.path)
    return Repair(tuning.folder.path, status, error=tuning.result.get("error", ""), summary=tuning.result)


def _search(settings: Settings, problem: Problem, seed: int) -> Evaluations:
    """It goes on past `stop_after`: one failure is too few to tune against."""
    sampler = build_sampler(settings.model_copy(update={"seed": seed}), problem)
    problem.system.prepare(sampler.uses_gradient)
    found, stop = search(problem, sampler, Limits(settings.budget, None, settings.time_limit))
    if found is None or stop == Stop.INTERRUPTED:
        raise KeyboardInterrupt
    return found


class _Repair:
    def __init__(self, source: Source, bench: Bench, stored: Scenarios, effort: int) -> None:
        self.bench, self.settings, self._began = bench, source.settings, time.perf_counter()
        # Streams of their own: the source's search drew from the seed itself.
        self._tuning, self._searching, self._checking = np.random.default_rng(self.settings.seed).spawn(3)
        self.tuner = Tuner(bench, stored, effort, self._tuning)
        if bench.recompiles:
            shown.show_recompiling()
        self.folder = RunFolder(make_folder(self.settings.out, f"{self.settings.system.name}_repair"))
        self.result: dict[str, Any] = {
            "source": str(source.folder.path.absolute()),
            "seed": self.settings.seed,
            "verdict": "unchecked",
            "rounds": [],
        }

    def carry_out(self, rounds: int, fresh: int) -> Status:
        """Whatever ends it, the folder has the best setting so far."""
        try:
            for _ in range(rounds):
                if not self._round():
                    break
            self.tuner.settle()
            return self._check(fresh)
        except KeyboardInterrupt:
            return Status.INTERRUPTED
        finally:
            self._save()

    def _round(self) -> bool:
        """Whether failures are still found."""
        score = self.tuner.tune()
        found = self.bench.search(self.tuner.best, self._searching)
        failing = self.tuner.learn(found)
        row = {"known_failing": score.failing, "simulations": len(found), "failures": int(found.failed.sum())}
        self.result["rounds"].append(row | {"overrides": self._changes(self.tuner.best)})
        shown.show_round(len(self.result["rounds"]), row)
        self._save()
        return failing

    def _check(self, fresh: int) -> Status:
        if self.tuner.best == self.bench.original:
            self.result["verdict"] = "unchanged"
            return exit_status(decide("", "The known failures remain.", ""), self.settings.gate)
        check = Check(self.bench, self.tuner.best, fresh, self._checking)
        self.result |= check.result | {"verdict": check.verdict()}
        self.folder.write_arrays("fresh.npz", check.arrays())
        if (decision := check.decision()).errored:
            self.result["error"] = self.bench.last_error
        return exit_status(decision, self.settings.gate)

    def _changes(self, values: Values) -> dict[str, float]:
        return {p.key: values[p.path] for p in self.bench.parameters if values[p.path] != p.original}

    def _save(self) -> None:
        best, parameters = self.tuner.best, self.bench.parameters
        self.result |= {
            "overrides": self._changes(best),
            "parameters": {
                p.key: {"low": p.low, "high": p.high, "before": p.original, "after": best[p.path]}
                for p in parameters
            },
            "simulations": self.bench.simulations,
            "seconds": time.perf_counter() - self._began,
        }
        self.folder.write_json("repair.json", self.result)
        repaired = with_values(self.settings, best).stored()
        self.folder.write_config(repaired, "repaired.yaml")
        self.folder.write_table(
            "trials.csv",
            ["round", *(p.key for p in parameters), "loss", "failing", "allowance_used"],
            ([number, *(v[p.path] for p in parameters), *score] for number, v, score in self.tuner.trials),
        )
