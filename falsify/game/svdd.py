"""The disturbances open at each state, by support vector data description (Tax and Duin, 2004)."""

import numpy as np
from scipy import ndimage

from falsify.core.arrays import Array
from falsify.solvers.grid import Axis, Grid

FOLDS = 5


def envelope(
    samples: Array, widths: Array, nu: float, grid: Grid, levels: Axis, slices: int = 1
) -> tuple[Array, Array]:
    """The least and the greatest disturbance of the SVDD at each node. Where it is empty, the least is the greater.

    `samples` have a column for each axis of the grid, then the disturbance, and `widths` are the Gaussian kernel's
    along them. With that kernel the SVDD is the one-class SVM. It is evaluated at `levels` of the disturbance, and
    at this many `slices` from one node to the next.
    """
    from sklearn.svm import OneClassSVM  # It is slow to import, and fixed sets need none.

    model = OneClassSVM(nu=nu, gamma=0.5, tol=1e-4).fit(samples / widths)
    fine = [axis._replace(nodes=slices * (axis.nodes - 1) + 1) for axis in grid]
    # The kernel is a product over the axes, so on a grid the decision function is one matrix product.
    *by_state, by_level = (
        np.exp(-0.5 * (axis.points[:, None] / width - centres) ** 2)
        for axis, width, centres in zip((*fine, levels), widths, model.support_vectors_.T, strict=True)
    )
    weights = model.dual_coef_[0]
    for factor in by_state:
        weights = weights[..., None, :] * factor
    inside = weights @ by_level.T + model.intercept_ >= 0
    # Each node takes in all slices up to its neighbours, so the lines between nodes never cut the set.
    near = ndimage.maximum_filter(inside, 2 * slices + 1, axes=range(len(grid)))
    near = near[(slice(None, None, slices),) * len(grid)]
    low = np.where(near, levels.points - levels.spacing, np.inf).min(axis=-1)
    high = np.where(near, levels.points + levels.spacing, -np.inf).max(axis=-1)
    return low.clip(min=levels.low), high.clip(max=levels.high)


def folds(track: Array) -> Array:
    """Each sample's fold. Neighbours are alike, so whole tracks are held out, or with few of those, long stretches."""
    if track.max(initial=0) + 1 >= FOLDS:
        return track % FOLDS
    return np.arange(len(track)) * FOLDS // max(len(track), 1)
