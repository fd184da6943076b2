"""Fit a mixture to weighted failures without choosing its shape or its number of components.

Half of the points give many candidate components: several fits to each cluster, at several numbers of
clusters. The other half weighs them, so a candidate that only fits noise gets nothing. Then the halves change
places. This is stacked density estimation (Smyth and Wolpert, 1999).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy, vq

from falsify.analysis.probability.components import by_moments, noise_edges, on_axes
from falsify.analysis.probability.interval import effective_size
from falsify.analysis.probability.mixture import LEAST_LOG, Gaussian, Mixture, log_densities
from falsify.core.arrays import Array

CLUSTERS = (2, 4, 8, 16, 32, 64)
MOST_CLUSTERED = 500  # Ward's tree takes quadratic time.
FEWEST_AXES = 6
LLOYD_STEPS, EM_STEPS = 3, 20
NEGLIGIBLE = 0.2  # Of an equal weight: a candidate that gets less is dropped.
ENOUGH_PER_DIMENSION, ENOUGH_MORE = 20, 100  # The effective points that a fit needs.
ENOUGH_SHARE = 0.3  # Of a sample that is too small for that.


class Sample(NamedTuple):
    x: Array
    weights: Array
    group: Array
    """Points of one group, the states of one chain, count as little more than one."""

    @classmethod
    def independent(cls, x: Array, weights: Array | None = None) -> "Sample":
        return cls(x, np.ones(len(x)) if weights is None else weights, np.arange(len(x)))

    def rows(self, rows: Array) -> "Sample":
        return Sample(self.x[rows], self.weights[rows], self.group[rows])

    @property
    def shares(self) -> Array:
        return self.weights / self.weights.sum()

    def tempered(self) -> "Sample":
        """With the weights raised to the highest power that leaves enough points to fit."""
        enough = min(ENOUGH_SHARE * len(self.x), ENOUGH_PER_DIMENSION * self.x.shape[1] + ENOUGH_MORE)
        powers = (self.weights**power for power in np.linspace(1, 0, 21))
        return self._replace(weights=next(w for w in powers if effective_size(w) >= enough))


def candidates(cluster: Sample) -> list[Gaussian]:
    return by_moments(cluster.x, cluster.shares, effective_size(np.bincount(cluster.group, cluster.weights)))


def _clusters(sample: Sample, rng: np.random.Generator) -> list[Sample]:
    """Ever finer clusterings: cuts of Ward's tree, each refined by k-means."""
    # Drawing by the root of the weight gives a minor region a cluster of its own.
    order = np.argsort(rng.exponential(size=len(sample.x)) / np.sqrt(sample.weights))
    x = sample.x[order[:MOST_CLUSTERED]]
    clusters = [sample]
    points_each = 2 + sample.x.shape[1] / 10  # The least that places a cluster's mean.
    most = len(np.unique(sample.group)) / points_each
    if most < 2:
        return clusters
    values, axes = np.linalg.eigh(x.T @ x / len(x))
    # Regions differ along the directions of large second moment; the others only blur distances.
    rank = max(FEWEST_AXES, int(np.sum(values > 0.9 * noise_edges(x.shape[1] / len(x))[1])))
    y, every = x @ axes[:, -rank:], sample.x @ axes[:, -rank:]
    tree = hierarchy.ward(y)
    for count in (count for count in CLUSTERS if count <= most):
        labels, points = hierarchy.fcluster(tree, count, "maxclust"), y
        for _ in range(LLOYD_STEPS):
            member = labels == np.unique(labels)[:, None]
            centres = member @ points / member.sum(axis=1, keepdims=True)
            labels, points = vq.vq(every, centres, check_finite=False)[0], every
        clusters += [sample.rows(labels == label) for label in np.unique(labels)]
    return clusters


def _stack(components: list[Gaussian], families: list[Mixture], sample: Sample) -> Mixture:
    """The weights of greatest likelihood, by EM. The members of a family share one."""
    logs = np.vstack([log_densities(components, sample.x), *(f.log_density(sample.x) for f in families)])
    density = np.exp(np.maximum(logs - logs.max(axis=0), LEAST_LOG)).astype(np.float32)
    shares = sample.shares.astype(np.float32)
    weights = np.full(len(logs), 1 / len(logs), np.float32)
    for _ in range(EM_STEPS):
        weights = weights * (density @ (shares / (weights @ density))) + 1e-9
    kept = np.where(weights > NEGLIGIBLE / len(logs), weights, 0).astype(float)
    singles = (1.0, Mixture(components, kept[: len(components)]))
    return Mixture.blend([singles, *zip(kept[len(components) :], families, strict=True)])


def fit(sample: Sample, rng: np.random.Generator, others: Sequence[Gaussian] = ()) -> Mixture:
    """`others` are more candidates, which were not fitted to these points."""
    groups, index = np.unique(sample.group, return_inverse=True)
    if len(groups) < 4:
        return Mixture.of(candidates(sample))
    first = rng.permutation(len(groups))[index] % 2 == 0
    halves, parts = (sample.rows(first), sample.rows(~first)), []
    for train, test in (halves, halves[::-1]):
        components = [c for cluster in _clusters(train, rng) for c in candidates(cluster)]
        parts.append((0.5, _stack([*components, *others], on_axes(train.x), test)))
    return Mixture.blend(parts)
