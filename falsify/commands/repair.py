"""`falsify repair`: tune the controller against a run's failures, search again, and compare on fresh scenarios."""

import time
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from falsify.analysis.regression import require_fit
from falsify.analysis.repair.nominal import read_allowances
from falsify.analysis.repair.parameters import choose_parameters, with_values
from falsify.analysis.repair.problem import TunableProblem
from falsify.analysis.repair.tuner import Tuner, planned_simulations
from falsify.analysis.repair.validation import Validation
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
from falsify.report import repair as report
from falsify.report.terminal import activity, progress_bar, say
from falsify.requirements.gate import Decision, Gate
from falsify.search.loop import Limits, Stop, search
from falsify.store.run_folder import RunFolder, require_unused
from falsify.store.suite import read_scenarios

SECONDS, MOST_EFFORT, LEAST_EFFORT = 10, 100_000, 500
"""By default a quick system is tuned for about this long in each round, going by its stated speed."""


def repair(source: Source, options: RepairOptions) -> Repair:
    settings = source.settings
    require_unused(settings.out)
    parameters = choose_parameters(settings, options.tune)
    known = read_scenarios(source.folder, None).failures()
    with source.system() as system, ExitStack() as held:
        require_fit(system, known.ev)
        if not isinstance(system, Tunable):
            raise InputError(f"system={settings.system.label} has nothing that `falsify repair` can tune.")
        allowances = read_allowances(system.allowances, options.keep or {})
        with activity("Preparing the prior (trained once, then cached)"):
            problem = build_problem(settings, system)
        usual = max(10 * settings.budget, SECONDS / system.seconds, LEAST_EFFORT)
        effort = options.effort or int(min(usual, MOST_EFFORT))
        fresh = options.fresh or min(effort // 5, 1_000_000)
        searches = (options.rounds + 2) * settings.budget
        total = planned_simulations(effort, options.rounds, len(parameters)) + searches + 2 * fresh
        say(report.plan(parameters, allowances, total), stderr=True)
        progress = held.enter_context(progress_bar("Repairing", total))
        tunable = TunableProblem(
            settings, problem, parameters, allowances, partial(_search, settings), progress
        )
        held.enter_context(closing(tunable))
        began = time.perf_counter()
        # Streams of their own: the source's search drew from the seed itself.
        tuning, searching, validating = np.random.default_rng(settings.seed).spawn(3)
        tuner = Tuner(tunable, known, effort, tuning)
        if tunable.recompiles:
            say("Some parameters must be constants in JAX, so it is compiled for each setting.", stderr=True)
        folder = held.enter_context(RunFolder.claim(settings.out, f"{settings.system.label}_repair"))
        summary: dict[str, Any] = {
            "source": str(source.folder.path.absolute()),
            "seed": settings.seed,
            "verdict": "unchecked",
            "rounds": [],
        }
        try:
            for _ in range(options.rounds):
                still_fails = _round(tuner, searching, summary["rounds"])
                _save(folder, tuner, summary, began)
                if not still_fails:
                    break
            tuner.settle()
            status = exit_status(_validate(tuner, fresh, validating, folder, summary), settings.gate)
        except KeyboardInterrupt:
            status = Status.INTERRUPTED
        finally:  # Whatever ends it, the folder has the best setting so far.
            _save(folder, tuner, summary, began)
    report.show_repair(summary, folder.path)
    return Repair(folder.path, status, error=summary.get("error", ""), summary=summary)


def _search(settings: Settings, problem: Problem, seed: int) -> Evaluations:
    """It goes on past `stop_after`: one failure is too few to tune against."""
    sampler = build_sampler(settings.model_copy(update={"seed": seed}), problem)
    problem.system.prepare(sampler.uses_gradient)
    found, stop = search(
        problem, sampler, Limits(settings.budget, None, settings.time_limit, settings.lookahead)
    )
    if found is None or stop == Stop.INTERRUPTED:
        raise KeyboardInterrupt
    return found


def _round(tuner: Tuner, rng: np.random.Generator, rounds: list[dict[str, Any]]) -> bool:
    """Adds a round, and says whether failures are still found."""
    score = tuner.tune()
    found = tuner.problem.search(tuner.best, rng)
    still_fails = tuner.learn(found)
    row = {"known_failing": score.failing, "simulations": len(found), "failures": int(found.failed.sum())}
    rounds.append(row | {"overrides": _overrides(tuner)})
    remain = f"Round {len(rounds)}: {score.failing:.0%} of the known failures remain"
    say(f"{remain}, and a new search finds {row['failures']:,} in {len(found):,} simulations.", stderr=True)
    return still_fails


def _validate(
    tuner: Tuner, fresh: int, rng: np.random.Generator, folder: RunFolder, summary: dict[str, Any]
) -> Decision:
    """Adds the comparison and its verdict to the summary."""
    if tuner.best == tuner.problem.original:
        summary["verdict"] = "unchanged"
        return Decision(Gate.FAILED, "The known failures remain.")
    validation = Validation(tuner.problem, tuner.best, fresh, rng)
    summary |= validation.result | {"verdict": validation.verdict()}
    folder.write_arrays("fresh.npz", validation.arrays())
    if (decision := validation.decision()).errored:
        summary["error"] = tuner.problem.last_error
    return decision


def _overrides(tuner: Tuner) -> dict[str, float]:
    return {p.key: tuner.best[p.path] for p in tuner.problem.parameters if tuner.best[p.path] != p.original}


def _save(folder: RunFolder, tuner: Tuner, summary: dict[str, Any], began: float) -> None:
    best, parameters = tuner.best, tuner.problem.parameters
    summary |= {
        "overrides": _overrides(tuner),
        "parameters": {
            p.key: {"low": p.low, "high": p.high, "before": p.original, "after": best[p.path]}
            for p in parameters
        },
        "simulations": tuner.problem.simulations,
        "seconds": time.perf_counter() - began,
    }
    folder.write_json("repair.json", summary)
    folder.write_config(with_values(tuner.problem.settings, best).stored(), "repaired.yaml")
    folder.write_table(
        "trials.csv",
        ["round", *(p.key for p in parameters), "loss", "failing", "allowance_used"],
        ([number, *(values[p.path] for p in parameters), *score] for number, values, score in tuner.trials),
    )
