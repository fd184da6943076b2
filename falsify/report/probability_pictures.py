"""The pictures of an estimate's report."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from falsify.analysis.probability.result import Estimate, monte_carlo_interval
from falsify.report.pictures import DRIVEN, INK, PASSED, data_url, finish, legend

WIDTH = 5.8  # Inches: narrow enough to be read on a telephone.
MOST_REQUIREMENTS = 20
WIDE_RANGE = 30  # Values that span this factor get a logarithmic axis.


def draw(result: Mapping[str, Any], course: Mapping[int, Estimate]) -> dict[str, str]:
    """`course` is the estimate after each of several numbers of simulations."""
    pictures = {}
    if len(result["requirements"]) > 1:
        pictures["requirements"] = data_url(_requirements(result["requirements"]))
    if len(course) > 1:
        pictures["convergence"] = data_url(_convergence(course))
    return pictures


def _requirements(each: Mapping[str, Mapping[str, Any]]) -> Figure:
    names = sorted(each, key=lambda name: -each[name]["high"])[:MOST_REQUIREMENTS][::-1]
    probability, low, high = (
        np.array([each[name][key] for name in names], float) for key in ("probability", "low", "high")
    )
    figure = Figure(figsize=(WIDTH, 0.7 + 0.3 * len(names)), layout="constrained")
    axes, rows = figure.subplots(), np.arange(len(names))
    axes.barh(rows, high - low, left=low, height=0.35, color=DRIVEN, alpha=0.35)
    axes.plot(probability, rows, "o", color=DRIVEN, clip_on=False)
    axes.set_yticks(rows, [textwrap.wrap(name, 24)[0] for name in names], parse_math=False)
    axes.set(xlim=(0, 1.05 * high.max()), ylim=(-0.6, len(names) - 0.4))
    axes.locator_params(axis="x", nbins=5)
    finish(axes, "Probability of breaking it", "")
    return figure


def _convergence(course: Mapping[int, Estimate]) -> Figure:
    counts, last = list(course), course[max(course)]
    probability, low, high = np.array([(e.probability, e.low, e.high) for e in course.values()], float).T
    figure = Figure(figsize=(WIDTH, 3.2), layout="constrained")
    axes = figure.subplots()
    if last.method != "monte carlo":
        plain = np.array([monte_carlo_interval(last, count) for count in counts])
        axes.fill_between(counts, *plain.T, color=PASSED, alpha=0.5, linewidth=0, label="Monte Carlo's")
    label = "95% interval" if last.covers == "everything" else "95% interval, regions found"
    axes.fill_between(counts, low, high, color=DRIVEN, alpha=0.35, linewidth=0, label=label)
    if last.probability:
        axes.plot(counts, probability, ".-", color=INK, linewidth=1, label="Estimate")
    typical = last.probability or last.high
    if high.max() > WIDE_RANGE * typical:
        axes.set(yscale="log", ylim=(typical / 10, None))
    else:
        axes.set_ylim(0, min(np.quantile(high, 0.9) * 1.1, 1))
    axes.set_xlim(0, counts[-1])
    finish(axes, "Simulations", "Probability of failure")
    legend(axes)
    return figure
