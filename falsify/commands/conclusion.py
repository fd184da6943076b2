"""What follows a search: classifying what it found, and reporting it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from falsify.analysis.distinct import distinct
from falsify.analysis.examples import Examples
from falsify.analysis.findings import Findings
from falsify.analysis.modes import Modes, find_modes
from falsify.analysis.review import Review, Reviewed
from falsify.analysis.summary import cost_quantiles, diversity
from falsify.analysis.trials import TrialBudget
from falsify.commands.run_causes import find_causes
from falsify.commands.search_state import SearchState
from falsify.core.abilities import Traced
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Sampler
from falsify.core.settings import Settings
from falsify.report import brief, tables
from falsify.report.causes import show_run
from falsify.report.illustration import Illustrated, Illustration, Subject, drawn, traced
from falsify.report.terminal import activity, progress_bar
from falsify.search.loop import Stop
from falsify.search.settings import RandomConfig
from falsify.store.tables import Table


def conclude(
    recording: SearchState, sampler: Sampler, evaluations: Evaluations
) -> tuple[dict[str, Any], Table]:
    """Writes the folder's tables and page. Returns the summary and failures.csv."""
    settings = recording.settings
    with recording.timed("analysis"):
        found, findings, table, examples = _analyse(recording, evaluations)
    if isinstance(settings.sampler, RandomConfig) and not settings.start_from:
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
            _write_page(recording, summary, sampler, evaluations, findings, examples)
    # `report` comes last, so it also tells that the folder is whole.
    summary = recording.summary(evaluations) | found | {"report": settings.report}
    recording.folder.write_json("summary.json", summary)
    return summary, table


def _analyse(
    recording: SearchState, evaluations: Evaluations
) -> tuple[dict[str, Any], Findings, Table, Examples | None]:
    """More entries for the summary, the findings, failures.csv as it was written, and the causes' examples."""
    space, failures = recording.problem.system.space, evaluations[evaluations.failed]
    modes, review = find_modes(failures, space), _review(recording, evaluations)
    columns = {"mode": modes.label} | review.columns
    table = recording.folder.write_failures(evaluations, space, columns)
    findings = _investigate(recording, evaluations, modes)
    explanation, examples = find_causes(recording, evaluations)
    if more := findings.columns() | _cause_column(explanation, evaluations):
        table = recording.folder.write_failures(evaluations, space, columns | more)
    rows = distinct(space.unit(failures.ev))
    recording.discovery.found(np.flatnonzero(evaluations.failed)[rows])
    figures = diversity(len(rows), modes) | findings.figures() | review.summary
    return figures | {"explanation": explanation}, findings, table, examples


def _cause_column(explanation: dict[str, Any] | None, evaluations: Evaluations) -> dict[str, Array]:
    """For each failure the id of its cause, and of several the first."""
    if not explanation or not explanation["causes"]:
        return {}
    first = {row: cause["id"] for cause in reversed(explanation["causes"]) for row in cause["ids"]}
    rows = np.flatnonzero(evaluations.failed).tolist()
    return {"root_cause": np.array([first.get(row, "") for row in rows], dtype=object)}


def _review(recording: SearchState, evaluations: Evaluations) -> Review:
    if not isinstance(system := recording.problem.system, Reviewed):
        return Review({}, {}, {}, {})
    review = system.review(recording.problem, recording.settings, evaluations)
    for name, arrays in review.files.items():
        recording.folder.write_arrays(name, arrays)
    for stage, seconds in review.seconds.items():
        recording.seconds[stage] = recording.seconds.get(stage, 0.0) + seconds
    return review


def show(summary: dict[str, Any], settings: Settings, folder: Path) -> None:
    if settings.report == "brief":
        print(tables.verdict(summary))
        return
    show_run(summary, folder)


def _investigate(recording: SearchState, evaluations: Evaluations, modes: Modes) -> Findings:
    config, system = recording.settings.analysis, recording.problem.system
    with progress_bar("Classifying", config.budget) as progress:
        trial_budget = TrialBudget(config.budget, system.threshold, progress)
        findings = Findings(system, evaluations, modes, trial_budget)
        try:
            if recording.stop != Stop.INTERRUPTED:
                findings.investigate(config, recording.settings.seed)
        except KeyboardInterrupt:
            recording.stop = Stop.INTERRUPTED
    if trial_budget.spent:
        recording.folder.write_arrays("analysis.npz", trial_budget.arrays())
    return findings


def _write_page(
    recording: SearchState,
    summary: dict[str, Any],
    sampler: Sampler,
    evaluations: Evaluations,
    findings: Findings,
    examples: Examples | None,
) -> None:
    from falsify.report import page  # Matplotlib is slow to import, and bad input should not wait for it.

    system, ids = recording.problem.system, traced(summary)
    traces: Mapping[str, Array] = {}
    if ids and isinstance(system, Traced):
        traces = system.trace(evaluations.ev[ids], evaluations.noise_seed[ids])
    rows = np.searchsorted(ids, shown := drawn(summary))
    subject = Subject(recording.problem, evaluations, summary, shown, {x: traces[x][rows] for x in traces})
    own = system.illustrate(subject) if isinstance(system, Illustrated) else Illustration()
    if traces:
        scene = {f"scene_{name}": np.asarray(value) for name, value in own.scene.items()}
        recording.folder.write_arrays("traces.npz", {"id": np.array(ids), **traces, **scene})
    exportable = recording.settings.system.exporter is not None
    recording.folder.write_text(
        "report.html", page.render(subject, own, sampler, findings.signals, examples, exportable)
    )
