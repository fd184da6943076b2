"""The flat faces of a failure set, from planes fitted to the costs near them.

A cost says much more than a verdict: where it is close to linear, one point for each dimension gives a face's
direction exactly. A half-space is kept as the centre of its failures, and N(centre, I) is a good proposal for it.
"""

import numpy as np
from scipy import linalg

from falsify.core.arrays import Array
from falsify.search.mcmc import Points
from falsify.search.warping import normal_scores

FEWEST_POINTS = 8
POINTS_PER_DIMENSION, MORE_POINTS = 5, 150  # A fit takes the latest, which lie nearest to the face.
RIDGE = 3e-3  # Of the mean variance, as a chain may have moved in fewer directions than there are.
PASSES = 4
NEAR = 0.5  # The progress towards a centre from which a point tells of its plane.
SAME = 0.85  # The progress at which a failure belongs to a half-space, and the cosine at which two are one.


def fit_half_space(near: Points) -> Array | None:
    """The mean of the failures among these points, projected on the slope of the cost at the last of them."""
    if not near.failed.any():
        return None
    centre = near.latent[near.failed].mean(axis=0)
    near = near[np.flatnonzero(np.isfinite(near.cost))[-POINTS_PER_DIMENSION * len(centre) - MORE_POINTS :]]
    if len(near) < FEWEST_POINTS or near.cost.min() == near.cost.max():
        return None
    # Normal scores serve where the cost is a steep function of something linear.
    y = np.column_stack([near.cost / np.abs(near.cost).max(), normal_scores(near.cost)])
    x, y = near.latent - near.latent.mean(axis=0), (y - y.mean(axis=0)) / y.std(axis=0)
    gram = x.T @ x
    gram[np.diag_indices_from(gram)] += RIDGE * np.trace(gram) / len(gram) + 1e-12
    slopes = linalg.cho_solve(linalg.cho_factor(gram), x.T @ y)
    slope = slopes[:, np.argmin(np.sum((x @ slopes - y) ** 2, axis=0))]
    return slope * (slope @ centre) / (slope @ slope) if slope @ centre > 0 else None


def unexplained(x: Array, centres: Array) -> Array:
    """Which of these failures lie in none of the half-spaces."""
    return _progress(x, centres).max(axis=1, initial=0) < SAME


def refined(centres: Array, simulated: Points) -> Array:
    """Give each point to the half-space that it is most advanced towards, fit again, and merge twins.

    This is max-affine regression by alternating minimisation (Magnani and Boyd, 2009).
    """
    dim = simulated.latent.shape[1]
    for _ in range(PASSES):
        if not len(centres):
            break
        progress = _progress(simulated.latent, centres)
        foremost = (progress * np.linalg.norm(centres, axis=1)).argmax(axis=1)
        owner = np.where(progress.max(axis=1) > NEAR, foremost, -1)
        counts = np.bincount(owner[owner >= 0], minlength=len(centres))
        kept, directions = [], np.empty((0, dim))
        for index in np.argsort(-counts, kind="stable"):
            centre = fit_half_space(simulated[np.flatnonzero(owner == index)])
            if centre is not None:
                # Two fits to one face agree only as far as their points pin the direction down.
                direction = centre / np.linalg.norm(centre) / np.sqrt(min(counts[index] / (2 * dim), 1))
                if not np.any(directions @ direction > SAME):
                    kept.append(centre)
                    directions = np.vstack([directions, direction])
        centres = np.reshape(kept, (-1, dim))
    return centres


def _progress(x: Array, centres: Array) -> Array:
    """How far each point has come towards each centre, as a share of the way: (points, centres)."""
    return x @ centres.T / np.maximum(np.sum(centres**2, axis=1), 1.0)
