"""`falsify check`: logged traces judged by the requirements, with no simulator."""

import time

from falsify.commands import results
from falsify.commands.gating import exit_status
from falsify.commands.status import Status
from falsify.logs.checker import Checker
from falsify.logs.discovery import Entry, find_logs
from falsify.logs.settings import CheckOptions
from falsify.report import check as report
from falsify.report.terminal import activity, progress_bar, short_path
from falsify.requirements import gate
from falsify.store.run_folder import FORMAT, RunFolder, hidden_in, require_unused


def check(options: CheckOptions) -> results.Check:
    require_unused(options.out)
    began, checker = time.perf_counter(), Checker(options)
    logs, others = find_logs(options.logs, options.ignore)
    checker.prepare(logs)
    interrupted = _judge_all(checker, logs)
    checker.require_fit()
    summary = checker.summary() | {"interrupted": interrupted, "seconds": time.perf_counter() - began}
    decision = gate.of_check(summary)
    summary = {"format": FORMAT, "status": decision.gate.value, "reason": decision.reason} | summary
    summary["not_logs"] = {entry.name: entry.note for entry in others}

    folder = RunFolder.create(
        options.out, "check", hidden_in(options.model_dump(mode="json", exclude={"out"}))
    )
    folder.write_json("check.json", summary)
    folder.write_table("check.csv", *report.csv_table(checker.judged))
    folder.write_text("junit.xml", report.junit(checker.judged, decision, summary["seconds"]))
    with activity("Drawing the report"):
        failures = [] if interrupted else checker.worst_failures()
        folder.write_text("report.html", report.page(summary, checker.judged, failures, checker.formulas))
    report.show(summary, checker.judged, short_path(folder.path))
    ending = exit_status(decision, gated=True)
    error = next((f"{log}: {problem}" for log, _, problem in report.problems(checker.judged)), "")
    return results.Check(
        folder.path, Status.INTERRUPTED if interrupted else ending, summary=summary, error=error
    )


def _judge_all(checker: Checker, logs: list[Entry]) -> bool:
    """Returns whether it was interrupted. The logs that are left then have no verdict."""
    try:
        with progress_bar("Checking", len(logs)) as progress:
            for done, entry in enumerate(logs, 1):
                checker.judge(entry)
                progress(done)
    except KeyboardInterrupt:
        for entry in logs[len(checker.judged) :]:
            checker.pass_over(entry, "The check was interrupted before this log.")
        return True
    return False
