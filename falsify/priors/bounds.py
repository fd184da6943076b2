"""`prior=bounds`: the lead's acceleration lies between two fixed numbers."""

from falsify.core.section import Choice
from falsify.ev.lead import LeadProfiles
from falsify.game.lead_set import LeadSet
from falsify.priors.lead import Bounds, LeadPrior


class Config(Choice):
    accel: Bounds


def build(config: Config, space: LeadProfiles) -> LeadPrior:
    return LeadPrior(space, LeadSet.constant(*config.accel))
