"""`report.html`: one page that needs no network."""

from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.space import Space
from falsify.report import pictures, tables

MOST_PICTURES = 12


def pictured(summary: Mapping[str, Any]) -> list[int]:
    """The scenarios that the page draws one by one."""
    failures = [*summary["findings"], *summary.get("game", {}).get("worst", [])]
    shown = [*failures[:MOST_PICTURES], *summary.get("cost_quantiles", [])]
    return sorted({item["id"] for item in shown})


def render(
    summary: Mapping[str, Any],
    evaluations: Evaluations,
    scene: Mapping[str, Array],
    traces: Mapping[str, Array],
    space: Space,
    signals: Mapping[int, Mapping[str, Array]],
    following: Mapping[str, Any] | None = None,
) -> str:
    """`traces` has a row for each scenario that is `pictured`. `signals` are by scenario."""
    drawings = {row: pictures.data_url(pictures.signals(recorded)) for row, recorded in signals.items()}
    if "position" in traces:
        for row, scenario in enumerate(pictured(summary)):
            trace = {name: rows[row] for name, rows in traces.items()}
            drawings[scenario] = pictures.data_url(pictures.scenario(evaluations.ev[scenario], trace, scene))

    figures = []
    if "paths" in scene:
        marks = {finding["id"]: finding["mode"] for finding in summary["findings"][: summary["modes"]]}
        what = "Paths" if scene["paths"] else "Obstacle centres"
        caption = f"{what} of the scenarios simulated (a sample, if there are many). Numbers mark the modes."
        figures.append((pictures.overview(evaluations, scene, marks), caption))
    if scene.get("paths"):
        caption = "The first two latent coordinates, each N(0, 1) under the prior."
        if evaluations.latent.shape[1] > 1:
            figures.append((pictures.scatter(evaluations, evaluations.latent[:, :2], ("z0", "z1")), caption))
    if space.table(evaluations.ev[:0]):
        caption = "The scenarios simulated, by the inputs that best tell failures from passes."
        figures.append((pictures.inputs(evaluations, space), caption))
    figures.append((pictures.history(evaluations, summary["threshold"]), "Costs in the order of simulation."))

    environment = Environment(
        loader=PackageLoader("falsify.report", "."), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(
        summary=summary,
        tables=tables,
        drawings=drawings,
        following=following,
        figures=[(pictures.data_url(figure), caption) for figure, caption in figures],
    )
