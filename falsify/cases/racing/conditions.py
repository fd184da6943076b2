"""The disturbances of a race, beside those of the channels: grip, the lidar, the start and the opponent."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from falsify.cases.racing.kinds import KINDS
from falsify.closed_loop.disturbances import draws
from falsify.core.errors import InputError
from falsify.core.section import check
from falsify.ev.disturbances import Disturbance, fitted, kind_of

USUAL_OPPONENT = {
    "opponent_gap": [-0.6, 1.0],
    "opponent_pace": [0.5, 1.3],
    "opponent_line": {"low": -1, "high": 1, "points": 3, "interpolation": "linear"},
    "opponent_blocking": [0, 1],
}
USUAL_PATCH = 2.0
"""Its length, in track widths."""
_LIDAR_STREAM = 2

Conditions = Mapping[str, Array]


def disturbances_of(given: Mapping[str, Disturbance], opponent: bool, beams: int) -> dict[str, Disturbance]:
    """Those that the user gives, and the usual ones for whatever they leave open about an opponent."""
    forms = dict(given)
    if opponent or forms.keys() & USUAL_OPPONENT:
        forms |= {
            name: check(Disturbance, form) for name, form in USUAL_OPPONENT.items() if name not in forms
        }
    forms = fitted(forms, KINDS, "system=mppi")
    for name in forms:
        kind = kind_of(name)
        if kind.startswith("lidar") and not beams:
            raise InputError(f"disturbances.{name} would have no effect, as this controller has no lidar.")
        if kind.startswith("patch") and (needed := name.replace(kind, "patch_friction", 1)) not in forms:
            raise InputError(f"disturbances.{name} would have no effect without disturbances.{needed}.")
    return forms


def grip(conditions: Conditions, ahead: Array, track_width: Array, wheelbase: float) -> Array | float:
    """The factor on the friction, `ahead` metres past the scenario's place. The axles cross a patch in turn."""
    factor = conditions.get("friction", 1.0)
    for name, low in conditions.items():
        if kind_of(name) == "patch_friction":
            middle = conditions.get(name.replace("friction", "offset", 1), 0.0)
            length = conditions.get(name.replace("friction", "length", 1), USUAL_PATCH * track_width)
            ends = jnp.clip((ahead - middle + jnp.stack([length, -length]) / 2) / wheelbase, -0.5, 0.5)
            factor *= 1 + (low - 1) * (ends[0] - ends[1])
    return factor


def scanned(ranges: Array, reach: float, now: Mapping[str, Any]) -> Array:
    """A scan after the lidar's disturbances."""
    conditions = now.get("conditions", {})
    if "lidar_noise" in conditions:
        noise = jax.random.normal(draws(now, _LIDAR_STREAM)[0], ranges.shape)
        ranges = jnp.clip(ranges + conditions["lidar_noise"] * noise, 0, reach)
    if "lidar_dropout" in conditions:
        lost = jax.random.uniform(draws(now, _LIDAR_STREAM)[1], ranges.shape) < conditions["lidar_dropout"]
        ranges = jnp.where(lost, reach, ranges)
    return ranges
