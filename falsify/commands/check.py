"""`falsify check`: logged traces judged by the requirements, with no simulator."""

import time
from contextlib import closing

from falsify.commands import results
from falsify.commands.gating import exit_status
from falsify.commands.status import Status
from falsify.logs.checker import Checker
from falsify.logs.discovery import Entry, find_logs
from falsify.logs.settings import CheckOptions
from falsify.logs.tally import Judged, Tally
from falsify.logs.workers import judged
from falsify.report import check as report
from falsify.report.terminal import activity, progress_bar, short_path
from falsify.requirements import gate
from falsify.store.run_folder import FORMAT, RunFolder, hidden_in, require_unused


def check(options: CheckOptions) -> results.Check:
    require_unused(options.out)
    began = time.perf_counter()
    logs, others = find_logs(options.logs, options.ignore)
    checker = Checker(options, logs)
    tally = Tally(options.system, checker.formulas)
    interrupted = _judge_all(checker, logs, tally)
    tally.require_fit()
    tally.require_same_units()
    summary = tally.summary() | {"interrupted": interrupted, "seconds": time.perf_counter() - began}
    decision = gate.of_check(summary)
    summary = {"format": FORMAT, "status": decision.gate.value, "reason": decision.reason} | summary
    summary["not_logs"] = {entry.name: entry.note for entry in others}
    read = {"time", *(name for formula in checker.formulas.values() for name in formula.signals)}
    summary["unread_signals"] = sorted({*options.signals, *options.on_change} - read)

    folder = RunFolder.create(
        options.out, "check", hidden_in(options.model_dump(mode="json", exclude={"out"}))
    )
    folder.write_table("check.csv", *report.csv_table(tally.judged))
    folder.write_text("junit.xml", report.junit(tally.judged, decision, summary["seconds"]))
    folder.write_json("check.json", summary)
    with activity("Drawing the report"):
        failures = [] if interrupted else tally.worst_failures()
        folder.write_text("report.html", report.page(summary, tally.judged, failures, checker.formulas))
    report.show(summary, tally.judged, short_path(folder.path))
    ending = exit_status(decision, gated=True)
    error = next((f"{log}: {problem}" for log, _, problem in report.problems(tally.judged)), "")
    return results.Check(
        folder.path, Status.INTERRUPTED if interrupted else ending, summary=summary, error=error
    )


def _judge_all(checker: Checker, logs: list[Entry], tally: Tally) -> bool:
    """Returns whether it was interrupted. The logs that are left then have no verdict."""
    try:
        with progress_bar("Checking", len(logs)) as progress, closing(judged(checker, logs)) as batches:
            for batch in batches:
                tally.add(*batch)
                progress(len(tally.judged))
    except KeyboardInterrupt:
        reason = "The check was interrupted before this log."
        tally.add(Judged.unread(entry.name, checker.formulas, reason) for entry in logs[len(tally.judged) :])
        return True
    return False
