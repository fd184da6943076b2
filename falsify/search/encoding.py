"""From scenarios that no sampler proposed back to latent points."""

import numpy as np
from scipy.special import ndtr, ndtri

from falsify.core.arrays import Array
from falsify.core.problem import Problem
from falsify.ev.composite import each_input
from falsify.search.samplers.auto.layout import EXTREME

FAR = 8.0  # In the prior's standard deviations.
HALVINGS = 30
GRID = 4001  # Latent values among which weighted choices are looked for.
TOLERANCE = 1e-3  # As a share of an input's range.


def encode(problem: Problem, ev: Array) -> tuple[Array, Array]:
    """Latent points, and which of them stand for their EV and lie in the prior's support.

    It finds them by bisection, so each input must rise with a latent coordinate of its own, as all declared ones do.
    """
    prior, space = problem.prior, problem.system.space
    if prior.dim != space.low.size or not len(ev):
        return np.zeros((len(ev), prior.dim)), np.zeros(len(ev), dtype=bool)
    wanted, tolerance = ev.reshape(len(ev), -1), TOLERANCE * (space.high - space.low).ravel()

    def decode(latent: Array) -> Array:
        return prior.decode(latent).reshape(len(latent), -1)

    def edge(below: np.ufunc) -> Array:
        latent = np.zeros(wanted.shape)
        for step in FAR / 2 ** np.arange(1, HALVINGS + 1):
            latent += np.where(below(decode(latent), wanted), step, -step)
        return latent

    # A whole number or a choice has a stretch of latent values, of which the middle one is taken.
    latent = ndtri((ndtr(edge(np.less)) + ndtr(edge(np.less_equal))) / 2).clip(-FAR, FAR)
    for item, columns in each_input(space):
        if item.variable.weights:  # They may come in any order.
            grid = np.linspace(-FAR, FAR, GRID)
            chosen = decode(np.repeat(grid[:, None], prior.dim, axis=1))[:, columns.start]
            for choice in np.unique(chosen):
                middle = ndtri(ndtr(grid[chosen == choice][[0, -1]]).mean())
                latent[:, columns][wanted[:, columns] == choice] = middle
    # A value at its bound is as near as the search's own extremes, and no further out.
    nearer = latent.clip(-EXTREME, EXTREME)
    latent = np.where(np.abs(decode(nearer) - wanted) <= tolerance, nearer, latent)
    same = np.all(np.abs(decode(latent) - wanted) <= tolerance, axis=1)
    return latent, same & prior.contains(latent)
