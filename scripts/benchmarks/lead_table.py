"""Fitting the built-in set of `system=acc`."""

from typing import Any

import numpy as np

from falsify.cases.following.driving import Driving, Events
from falsify.cases.following.learning import PHYSICAL, emergency, held_out, svdd
from falsify.game.settings import NU


def make_table(driving: Driving, events: Events) -> dict[str, Any]:
    """The content of lead_bounds.yaml."""
    ordinary, hard = svdd(driving, NU, PHYSICAL), emergency(events)
    rows = np.column_stack([ordinary.low, ordinary.high, hard.low]).round(3).tolist()
    figures = {
        "default": held_out(lambda d, e: svdd(d, NU, PHYSICAL) | emergency(e), driving, events),
        "plain": held_out(lambda d, e: svdd(d, NU, PHYSICAL), driving, events),
    }
    return {
        "held_out": {name: {key: round(x, 4) for key, x in each.items()} for name, each in figures.items()},
        "bounds": dict(enumerate(rows[: int(driving.speed.max()) + 2])),
    }
