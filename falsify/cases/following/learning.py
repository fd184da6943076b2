"""Learning the lead's set from data, and measuring what it holds of data that it has not seen."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from falsify.cases.following.driving import Driving, Events
from falsify.cases.following.lead_set import SPEEDS, LeadSet
from falsify.cases.following.settings import MOST_ACCEL
from falsify.core.arrays import Array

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
TAIL = -2.0
FOLDS = 5


def svdd(driving: Driving, nu: float, elsewhere: LeadSet) -> LeadSet:
    """The outer envelope of the support vector data description (Tax and Duin, 2004), with zero inside.

    With a Gaussian kernel that is the one-class SVM. At most a share `nu` of the samples fitted is left out.
    """
    node = np.rint(driving.speed).astype(int)
    counts = np.bincount(node, minlength=len(SPEEDS))
    if len(driving) < LEAST_SAMPLES:
        return elsewhere
    from sklearn.svm import OneClassSVM  # It is slow to import, and the built-in set needs none.

    # Evenly spaced ranks of the acceleration at each node: a thinned sample with the same quantiles.
    order, firsts = np.lexsort((driving.accel, node)), np.cumsum(counts) - counts
    ranks = [
        first + ((np.arange(kept) + 0.5) * count / kept).astype(int)
        for first, count, kept in zip(firsts, counts, np.minimum(counts, MOST_SAMPLES), strict=True)
        if count
    ]
    points = np.column_stack([driving.speed, driving.accel])[order[np.concatenate(ranks)]]
    model = OneClassSVM(nu=nu, gamma=0.5, tol=1e-4).fit(points / SCALES)

    # The kernel is a product over the two axes, so on a grid the decision function is one matrix product.
    speeds = np.linspace(0, SPEEDS[-1], SLICES * (len(SPEEDS) - 1) + 1)
    accels, step = np.linspace(-MOST_ACCEL, MOST_ACCEL, 1001, retstep=True)
    by_speed, by_accel = (
        np.exp(-0.5 * (axis[:, None] / scale - centres) ** 2)
        for axis, scale, centres in zip((speeds, accels), SCALES, model.support_vectors_.T, strict=True)
    )
    inside = (by_speed * model.dual_coef_) @ by_accel.T + model.intercept_ >= 0
    # Each node takes in all slices up to its neighbours, so the lines between nodes never cut the set.
    near = ndimage.maximum_filter1d(inside, 2 * SLICES + 1, axis=0)[::SLICES]
    known = near.any(axis=1) & (np.convolve(counts, np.ones(5), mode="same") >= LEAST_SAMPLES)
    known &= (driving.speed.min() < SPEEDS + 1) & (driving.speed.max() >= SPEEDS)
    low = np.where(near, accels - step, 0).min(axis=1).clip(-MOST_ACCEL)
    high = np.where(near, accels + step, 0).max(axis=1).clip(max=MOST_ACCEL)
    return LeadSet(np.where(known, low, elsewhere.low), np.where(known, high, elsewhere.high))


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
    if driving.track.max(initial=0) + 1 >= FOLDS:
        folds = driving.track % FOLDS
    else:
        folds = np.arange(len(driving)) * FOLDS // max(len(driving), 1)
    event_folds = np.arange(len(events)) % FOLDS
    inside, held = np.zeros(len(driving), dtype=bool), np.zeros(len(events), dtype=bool)
    for fold in range(FOLDS):
        rows, cases = folds == fold, event_folds == fold
        lead_set = learn(driving[~rows], events[~cases])
        inside[rows] = lead_set.contains(driving.speed[rows], driving.accel[rows])
        held[cases] = holds_braking(lead_set, events[cases])
    shares = {
        "coverage": (inside, None),
        "tail_coverage": (inside[driving.accel < TAIL], None),
        "event_coverage": (held, events.weight),
    }
    return {name: float(np.average(x, weights=weight)) for name, (x, weight) in shares.items() if len(x)}
