"""`report.html`: one page that needs no network."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import ks_2samp

from falsify.analysis.influence import Extent, Influence, extents, rank_inputs
from falsify.analysis.mixing import split_r_hat
from falsify.analysis.trials import Likelihood
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem, Sampler
from falsify.core.sizes import affordable
from falsify.report import pictures, scenario, tables
from falsify.report.templates import environment
from falsify.search.samplers.chains import Chains
from falsify.simulators.black_box import BlackBox

MOST_PICTURES = 12
COMPARED = 1000
"""The most failures, passes and draws from the prior by which inputs are judged."""


def pictured(summary: Mapping[str, Any]) -> list[int]:
    """The scenarios that the page draws one by one."""
    failures = [*summary["findings"], *summary.get("game", {}).get("worst", [])]
    shown = [*failures[:MOST_PICTURES], *summary.get("cost_quantiles", [])]
    return sorted({item["id"] for item in shown})


def render(
    summary: Mapping[str, Any],
    problem: Problem,
    sampler: Sampler,
    evaluations: Evaluations,
    traces: Mapping[str, Array],
    signals: Mapping[int, Mapping[str, Array]],
) -> str:
    """`traces` has a row for each scenario that is `pictured`. `signals` are by scenario."""
    system, scene, ids = problem.system, getattr(problem.system, "scene", dict[str, Any])(), pictured(summary)
    drawings = {}
    if isinstance(system, BlackBox):
        for row in signals.keys() & set(ids):
            results = evaluations[row : row + 1].requirement_results()
            broken = [formula for name, formula in system.requirements.items() if results[name] == "failed"]
            drawings[row] = scenario.signals(signals[row], broken, system.threshold)
    if "position" in traces:
        for place, row in enumerate(ids):
            trace = {name: rows[place] for name, rows in traces.items()}
            drawings[row] = scenario.motion(evaluations.ev[row], trace, scene)
    influences = _influences(problem, evaluations)
    clear = [influence.name for influence in influences if influence.clear]
    drawn_from_prior = "cost_quantiles" in summary and summary["stopped"] != "stop_after"
    template = environment().get_template("report.html")
    return template.render(
        summary=summary,
        tables=tables,
        drawings=drawings,
        most_pictures=MOST_PICTURES,
        following=system.illustrate(problem, evaluations, ids, traces)
        if hasattr(system, "illustrate")
        else None,
        maps=_maps(summary, problem, evaluations, clear),
        probability=Likelihood.of(evaluations.outcome).figures() if drawn_from_prior else None,
        history=pictures.data_url(pictures.history(evaluations, system.threshold)),
        chains=_chains(sampler, evaluations, system.threshold) if isinstance(sampler, Chains) else None,
        influences=influences,
        extents=_extents(problem, evaluations, clear),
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


def _maps(
    summary: Mapping[str, Any], problem: Problem, evaluations: Evaluations, clear: list[str]
) -> list[tuple[str, str]]:
    """Pictures of where the failures lie, with their captions. `clear` names the inputs shown to matter."""
    scene, sample, figures = (
        getattr(problem.system, "scene", dict[str, Any])(),
        pictures.shown(evaluations),
        [],
    )
    if "paths" in scene:
        marks = {  # At a path's end, or at an obstacle that the failure needs.
            finding["mode"]: evaluations.ev[finding["id"], (finding.get("obstacles") or [-1])[0]]
            for finding in summary["findings"][: summary["modes"]]
        }
        what = "The paths" if scene["paths"] else "The obstacles' centres"
        heat = "" if scene["paths"] else " The glow is darkest where failures are densest."
        caption = f"{what} (a sample, if there are many). Numbers mark the modes.{heat}"
        figures.append((pictures.overview(evaluations, scene, marks), caption))
    if scene.get("paths") and sample.latent.shape[1] > 1:
        order, caption = np.arange(2), "Two latent coordinates"
        if 0 < sample.failed.sum() < len(sample):
            failed, passed = sample.latent[sample.failed], sample.latent[~sample.failed]
            order = np.argsort(-ks_2samp(failed, passed, method="asymp").statistic, kind="stable")
            caption = "The two latent coordinates in which this run's failures and passes lie furthest apart"
        columns = {f"z{i}": sample.latent[:, i] for i in order[:2]}
        figures.append((pictures.scatter(sample, columns), f"{caption}, each N(0, 1) under the prior."))
    elif len(sample) and (features := problem.system.space.features(sample.ev)):
        names = (clear or list(features))[:2]
        columns = {name: column for name, column in features.items() if name in names}
        columns |= {"cost ": sample.cost} if len(names) < 2 else {}
        caption = (
            "by the inputs that matter most." if clear else "by their first inputs. None is shown to matter."
        )
        figures.append((pictures.scatter(sample, columns), f"The scenarios, {caption}"))
    return [(pictures.data_url(figure), caption) for figure, caption in figures]


def _chains(sampler: Chains, evaluations: Evaluations, threshold: float) -> dict[str, Any] | None:
    owners = np.concatenate(sampler.owners or [np.zeros(0, dtype=int)])[: len(evaluations)]
    order = np.argsort(owners, kind="stable")
    members = [rows for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(rows)]
    if not (members := [rows for rows in members if owners[rows[0]] >= 0]):
        return None
    figures = {
        "Chains": len(members),
        "Chains that found a failure": sum(bool(evaluations.failed[rows].any()) for rows in members),
        "Step size": sampler.step_size,
        "Share of steps taken": sampler.moves / max(sampler.steps, 1),
        "Fresh starts": sampler.restarts,
        "Split R-hat": split_r_hat([evaluations.latent[rows] for rows in members]),
    }
    return {"url": pictures.data_url(pictures.chains(evaluations, members, threshold)), "figures": figures}
