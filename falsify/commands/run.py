"""`falsify run`: search, classify what was found, and report it."""

from pathlib import Path
from typing import Any

import numpy as np

from falsify.analysis.findings import classify_findings, describe_modes
from falsify.analysis.second_look import Signals, confirm, record_signals
from falsify.analysis.trials import Ledger
from falsify.commands.assemble import build_sampler, read_settings
from falsify.commands.following import review
from falsify.commands.recording import Recording
from falsify.commands.status import Status
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Sampler
from falsify.core.settings import Settings
from falsify.metrics.distinct import distinct
from falsify.metrics.modes import Modes, find_modes
from falsify.metrics.summary import cost_quantiles, diversity
from falsify.report import brief, tables
from falsify.report.terminal import activity, progress_bar, show_run
from falsify.search.loop import Stop


def execute(config: dict[str, Any]) -> Status:
    settings = read_settings(config)
    run = Recording(settings)
    if settings.out and (summary := run.finished()):
        _show(summary, settings, settings.out)
        return run.status(summary)
    with run.building() as problem:
        sampler = build_sampler(settings, problem)
        evaluations = run.search(sampler, f"{settings.system.name}_{settings.sampler.name}")
        with run.timed("analysis"):
            failures = evaluations[evaluations.failed]
            modes = find_modes(failures, problem.system.space)
            game, columns = review(run, evaluations)
            run.folder.write_failures(evaluations, problem.system.space, {"mode": modes.label} | columns)
            found, signals = _classify(run, evaluations, modes)
            rows = distinct(problem.system.space.unit(failures.ev))
            run.discovery.found(np.flatnonzero(evaluations.failed)[rows])
            found = diversity(len(rows), modes) | found | game
        if settings.sampler.name == "random" and not settings.start_from:
            found["cost_quantiles"] = cost_quantiles(evaluations)
        run.discovery.write(run.folder)
        summary = run.summary(evaluations) | found
        run.folder.write_json("summary.json", summary)
        metrics = [(key, value) for key, _, value in tables.metric_rows(summary)]
        run.folder.write_table("metrics.csv", ("metric", "value"), metrics + tables.group_rows(summary))
        if summary["findings"]:
            run.folder.write_table("modes.csv", *tables.finding_table(summary))
        if settings.report == "brief":
            run.folder.write_text("report.html", brief.render(summary))
        else:
            with activity("Drawing the report"):
                _write_page(run, summary, sampler, evaluations, signals)
        # `report` comes last, so it also tells that the folder is whole.
        summary = run.summary(evaluations) | found | {"report": settings.report}
        run.folder.write_json("summary.json", summary)
    _show(summary, settings, run.folder.path)
    return run.status(summary)


def _show(summary: dict[str, Any], settings: Settings, folder: Path) -> None:
    if settings.report == "brief":
        print(tables.verdict(summary))
    else:
        show_run(summary, folder)


def _classify(run: Recording, evaluations: Evaluations, modes: Modes) -> tuple[dict[str, Any], Signals]:
    config, system = run.settings.analysis, run.problem.system
    findings = describe_modes(evaluations, modes, system.space)
    signals: Signals = {}
    confirmed: dict[int, str] = {}
    with progress_bar("Classifying", config.budget) as progress:
        ledger = Ledger(config.budget, system.threshold, progress)
        try:
            if run.stop != Stop.INTERRUPTED:
                signals = record_signals(system, evaluations, [finding["id"] for finding in findings], ledger)
                confirm(system, evaluations, ledger, confirmed)
                classify_findings(findings, evaluations, modes, system, config, ledger, run.settings.seed)
        except KeyboardInterrupt:
            run.stop = Stop.INTERRUPTED
    if ledger.spent:
        run.folder.write_arrays("analysis.npz", ledger.arrays())
    found = {"analysis_simulations": ledger.spent, "analysis_errors": ledger.errors, "findings": findings}
    if ledger.errors:
        found["analysis_error"] = ledger.first_error
    if answers := list(confirmed.values()):
        column = np.array([confirmed.get(row, "") for row in np.flatnonzero(evaluations.failed).tolist()])
        run.folder.write_failures(evaluations, system.space, {"mode": modes.label, "confirmed": column})
        found |= {
            "rechecked": len(answers),
            "confirmed": answers.count("yes"),
            "refuted": answers.count("no"),
        }
    return found, signals


def _write_page(
    run: Recording, summary: dict[str, Any], sampler: Sampler, evaluations: Evaluations, signals: Signals
) -> None:
    from falsify.report import page  # Matplotlib is slow to import, and bad input should not wait for it.

    system, ids = run.problem.system, np.array(page.pictured(summary), dtype=int)
    scene = system.scene()
    traces = system.trace(evaluations.ev[ids], evaluations.noise_seed[ids]) if len(ids) else {}
    if traces:
        run.folder.write_arrays(
            "traces.npz", {"id": ids, **traces, **{f"scene_{k}": v for k, v in scene.items()}}
        )
    run.folder.write_text(
        "report.html", page.render(summary, run.problem, sampler, evaluations, traces, signals)
    )
