"""The flat faces of a failure set, from planes fitted to the costs near them.

A cost says much more than a verdict: where it is close to linear, one point for each dimension gives a face's
direction exactly. A facet is kept as the centre of its failures, and N(centre, I) is a good proposal for it.
"""

import numpy as np
from scipy import linalg, special

from falsify.analysis.probability.chains import Points
from falsify.core.arrays import Array

_PASSES = 4


def facet(near: Points) -> Array | None:
    """The mean of the failures among these points, projected on the slope of the cost at the last of them."""
    if not near.failed.any():
        return None
    centre = near.latent[near.failed].mean(axis=0)
    near = near[np.flatnonzero(np.isfinite(near.guide))[-5 * len(centre) - 150 :]]
    ranks = np.searchsorted(np.sort(near.guide), near.guide)
    if len(near) < 8 or not ranks.any():
        return None
    # Normal scores serve where the cost is a steep function of something linear.
    y = np.column_stack([near.guide / np.abs(near.guide).max(), special.ndtri((ranks + 0.5) / len(near))])
    x, y = near.latent - near.latent.mean(axis=0), (y - y.mean(axis=0)) / y.std(axis=0)
    gram = x.T @ x
    gram[np.diag_indices_from(gram)] += 3e-3 * np.trace(gram) / len(gram) + 1e-12
    slopes = linalg.cho_solve(linalg.cho_factor(gram), x.T @ y)
    slope = slopes[:, np.argmin(np.sum((x @ slopes - y) ** 2, axis=0))]
    return slope * (slope @ centre) / (slope @ slope) if slope @ centre > 0 else None


def reach(x: Array, centres: Array) -> Array:
    """How far each point has come towards each centre, as a share of the way: (points, centres)."""
    return x @ centres.T / np.maximum(np.sum(centres**2, axis=1), 1.0)


def refined(centres: Array, simulated: Points) -> Array:
    """Give each point to the facet that it is most advanced towards, fit again, and merge twins.

    This is max-affine regression by alternating minimisation (Magnani and Boyd, 2009).
    """
    dim = simulated.latent.shape[1]
    for _ in range(_PASSES):
        if not len(centres):
            break
        advance = reach(simulated.latent, centres)
        owner = np.where(
            advance.max(axis=1) > 0.5, (advance * np.linalg.norm(centres, axis=1)).argmax(axis=1), -1
        )
        counts = np.bincount(owner[owner >= 0], minlength=len(centres))
        kept, directions = [], np.empty((0, dim))
        for index in np.argsort(-counts, kind="stable"):
            centre = facet(simulated[np.flatnonzero(owner == index)])
            if centre is not None:
                # Two fits to one face agree only as far as their points pin the direction down.
                direction = centre / np.linalg.norm(centre) / np.sqrt(min(counts[index] / (2 * dim), 1))
                if not np.any(directions @ direction > 0.85):
                    kept.append(centre)
                    directions = np.vstack([directions, direction])
        centres = np.reshape(kept, (-1, dim))
    return centres
