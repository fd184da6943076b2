"""Clusters by a Gaussian mixture whose size is chosen by BIC.

The steps and the random draws are those of scikit-learn's `GaussianMixture` with `init_params="k-means++"` and
`random_state=0`, so stored runs keep their modes. That library takes longer to import than many searches take to run.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np

from falsify.core.arrays import Array

Shape = Literal["full", "diag", "spherical"]
MOST_STEPS, TOLERANCE = 100, 1e-3
"""EM ends when the mean log likelihood gains less than the tolerance."""


class Components(NamedTuple):
    weights: Array
    means: Array
    covariances: Array
    """Matrices, or else their diagonals."""

    @classmethod
    def of(cls, x: Array, membership: Array, shape: Shape, floor: float) -> Self:
        """The likeliest, where `membership` (components, points) says how much each point belongs to each."""
        sizes = membership.sum(axis=1) + 10 * np.finfo(float).eps
        shares = membership / sizes[:, None]
        means = shares @ x
        if shape == "full":
            offsets = x - means[:, None]
            covariances = (shares[:, None] * offsets.swapaxes(1, 2)) @ offsets + floor * np.eye(x.shape[1])
        else:
            covariances = shares @ x**2 - means**2 + floor
            if shape == "spherical":
                covariances[:] = covariances.mean(axis=1, keepdims=True)
        return cls(sizes / len(x), means, covariances)

    def log_joint(self, x: Array) -> Array:
        """Of each component and each point."""
        if self.covariances.ndim == 3:
            roots = np.linalg.cholesky(self.covariances)
            squares = np.sum((np.linalg.inv(roots) @ (x.T - self.means[..., None])) ** 2, axis=1)
            variances = np.diagonal(roots, axis1=1, axis2=2) ** 2
        else:
            scaled = self.means / (variances := self.covariances)
            squares = (1 / variances) @ x.T**2 - 2 * scaled @ x.T + (scaled * self.means).sum(axis=1)[:, None]
        return (np.log(self.weights) - np.log(2 * np.pi * variances).sum(axis=1) / 2)[:, None] - squares / 2


def best_mixture(x: Array, most: int, shapes: Sequence[Shape], floor: float) -> Components:
    """Of up to `most` components, with `floor` added to every variance."""
    fits = (_fit(x, size, shape, floor) for shape in shapes for size in range(1, min(most, len(x)) + 1))
    return min(fits, key=lambda fit: fit[0])[1]


def _fit(x: Array, size: int, shape: Shape, floor: float) -> tuple[float, Components]:
    """By expectation maximisation. The BIC comes first."""
    count, dim = x.shape
    components = Components.of(x, np.equal.outer(_seeds(x, size), np.arange(count)), shape, floor)
    before = -np.inf
    for _ in range(MOST_STEPS):
        likelihood, membership = _expect(components, x)
        components = Components.of(x, membership, shape, floor)
        if abs(likelihood - before) < TOLERANCE:
            break
        before = likelihood
    parameters = size * (1 + dim + {"full": dim * (dim + 1) // 2, "diag": dim, "spherical": 1}[shape]) - 1
    return parameters * np.log(count) - 2 * count * _expect(components, x)[0], components


def _expect(components: Components, x: Array) -> tuple[float, Array]:
    """The mean log likelihood, and the membership."""
    logs = components.log_joint(x)
    joint = np.exp(logs - (peak := logs.max(axis=0)))
    total = joint.sum(axis=0)
    return float(np.mean(peak + np.log(total))), joint / total


def _seeds(x: Array, count: int) -> list[int]:
    """Rows by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""
    rng, norms = np.random.RandomState(0), np.einsum("ij,ij->i", x, x)

    def squares_to(rows: Array | list[int]) -> Array:
        return np.maximum(norms[rows, None] - 2 * x[rows] @ x.T + norms, 0)

    rows = [int(rng.uniform() * len(x))]
    (nearest,) = squares_to(rows)
    while len(rows) < count:
        drawn = rng.uniform(size=2 + int(np.log(count))) * nearest.sum()
        candidates = np.searchsorted(np.cumsum(nearest), drawn).clip(max=len(x) - 1)
        after = np.minimum(nearest, squares_to(candidates))
        rows.append(int(candidates[best := after.sum(axis=1).argmin()]))
        nearest = after[best]
    return rows
