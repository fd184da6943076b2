"""A run's `report.html`: one page that needs no network."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from falsify.analysis.examples import Examples
from falsify.analysis.mixing import chain_rows, split_r_hat
from falsify.analysis.trials import Likelihood
from falsify.core.arrays import Array
from falsify.core.environment import hidden
from falsify.core.evaluations import Evaluations, Outcome, error_message
from falsify.core.problem import Sampler
from falsify.report import causes, explanation, input_maps, pictures, scenario, sheet, tables
from falsify.report.frames import filmed
from falsify.report.illustration import Illustration, Subject, pictured_failures
from falsify.search.samplers.langevin import Chains


def render(
    subject: Subject,
    own: Illustration,
    sampler: Sampler,
    signals: Mapping[int, Mapping[str, Array]],
    examples: Examples | None,
    exportable: bool,
) -> str:
    """`own` is the system's own illustration, and `signals` are by scenario."""
    evaluations, summary, system = subject.evaluations, subject.summary, subject.problem.system
    drawings = dict(own.drawings)
    for row in set(subject.ids) - drawings.keys():
        if recorded := signals.get(row) or subject.signals(row, "signal."):
            broken = scenario.broken_formulas(system, evaluations[row : row + 1])
            witness = subject.signals(row, "witness.")
            drawings[row] = scenario.still(
                scenario.signals(recorded, witness, broken, scenario.tolerance(system))
            )
    drawn_from_prior = "cost_quantiles" in summary and summary["stopped"] != "stop_after"
    judged = evaluations.judged.any()
    return sheet.render(
        "report.html",
        summary=summary,
        tables=tables,
        causes=causes,
        simulates=system.simulates,
        examples=explanation.pictured(examples) if examples else [],
        drawings=drawings,
        shaded=len(drawings) > len(own.drawings),
        failures={row: float(evaluations.cost[row]) for row in pictured_failures(summary)},
        films={row: filmed(system, evaluations[row : row + 1]) for row in pictured_failures(summary)[:1]},
        overviews=own.overviews,
        maps=input_maps.draw(system, evaluations, examples.search if examples else None),
        probability=Likelihood.of(evaluations.outcome).figures() if drawn_from_prior else None,
        history=pictures.history(evaluations, system.threshold) if judged else None,
        chains=_chains(sampler, evaluations, system.threshold) if isinstance(sampler, Chains) else None,
        error=_first_error(evaluations),
        exportable=exportable,
    )


def _first_error(evaluations: Evaluations) -> tuple[int, str] | None:
    """The first scenario that errored, and its message."""
    rows = np.flatnonzero(evaluations.outcome == Outcome.ERRORED)
    return (int(rows[0]), hidden(error_message(evaluations.details, rows[0]))) if len(rows) else None


def _chains(sampler: Chains, evaluations: Evaluations, threshold: float) -> dict[str, Any] | None:
    owners = np.concatenate([np.zeros(0, dtype=int), *sampler.owners])
    if not (members := chain_rows(owners[: len(evaluations)])):
        return None
    figures: dict[str, float | None] = {
        "Chains": len(members),
        "Chains that found a failure": sum(bool(evaluations.failed[rows].any()) for rows in members),
        "Step size": sampler.step_size,
        "Share of steps taken": sampler.moves / max(sampler.steps, 1),
        "Restarts": sampler.restarts,
    }
    if not sampler.config.patience:  # Chains that restart and move on have no one density to agree on.
        figures["Split R-hat"] = split_r_hat([evaluations.latent[rows] for rows in members])
    return {"url": pictures.chains(evaluations, members, threshold), "figures": figures}
