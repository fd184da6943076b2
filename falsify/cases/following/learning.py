"""Learning the lead's set from data, and measuring what it holds of data that it has not seen."""

from collections.abc import Callable

import numpy as np

from falsify.cases.following.driving import Driving, Events
from falsify.cases.following.lead_set import SPEEDS, LeadSet
from falsify.cases.following.settings import MOST_ACCEL
from falsify.core.arrays import Array
from falsify.game.svdd import FOLDS, envelope, folds
from falsify.solvers.grid import Axis

PHYSICAL = LeadSet.constant(-9.0, 4.0)
"""What a car can do on a dry road: the bounds at speeds of which the data say nothing."""
SCALES = np.array([10.0, 2.0])
"""The kernel's widths along speed [m/s] and acceleration [m/s^2]."""
LEAST_SAMPLES = 30
"""With fewer within 2.5 m/s of a node, nothing is known there."""
MOST_SAMPLES = 600
"""At a node. More are thinned, so that common speeds make no outliers of rare ones, and the fit's time is bounded."""
SLICES = 4
"""Of the SVDD between two nodes."""
EVENT_SHARE = 0.99
"""Of the braking events, by weight. The few that brake harder still are left out as outliers."""
TAIL = -2.0
"""Braking harder than this [m/s^2] is rare in ordinary driving, and what matters most."""


def svdd(driving: Driving, nu: float, elsewhere: LeadSet) -> LeadSet:
    """The outer envelope of the SVDD, with zero inside. At most a share `nu` of the samples fitted is left out."""
    node = np.rint(driving.speed).astype(int)
    counts = np.bincount(node, minlength=len(SPEEDS))
    if len(driving) < LEAST_SAMPLES:
        return elsewhere

    # Evenly spaced ranks of the acceleration at each node: a thinned sample with the same quantiles.
    order, firsts = np.lexsort((driving.accel, node)), np.cumsum(counts) - counts
    ranks = [
        first + ((np.arange(kept) + 0.5) * count / kept).astype(int)
        for first, count, kept in zip(firsts, counts, np.minimum(counts, MOST_SAMPLES), strict=True)
        if count
    ]
    points = np.column_stack([driving.speed, driving.accel])[order[np.concatenate(ranks)]]
    speeds, accels = Axis(0, SPEEDS[-1], len(SPEEDS)), Axis(-MOST_ACCEL, MOST_ACCEL, 1001)
    low, high = envelope(points, SCALES, nu, (speeds,), accels, SLICES)
    known = (low < high) & (np.convolve(counts, np.ones(5), mode="same") >= LEAST_SAMPLES)
    known &= (driving.speed.min() < SPEEDS + 1) & (driving.speed.max() >= SPEEDS)
    return LeadSet(
        np.where(known, low.clip(max=0), elsewhere.low), np.where(known, high.clip(0), elsewhere.high)
    )


def emergency(events: Events) -> LeadSet:
    """The envelope of all but the hardest events. Braking that was seen at one speed is open at higher ones."""
    events = events[np.argsort(-events.accel.min(axis=1), kind="stable")]
    kept = events[np.cumsum(events.weight) - events.weight < EVENT_SHARE * events.weight.sum()]
    low = np.zeros(len(SPEEDS))
    np.minimum.at(low, kept.slowest.clip(0, SPEEDS[-1]).astype(int), kept.accel)
    return LeadSet(np.minimum.accumulate(low).clip(-MOST_ACCEL), np.zeros(len(SPEEDS)))


def holds_braking(lead_set: LeadSet, events: Events) -> Array:
    """Which events never brake harder than the set allows, at any speed that they pass through."""
    speeds = SPEEDS[:, None, None].clip(events.slowest, events.fastest)
    return (lead_set.accel(speeds, 0) - 1e-9 <= events.accel).all(axis=(0, 2))


def held_out(
    learn: Callable[[Driving, Events], LeadSet], driving: Driving, events: Events
) -> dict[str, float]:
    """Coverage by cross-validation: each track and event is tried against a set that was learned without it."""
    row_folds, event_folds = folds(driving.track), np.arange(len(events)) % FOLDS
    inside, held = np.zeros(len(driving), dtype=bool), np.zeros(len(events), dtype=bool)
    for fold in range(FOLDS):
        rows, cases = row_folds == fold, event_folds == fold
        lead_set = learn(driving[~rows], events[~cases])
        inside[rows] = lead_set.contains(driving.speed[rows], driving.accel[rows])
        held[cases] = holds_braking(lead_set, events[cases])
    shares = {
        "coverage": (inside, None),
        "tail_coverage": (inside[driving.accel < TAIL], None),
        "event_coverage": (held, events.weight),
    }
    return {name: float(np.average(x, weights=weight)) for name, (x, weight) in shares.items() if len(x)}
