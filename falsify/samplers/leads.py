"""Passing scenarios that hint at a failure region not yet found, and where to look next to them."""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtr

from falsify.core.arrays import Array
from falsify.samplers.cloud import Walk
from falsify.samplers.covering import squared_distances
from falsify.samplers.surrogate import Surrogate

PEAKS = 16
SURPRISES = 8
TRIALS = 48
"""Candidates screened about each lead, in each of two rounds."""
KEPT = 4


def find_leads(surrogate: Surrogate, x: Array, failed: Array, usual: float) -> tuple[Array, Array]:
    """Rows of the surrogate's points `x`, and for each the squared distance to the nearest better one.

    A lead is a peak above the `usual` height, which a valley parts from its nearest better points
    (hill-valley clustering; Ursem, 1999), or a surprise, which is higher than the other points predict and
    is not next to a failure.
    """
    height, embedded = surrogate.mean(x), surrogate.embed(x)
    squares = np.where(height > height[:, None], squared_distances(embedded, embedded), np.inf)
    rows = np.flatnonzero(~failed & (height >= usual))
    better = np.argsort(squares[rows], axis=1)[:, :3]
    parted = np.isinf(np.take_along_axis(squares[rows], better, axis=1))
    for share in (0.2, 0.5):
        between = (1 - share) * x[rows][:, None] + share * x[better]
        parted |= (
            surrogate.mean(between.reshape(-1, x.shape[1])).reshape(better.shape) < height[rows][:, None]
        )
    peaks = rows[parted.all(axis=1)]
    peaks = peaks[np.argsort(-height[peaks])[:PEAKS]]
    surprise = np.where(failed | failed[squares.argmin(axis=1)], 0, surrogate.residual)
    surprise[peaks] = 0
    surprises = np.argsort(-surprise)[:SURPRISES]
    leads = np.r_[peaks, surprises[surprise[surprises] > 0]]
    return leads, squares[leads].min(axis=1)


def follow_leads(
    surrogate: Surrogate, features: Callable[[Array], Array], walk: Walk, leads: Array, room: Array
) -> Array:
    """Latent points near the latent `leads`, the likeliest to fail first; the surrogate fails above zero.

    Each stays nearer to its lead than `room` allows, or all would climb to the same region. A decoy's top
    soon drops out, since there the surrogate becomes both certain and below zero.
    """
    if not len(leads):
        return leads
    home = np.repeat(surrogate.embed(features(leads)), TRIALS, axis=0)
    best = np.repeat(leads, KEPT, axis=0)
    for _ in range(2):
        start = np.repeat(best, TRIALS // KEPT, axis=0)
        sizes = walk.spread * np.exp(walk.rng.uniform(-3, 0, (len(start), 1)))
        trials = start + sizes * walk.rng.standard_normal(start.shape)
        trials = trials.clip(walk.centre - 4 * walk.spread, walk.centre + 4 * walk.spread)
        x = features(trials)
        mean, deviation, roughness = surrogate.predict(x)
        deviation *= roughness
        near = np.sum((surrogate.embed(x) - home) ** 2, axis=1) < np.repeat(room / 2, TRIALS)
        hope = np.where(near & walk.prior.contains(trials), mean + deviation, -np.inf)
        ranks = np.argsort(-hope.reshape(-1, TRIALS), axis=1)[:, :KEPT]
        rows = (ranks + TRIALS * np.arange(len(leads))[:, None]).ravel()
        best = trials[rows]
    # Heavy tails, because a stationary model is too sure of itself; a lead's later trials count for less.
    chance = stdtr(2, mean[rows] / deviation[rows]) * np.tile(0.4 ** np.arange(KEPT), len(leads))
    order = np.argsort(-chance)
    return best[order[np.isfinite(hope[rows][order])]]
