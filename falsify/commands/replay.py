"""`falsify replay`: stored failures on today's code, as a regression test."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

from falsify.analysis.regression import require_fit, with_fixed
from falsify.analysis.replay import Replay, TestCase
from falsify.commands import results
from falsify.commands.gating import exit_status
from falsify.commands.settings import ReplayOptions
from falsify.commands.source import Source
from falsify.commands.what_if import WhatIf, versions_of, what_if
from falsify.core.environment import hidden
from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome
from falsify.readers.baseline import read_baseline
from falsify.report import replay as report
from falsify.report.terminal import activity, progress_bar, short_path
from falsify.requirements import gate
from falsify.store.run_folder import RunFolder, require_unused
from falsify.store.suite import StoredScenarios, read_checks, read_scenarios, retries


class Judged(NamedTuple):
    cases: list[TestCase]
    decision: gate.Decision
    checks: dict[str, Any]
    threshold: float
    seconds: float
    interrupted: bool
    what_if: WhatIf | None


def replay(source: Source, options: ReplayOptions) -> results.Replay:
    settings = source.settings
    require_unused(settings.out)
    cases, decision, checks, threshold, seconds, interrupted, traced = judge(source, options)
    folder = RunFolder.create(settings.out, f"{settings.system.label}_replay", settings.stored())
    rows = folder.write_table("replay.csv", *report.csv_table(cases))
    folder.write_json("replay.json", {"status": decision.gate, "reason": decision.reason, "checks": checks})
    name = source.folder.path.resolve().name
    folder.write_text("junit.xml", report.junit_xml(cases, decision, name, threshold, seconds))
    if traced:
        traced.write(folder)
        traced.show()
    saved = "report.html, what_if.csv, " * bool(traced) + "replay.csv and junit.xml"
    report.show(cases, threshold, f"Saved {saved} in {short_path(folder.path)}")
    if interrupted:
        raise KeyboardInterrupt
    return results.Replay(folder.path, exit_status(decision, gated=True), rows=rows, decision=decision)


def judge(source: Source, options: ReplayOptions) -> Judged:
    """It writes nothing."""
    scenarios = read_scenarios(source.folder, options.ids)
    if options.marginal == "skip" and scenarios.marginal.all():
        raise InputError("All these scenarios are marginal, so marginal=skip would test nothing.")
    past, cases = read_checks(source.folder), _cases(scenarios, options)
    seeds = options.seeds if retries(source.folder) else options.seeds or 0
    with source.system() as system:
        scenarios = replace(scenarios, ev=with_fixed(system, scenarios.ev, source.added))
        require_fit(system, scenarios.ev)
        versions, traced = versions_of(scenarios, system, options) if options.traced else {}, None
        with activity("Compiling the simulator"):
            system.prepare(gradient=False)
        began, today, interrupted = time.perf_counter(), Replay(system, scenarios, cases), False
        try:
            with progress_bar("Replaying", len(scenarios)) as progress:
                today.run(past, options.trials, seeds, progress)
            if versions:
                traced = what_if(scenarios, versions, system, source.settings, options)
        except KeyboardInterrupt:
            interrupted = True
        seconds, checks = time.perf_counter() - began, today.checks.figures()
        failed = today.checks.incidents.get(Outcome.FAILED, "")
    if options.fail_on == "new" and past.failed:
        failed = ""  # One outside the scenarios, such as on an empty lap, is not new if the source had one.
    errored = "The replay was interrupted." if interrupted else checks["errored"]
    decision = gate.of_replay([(case.outcome, case.gate) for case in cases], hidden(errored), hidden(failed))
    if traced:
        decision = _with_changed(decision, traced.outcomes)
    return Judged(cases, decision, checks, system.threshold, seconds, interrupted, traced)


def _with_changed(stored: gate.Decision, outcomes: list[str]) -> gate.Decision:
    """A changed scenario can fail the gate. It never passes it in the stored one's place."""
    said = {name: f"A changed scenario {name}." * (name in outcomes) for name in ("errored", "failed")}
    return gate.decide(
        stored.reason if stored.errored else said["errored"],
        stored.reason if stored.gate == gate.Gate.FAILED else said["failed"],
        stored.reason
        or "A changed scenario ended unconverged, with no verdict." * ("unconverged" in outcomes),
    )


def _cases(scenarios: StoredScenarios, options: ReplayOptions) -> list[TestCase]:
    keys = list(zip(scenarios.id.tolist(), scenarios.checksums(), strict=True))
    failed = scenarios.failed.tolist()
    if options.baseline:
        baseline = read_baseline(options.baseline)
        if baseline.keys().isdisjoint(keys):
            raise InputError(
                f"baseline={options.baseline} holds none of these scenarios. Name a replay of the same source."
            )
        failed = [baseline.get(key, False) for key in keys]  # A failure that it does not hold is new.
    cases = []
    for row, (number, checksum) in enumerate(keys):
        marginal = bool(scenarios.marginal[row])
        tolerated = (options.fail_on == "new" and failed[row]) or (options.marginal == "skip" and marginal)
        cases.append(TestCase(number, checksum, float(scenarios.cost[row]), marginal, failed[row], tolerated))
    return cases
