"""The simulator's own pictures of a failure, side by side."""

import math

from matplotlib.figure import Figure

from falsify.core.abilities import Filmed
from falsify.core.evaluations import Evaluations
from falsify.core.system import System
from falsify.report.pictures import DPI
from falsify.report.scenario import FONT, WIDTH, Drawing, still

TITLE = 0.3
"""Above each frame, in inches."""


def filmed(system: System, one: Evaluations) -> Drawing | str:
    """The frames of one scenario, or else why there are none. That is empty if none were to be expected."""
    if not isinstance(system, Filmed):
        return ""
    times, frames, lacking = system.film(one.ev[0], int(one.noise_seed[0]))
    if not frames:
        return lacking and f"There are no frames of it. {lacking}"
    aspect = frames[0].shape[0] / frames[0].shape[1]
    columns = 2 if aspect < 0.5 else 3 if aspect < 1.5 else 6
    rows, tall = math.ceil(len(frames) / columns), WIDTH / columns * aspect
    figure = Figure(figsize=(WIDTH, height := rows * (tall + TITLE)), dpi=DPI)
    for place, (time, frame) in enumerate(zip(times, frames, strict=True)):
        row, column = divmod(place, columns)
        axes = figure.add_axes(
            ((column + 0.01) / columns, 1 - (row + 0.99) / rows, 0.98 / columns, tall / height)
        )
        axes.imshow(frame)
        axes.set(xticks=[], yticks=[])
        axes.set_title(f"time {time:.4g}", loc="left", y=1, pad=3, fontsize=FONT)
    return still(figure)._replace(caption="As the environment draws it, up to the violation.")
