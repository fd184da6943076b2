"""`falsify replay`: stored failures on today's code, as a regression test."""

import time
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictInt

from falsify.analysis.regression import require_fit
from falsify.analysis.replay import Replay
from falsify.commands.gating import exit_status
from falsify.commands.source import open_source
from falsify.commands.status import Status
from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome
from falsify.core.section import AbsolutePath, Section
from falsify.readers.baseline import read_baseline
from falsify.report import replay as report
from falsify.report.terminal import activity, progress_bar, short_path
from falsify.requirements import gate
from falsify.store.run_folder import RunFolder, require_unused
from falsify.store.suite import Scenarios, read_known, read_scenarios

Ids = Annotated[
    Annotated[list[StrictInt], Field(min_length=1)] | None,
    BeforeValidator(lambda v: [v] if type(v) is int else v),
]


class Config(Section):
    ids: Ids
    baseline: AbsolutePath | None
    fail_on: Literal["any", "new"]
    marginal: Literal["count", "skip"]
    trials: Annotated[int, Field(ge=2, le=100_000)]
    out: AbsolutePath | None


def execute(config: dict[str, Any]) -> Status:
    source, own = open_source(config, Config)
    if own.fail_on == "new" and not own.baseline:
        raise InputError("fail_on=new needs baseline=FILE, the replay.csv of an earlier replay.")
    if own.out:
        require_unused(own.out)
    scenarios = read_scenarios(source.folder, own.ids)
    if own.marginal == "skip" and scenarios.marginal.all():
        raise InputError("All these scenarios are marginal, so marginal=skip would test nothing.")
    known = read_known(source.folder)
    checksums = scenarios.checksums()
    before = _failed_before(scenarios, checksums, own)
    with source.system() as system:
        require_fit(system, scenarios.ev)
        with activity("Compiling the simulator"):
            system.prepare(gradient=False)
        began, today, interrupted = time.perf_counter(), Replay(system, scenarios), False
        try:
            with progress_bar("Replaying", len(scenarios)) as progress:
                today.run(known, own.trials, progress)
        except KeyboardInterrupt:
            interrupted = True
        seconds, checks = time.perf_counter() - began, today.checks.figures()
        # A failure outside the scenarios, such as on an empty lap, is not new if the source had one too.
        failed = "" if own.fail_on == "new" and known.failed else system.incidents().get(Outcome.FAILED, "")

    cases = []
    for row, outcome in enumerate(today.outcome.tolist()):
        marginal = bool(scenarios.marginal[row])
        tolerated = (own.fail_on == "new" and before[row]) or (own.marginal == "skip" and marginal)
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
    folder = RunFolder.create(own.out, f"{source.settings.system.name}_replay", source.settings.stored())
    folder.write_table("replay.csv", *report.csv_table(cases))
    folder.write_json("replay.json", {"status": decision.gate, "reason": decision.reason, "checks": checks})
    name = source.folder.path.resolve().name
    folder.write_text("junit.xml", report.junit(cases, decision, name, system.threshold, seconds))
    report.show(cases, system.threshold, f"Saved replay.csv and junit.xml in {short_path(folder.path)}")
    if interrupted:
        raise KeyboardInterrupt
    return exit_status(decision, gated=True)


def _failed_before(scenarios: Scenarios, checksums: list[int], own: Config) -> list[bool]:
    """A failure that the baseline does not hold is new."""
    if not own.baseline:
        return list(map(bool, scenarios.failed))
    baseline, keys = read_baseline(own.baseline), list(zip(scenarios.id.tolist(), checksums, strict=True))
    if baseline.keys().isdisjoint(keys):
        raise InputError(
            f"baseline={own.baseline} holds none of these scenarios. Name a replay of the same source."
        )
    return [baseline.get(key, False) for key in keys]
