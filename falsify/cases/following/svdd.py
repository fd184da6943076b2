"""`prior=svdd`: the lead keeps within a set learned from driving data (Oh, Sohani and Peng).

Ordinary driving holds no emergency, and one road says little of another. So data widen a built-in set that
holds hard braking, unless the paper's plain set is asked for.
"""

from collections.abc import Mapping
from importlib.resources import files

import numpy as np
import yaml

from falsify.cases.following.driving import Driving, Events
from falsify.cases.following.lead_set import SPEEDS, LeadSet
from falsify.cases.following.learning import LEAST_SAMPLES, PHYSICAL, emergency, held_out, svdd
from falsify.cases.following.prior import LeadPrior
from falsify.cases.following.profiles import LeadProfiles
from falsify.cases.following.readers.driving import read_driving
from falsify.cases.following.settings import SvddConfig
from falsify.core.errors import InputError


def built_in(plain: bool) -> tuple[LeadSet, Mapping[str, float]]:
    """The set, and its held-out figures. The table's last row holds for all higher speeds."""
    table = yaml.safe_load(files(__package__).joinpath("lead_bounds.yaml").read_text(encoding="utf-8"))
    rows = np.array(list(table["bounds"].values()))
    low, high, hard = rows[np.minimum(SPEEDS.astype(int), len(rows) - 1)].T
    if plain:
        return LeadSet(low, high), table["held_out"]["plain"]
    return LeadSet(np.minimum(low, hard), high), table["held_out"]["default"]


def build(config: SvddConfig, space: LeadProfiles) -> LeadPrior:
    base, quality = built_in(config.plain)
    if config.data is None:
        prior = LeadPrior(space, base)
        prior.quality = quality
        return prior

    def learn(driving: Driving, events: Events) -> LeadSet:
        if config.plain:
            return svdd(driving, config.nu, PHYSICAL)
        return svdd(driving, config.nu, base) | emergency(events) | base

    driving, events = data = read_driving(config.data, config.units, dict(config.columns))
    if len(driving) < 3 * LEAST_SAMPLES and (config.plain or not len(events)):
        raise InputError(
            f"prior.data={config.data} has {len(driving)} usable samples of ordinary driving, but a set needs "
            f"{3 * LEAST_SAMPLES} or more. Add logs of speed over time, in stretches of 2 s or longer."
        )
    prior = LeadPrior(space, learn(driving, events))
    counts = {"samples": len(driving), "glitch_samples_dropped": driving.glitches, "events": len(events)}
    prior.data = data
    prior.quality = held_out(learn, driving, events) | {name: n for name, n in counts.items() if n}
    return prior
