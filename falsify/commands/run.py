"""`falsify run`: search, classify what was found, and report it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from falsify.analysis.confirmation import Signals, confirm, record_signals
from falsify.analysis.distinct import distinct
from falsify.analysis.findings import classify_findings, describe_modes
from falsify.analysis.modes import Modes, find_modes
from falsify.analysis.review import Review, Reviewed
from falsify.analysis.summary import cost_quantiles, diversity
from falsify.analysis.trials import Ledger
from falsify.commands.assemble import build_sampler
from falsify.commands.recording import Recording
from falsify.commands.results import Run, load
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Sampler
from falsify.core.settings import Settings
from falsify.report import brief, tables
from falsify.report.terminal import activity, progress_bar, show_run
from falsify.search.loop import Stop


def run(settings: Settings) -> Run:
    recording = Recording(settings)
    if settings.out and (summary := recording.finished()):
        _show(summary, settings, settings.out)
        return replace(load(settings.out), summary=summary, ending=recording.status(summary))
    with recording.building() as problem:
        sampler = build_sampler(settings, problem)
        evaluations = recording.search(sampler, f"{settings.system.label}_{settings.sampler.label}")
        with recording.timed("analysis"):
            failures = evaluations[evaluations.failed]
            modes = find_modes(failures, problem.system.space)
            review = _review(recording, evaluations)
            columns = {"mode": modes.label} | review.columns
            table = recording.folder.write_failures(evaluations, problem.system.space, columns)
            found, signals, confirmed = _classify(recording, evaluations, modes)
            if confirmed:
                table = recording.folder.write_failures(
                    evaluations, problem.system.space, columns | confirmed
                )
            rows = distinct(problem.system.space.unit(failures.ev))
            recording.discovery.found(np.flatnonzero(evaluations.failed)[rows])
            found = diversity(len(rows), modes) | found | review.summary
        if settings.sampler.name == "random" and not settings.start_from:
            found["cost_quantiles"] = cost_quantiles(evaluations)
        recording.discovery.write(recording.folder)
        summary = recording.summary(evaluations) | found
        recording.folder.write_json("summary.json", summary)
        metrics = [(key, value) for key, _, value in tables.metric_rows(summary)]
        recording.folder.write_table("metrics.csv", ("metric", "value"), metrics + tables.group_rows(summary))
        if summary["findings"]:
            recording.folder.write_table("modes.csv", *tables.finding_table(summary))
        if settings.report == "brief":
            recording.folder.write_text("report.html", brief.render(summary))
        else:
            with activity("Drawing the report"):
                _write_page(recording, summary, sampler, evaluations, signals)
        # `report` comes last, so it also tells that the folder is whole.
        summary = recording.summary(evaluations) | found | {"report": settings.report}
        recording.folder.write_json("summary.json", summary)
    _show(summary, settings, recording.folder.path)
    return recording.result(summary, evaluations, table)


def _review(recording: Recording, evaluations: Evaluations) -> Review:
    if not isinstance(system := recording.problem.system, Reviewed):
        return Review({}, {}, {}, {})
    review = system.review(recording.problem, recording.settings, evaluations)
    for name, arrays in review.files.items():
        recording.folder.write_arrays(name, arrays)
    for stage, seconds in review.seconds.items():
        recording.seconds[stage] = recording.seconds.get(stage, 0.0) + seconds
    return review


def _show(summary: dict[str, Any], settings: Settings, folder: Path) -> None:
    if settings.report == "brief":
        print(tables.verdict(summary))
    else:
        show_run(summary, folder)


def _classify(
    recording: Recording, evaluations: Evaluations, modes: Modes
) -> tuple[dict[str, Any], Signals, dict[str, Any]]:
    config, system = recording.settings.analysis, recording.problem.system
    findings = describe_modes(evaluations, modes, system.space)
    signals: Signals = {}
    confirmed: dict[int, str] = {}
    with progress_bar("Classifying", config.budget) as progress:
        ledger = Ledger(config.budget, system.threshold, progress)
        try:
            if recording.stop != Stop.INTERRUPTED:
                signals = record_signals(system, evaluations, [finding["id"] for finding in findings], ledger)
                confirm(system, evaluations, ledger, confirmed)
                classify_findings(
                    findings, evaluations, modes, system, config, ledger, recording.settings.seed
                )
        except KeyboardInterrupt:
            recording.stop = Stop.INTERRUPTED
    if ledger.spent:
        recording.folder.write_arrays("analysis.npz", ledger.arrays())
    found = {"analysis_simulations": ledger.spent, "analysis_errors": ledger.errors, "findings": findings}
    if ledger.errors:
        found["analysis_error"] = ledger.first_error
    columns = {}
    if answers := list(confirmed.values()):
        column = np.array([confirmed.get(row, "") for row in np.flatnonzero(evaluations.failed).tolist()])
        columns["confirmed"] = column
        found |= {
            "rechecked": len(answers),
            "confirmed": answers.count("yes"),
            "refuted": answers.count("no"),
        }
    return found, signals, columns


def _write_page(
    recording: Recording,
    summary: dict[str, Any],
    sampler: Sampler,
    evaluations: Evaluations,
    signals: Signals,
) -> None:
    from falsify.report import page  # Matplotlib is slow to import, and bad input should not wait for it.

    system, ids = recording.problem.system, np.array(page.pictured(summary), dtype=int)
    scene = getattr(system, "scene", dict[str, Any])()
    traces = (
        system.trace(evaluations.ev[ids], evaluations.noise_seed[ids])
        if len(ids) and hasattr(system, "trace")
        else {}
    )
    if traces:
        recording.folder.write_arrays(
            "traces.npz", {"id": ids, **traces, **{f"scene_{k}": v for k, v in scene.items()}}
        )
    recording.folder.write_text(
        "report.html", page.render(summary, recording.problem, sampler, evaluations, traces, signals)
    )
