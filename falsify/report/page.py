"""`report.html`: one page that needs no network."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from falsify.analysis.influence import Extent, Influence, extents, rank_inputs
from falsify.analysis.mixing import chain_rows, split_r_hat
from falsify.analysis.trials import Likelihood
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem, Sampler
from falsify.core.sizes import affordable
from falsify.report import pictures, scenario, sheet, tables
from falsify.report.illustration import Captioned, Illustration, Subject, pictured_failures
from falsify.search.samplers.langevin import Chains

COMPARED = 1000
"""The most failures, passes and draws from the prior by which inputs are judged."""


def render(
    subject: Subject,
    own: Illustration,
    sampler: Sampler,
    signals: Mapping[int, Mapping[str, Array]],
    exportable: bool,
) -> str:
    """`own` is the system's own illustration, and `signals` are by scenario."""
    problem, evaluations, summary = subject.problem, subject.evaluations, subject.summary
    system, drawings = problem.system, dict(own.drawings)
    for row in set(subject.ids) - drawings.keys():
        if recorded := signals.get(row) or subject.signals(row, "signal."):
            results = evaluations[row : row + 1].requirement_results()
            broken = [formula for name, formula in system.requirements.items() if results[name] == "failed"]
            witness = subject.signals(row, "witness.")
            drawings[row] = scenario.still(scenario.signals(recorded, witness, broken, system.threshold))
    influences = _influences(problem, evaluations)
    clear = [influence.name for influence in influences if influence.clear]
    drawn_from_prior = "cost_quantiles" in summary and summary["stopped"] != "stop_after"
    return sheet.render(
        "report.html",
        summary=summary,
        tables=tables,
        drawings=drawings,
        shaded=len(drawings) > len(own.drawings),
        failures={row: float(evaluations.cost[row]) for row in pictured_failures(summary)},
        maps=[*own.overviews, own.scatter or _scatter(problem, evaluations, clear)],
        probability=Likelihood.of(evaluations.outcome).figures() if drawn_from_prior else None,
        history=pictures.history(evaluations, system.threshold),
        chains=_chains(sampler, evaluations, system.threshold) if isinstance(sampler, Chains) else None,
        influences=influences,
        extents=_extents(problem, evaluations, clear),
        exportable=exportable,
    )


def _influences(problem: Problem, evaluations: Evaluations) -> list[Influence]:
    sample = pictures.shown(evaluations, COMPARED)
    return rank_inputs(problem.system.space.features(sample.ev), sample) if len(sample) else []


def _extents(
    problem: Problem, evaluations: Evaluations, names: list[str]
) -> dict[str, tuple[Extent, Extent]]:
    """Of these inputs: among the failures, or without any the tenth that came nearest, and under the prior."""
    if not names:
        return {}
    space, rows = problem.system.space, np.flatnonzero(evaluations.failed)
    if not len(rows):
        judged = np.flatnonzero(evaluations.judged)
        rows = judged[np.argsort(-evaluations.cost[judged], kind="stable")[: -(-len(judged) // 10)]]
    found = space.features(evaluations.ev[rows[:: -(-len(rows) // COMPARED)]])
    draws = problem.prior.sample(np.random.default_rng(0), affordable(COMPARED, problem.prior.dim))
    usual = space.features(problem.prior.decode(draws))
    return {name: extents(found[name], usual[name]) for name in names}


def _scatter(problem: Problem, evaluations: Evaluations, clear: list[str]) -> Captioned | None:
    """`clear` names the inputs that are shown to matter."""
    sample = pictures.shown(evaluations)
    if not len(sample) or not (features := problem.system.space.features(sample.ev)):
        return None
    names = (clear or list(features))[:2]
    columns = {name: column for name, column in features.items() if name in names}
    if len(names) < 2:
        columns["cost "] = sample.cost  # The space keeps it apart from an input that is called cost.
    how = "by the inputs that matter most." if clear else "by their first inputs."
    return Captioned(pictures.scatter(sample, columns), f"The scenarios, {how}")


def _chains(sampler: Chains, evaluations: Evaluations, threshold: float) -> dict[str, Any] | None:
    owners = np.concatenate([np.zeros(0, dtype=int), *sampler.owners])
    if not (members := chain_rows(owners[: len(evaluations)])):
        return None
    figures = {
        "Chains": len(members),
        "Chains that found a failure": sum(bool(evaluations.failed[rows].any()) for rows in members),
        "Step size": sampler.step_size,
        "Share of steps taken": sampler.moves / max(sampler.steps, 1),
        "Fresh starts": sampler.restarts,
        "Split R-hat": split_r_hat([evaluations.latent[rows] for rows in members]),
    }
    return {"url": pictures.chains(evaluations, members, threshold), "figures": figures}
