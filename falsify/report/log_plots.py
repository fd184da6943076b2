"""Where a log broke a requirement, at the width of a page."""

import numpy as np
from matplotlib.figure import Figure

from falsify.core.arrays import Array
from falsify.logs.tally import Failure
from falsify.report import scenario
from falsify.report.pictures import FAILED, data_url
from falsify.requirements.stl.formula import Formula

LONG = 5000
"""In a log of more samples, a short violation is too narrow to see, so a close-up follows."""
BEFORE, AFTER = 200, 400
"""The samples of a close-up, around the first that is to blame."""


def plot(failure: Failure, formula: Formula, threshold: float) -> list[str]:
    """The whole trace, and for a long one a close-up of where it first broke."""
    figure = scenario.signals(failure.signals, {}, [formula], threshold)
    for axes in figure.axes:
        axes.axvline(failure.verdict.broke_at, color=FAILED, linewidth=1)
    urls = [data_url(figure)]
    if len(time := failure.signals["time"]) > LONG:
        first = int(np.searchsorted(time, failure.verdict.broke_at))
        urls.append(_close_up(figure, time[max(first - BEFORE, 0) : first + AFTER]))
    return urls


def _close_up(figure: Figure, time: Array) -> str:
    if time[0] < time[-1]:
        figure.axes[0].set_xlim(time[0], time[-1])
    return data_url(figure)
