"""`falsify replay`: stored failures on today's code, as a regression test."""

import time
from typing import Any, NamedTuple

from falsify.analysis.regression import require_fit
from falsify.analysis.replay import Replay
from falsify.commands import results
from falsify.commands.gating import exit_status
from falsify.commands.settings import ReplayOptions
from falsify.commands.source import Source
from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome
from falsify.readers.baseline import read_baseline
from falsify.report import replay as report
from falsify.report.terminal import activity, progress_bar, short_path
from falsify.requirements import gate
from falsify.store.run_folder import RunFolder, require_unused
from falsify.store.suite import Scenarios, read_known, read_scenarios


class Judged(NamedTuple):
    cases: list[report.Case]
    decision: gate.Decision
    checks: dict[str, Any]
    threshold: float
    seconds: float
    interrupted: bool


def replay(source: Source, options: ReplayOptions) -> results.Replay:
    settings = source.settings
    if settings.out:
        require_unused(settings.out)
    cases, decision, checks, threshold, seconds, interrupted = judge(source, options)
    folder = RunFolder.create(settings.out, f"{settings.system.label}_replay", settings.stored())
    rows = folder.write_table("replay.csv", *report.csv_table(cases))
    folder.write_json("replay.json", {"status": decision.gate, "reason": decision.reason, "checks": checks})
    folder.write_text(
        "junit.xml", report.junit(cases, decision, source.folder.path.resolve().name, threshold, seconds)
    )
    report.show(cases, threshold, f"Saved replay.csv and junit.xml in {short_path(folder.path)}")
    if interrupted:
        raise KeyboardInterrupt
    return results.Replay(folder.path, exit_status(decision, gated=True), rows=rows, decision=decision)


def judge(source: Source, options: ReplayOptions) -> Judged:
    """It writes nothing."""
    scenarios = read_scenarios(source.folder, options.ids)
    if options.marginal == "skip" and scenarios.marginal.all():
        raise InputError("All these scenarios are marginal, so marginal=skip would test nothing.")
    known = read_known(source.folder)
    checksums = scenarios.checksums()
    before = _failed_before(scenarios, checksums, options)
    with source.system() as system:
        require_fit(system, scenarios.ev)
        with activity("Compiling the simulator"):
            system.prepare(gradient=False)
        began, today, interrupted = time.perf_counter(), Replay(system, scenarios), False
        try:
            with progress_bar("Replaying", len(scenarios)) as progress:
                today.run(known, options.trials, progress)
        except KeyboardInterrupt:
            interrupted = True
        seconds, checks = time.perf_counter() - began, today.checks.figures()
        # A failure outside the scenarios, such as on an empty lap, is not new if the source had one too.
        failed = (
            ""
            if options.fail_on == "new" and known.failed
            else today.checks.incidents.get(Outcome.FAILED, "")
        )

    cases = []
    for row, outcome in enumerate(today.outcome.tolist()):
        marginal = bool(scenarios.marginal[row])
        tolerated = (options.fail_on == "new" and before[row]) or (options.marginal == "skip" and marginal)
        cases.append(
            report.Case(
                id=int(scenarios.id[row]),
                cost=float(today.cost[row]),
                outcome=outcome,
                change=report.change(outcome, before[row]),
                marginal=marginal,
                stored_cost=float(scenarios.cost[row]),
                checksum=checksums[row],
                trials=int(today.trials[row]),
                detail=today.detail[row],
                gate=gate.of_case(outcome, before[row], tolerated),
            )
        )
    errored = "The replay was interrupted." if interrupted else checks["errored"]
    decision = gate.of_replay([(case.outcome, case.gate) for case in cases], errored, failed)
    return Judged(cases, decision, checks, system.threshold, seconds, interrupted)


def _failed_before(scenarios: Scenarios, checksums: list[int], options: ReplayOptions) -> list[bool]:
    """A failure that the baseline does not hold is new."""
    if not options.baseline:
        return list(map(bool, scenarios.failed))
    baseline, keys = read_baseline(options.baseline), list(zip(scenarios.id.tolist(), checksums, strict=True))
    if baseline.keys().isdisjoint(keys):
        raise InputError(
            f"baseline={options.baseline} holds none of these scenarios. Name a replay of the same source."
        )
    return [baseline.get(key, False) for key in keys]
