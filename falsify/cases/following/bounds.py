"""`prior=bounds`: the lead's acceleration lies between two fixed numbers."""

from falsify.cases.following.lead_set import LeadSet
from falsify.cases.following.prior import LeadPrior
from falsify.cases.following.profiles import LeadProfiles
from falsify.cases.following.settings import BoundsConfig


def build(config: BoundsConfig, space: LeadProfiles) -> LeadPrior:
    return LeadPrior(space, LeadSet.constant(*config.accel))
