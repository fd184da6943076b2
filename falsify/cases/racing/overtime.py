"""Longer runs for a car that is still on its way when its scenario's window ends."""

from collections.abc import Callable

import numpy as np

from falsify.closed_loop.runners import Rows
from falsify.core.arrays import Array

OVERTIME = (2, 5)
"""Such a car gets so many windows. The last is enough for one that just keeps `progress`."""
_OF_THE_WINDOW = ("guide", "held_gradient", "signals", "states", "indices")
"""The outputs that overtime leaves as they are, so that gradients and performance compare between scenarios."""


def drive_on(
    run: Callable[..., Rows],
    scenarios: Rows,
    outputs: dict[str, Array],
    late: Array,
    steps: int,
    threshold: float,
) -> Array:
    """Replace the outputs of the `late` scenarios with those of longer runs. Returns which are late even then."""
    for windows in OVERTIME:
        if late.any():
            again = {name: rows[late] for name, rows in scenarios.items()}
            _replace_rows(outputs, late, run(again, steps=windows * steps))
            late = late & (outputs["judged_cost"] <= threshold) & ~outputs["ended"]
    return late


def _replace_rows(outputs: dict[str, Array], rows: Array, longer: Rows) -> None:
    # The other scenarios keep their last pose.
    for key in longer.keys() & {"position", "heading", "opponent"}:
        steps = np.arange(longer[key].shape[1])
        outputs[key] = outputs[key].take(steps, axis=1, mode="clip")
    for key in longer.keys() - _OF_THE_WINDOW:
        outputs[key][rows] = longer[key]
