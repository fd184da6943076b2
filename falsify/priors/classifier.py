"""A network that tells inside from outside a region, trained from membership alone."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.space import Region
from falsify.priors.training import evaluate, minimise

SHARPNESS = 30.0
"""The classifier's logit is g times this."""
LEVELS, FINEST, MOST_CELLS = 6, 0.2, 1024
"""The number of grids, and the finest one's cell in widths of the region, unless that makes too many to a side."""
BORDER = 0.05
"""Round the region's box, as a share of it, so that the region's edge has an outside everywhere."""
PROBES, SAMPLES, BATCH, LEARNING_RATE = 40_000, 100_000, 2048, 0.04
"""Points over the whole box; those near the edge, and again those held out; those of one step, and its size."""


class Classifier(nn.Module):
    """g(x, y): positive inside, and close to the signed distance, so that Newton's method works from afar.

    A plain MLP cannot draw a 2 m lane on a 170 m map in seconds, so its inputs are interpolated from learned
    grids of several resolutions (Mueller et al., 2022). Lengths are in widths of the region.
    """

    extent: tuple[float, float]

    @nn.compact
    def __call__(self, points: jax.Array) -> jax.Array:
        finest = max(FINEST, max(self.extent) / MOST_CELLS)
        cells = np.geomspace(max(self.extent) / 4, finest, LEVELS)
        features = []
        for level, cell in enumerate(cells):
            shape = tuple(int(side / cell) + 2 for side in self.extent)
            grid = self.param(f"grid{level}", nn.initializers.zeros, shape)
            features.append(cell * map_coordinates(grid, list(points.T / cell), order=1, mode="nearest"))
        stacked = jnp.stack(features, axis=1)
        hidden = nn.tanh(nn.Dense(16)(stacked))
        return stacked.sum(axis=1) + nn.Dense(1, kernel_init=nn.initializers.zeros)(hidden)[:, 0]


def padded_box(region: Region) -> tuple[Array, Array]:
    border = BORDER * (region.high - region.low)
    return region.low - border, region.high + border


def probe(region: Region) -> tuple[Array, Array]:
    """Fixed points over the padded box, and which are inside: the region's fingerprint, and the seed of its data."""
    points = np.random.default_rng(0).uniform(*padded_box(region), (PROBES, 2))
    inside = region.contains(points)
    if inside.sum() < 20:
        raise InputError("prior=npo needs a region that fills at least a thousandth of its box.")
    return points, inside


def train(region: Region, points: Array, inside: Array, steps: int) -> tuple[Any, dict[str, float]]:
    """From what `probe` returned: the weights, and the width and held-out accuracies."""
    rng, (low, high) = np.random.default_rng(1), padded_box(region)
    spacing = np.sqrt(np.prod(high - low) / len(points))
    seeds = points[inside]
    for _ in range(2):  # The first round thickens sparse seeds.
        near = rng.choice(seeds, PROBES) + 1.5 * spacing * rng.standard_normal((PROBES, 2))
        seeds = near[region.contains(near)]
    outside = np.concatenate([points[~inside], near[~region.contains(near)]])
    edge = KDTree(_edge_points(region, seeds[: PROBES // 2], outside))
    width = 4 * float(edge.query(points[inside][:5000])[0].mean())  # A lane's points average a quarter of it.

    near = rng.choice(edge.data, SAMPLES) + 0.3 * width * rng.standard_normal((SAMPLES, 2))
    samples = np.concatenate([points, near])
    labels = np.concatenate([inside, region.contains(near)])
    distances = np.where(labels, 1, -1) * edge.query(samples, eps=0.01)[0] / width
    model, samples = Classifier(tuple((high - low) / width)), (samples - low) / width

    def loss(weights: Any, data: jax.Array, key: jax.Array) -> jax.Array:
        batch = data[jax.random.randint(key, (BATCH,), 0, len(data))]
        g, distance = evaluate(model, weights, batch[:, :2]), batch[:, 2]
        error = jnp.sqrt((g - distance) ** 2 + 0.01) / (1 + jnp.abs(distance))
        return jnp.mean(error + jax.nn.softplus(-SHARPNESS * g * jnp.sign(distance)) / SHARPNESS)

    data = np.column_stack([samples, distances])
    weights = minimise(loss, jax.jit(model.init)(jax.random.key(0), samples[:1]), data, steps, LEARNING_RATE)

    fresh = rng.uniform(low, high, (SAMPLES, 2))
    truth = region.contains(fresh)
    predicted = np.asarray(jax.jit(model.apply)(weights, (fresh - low) / width)) > 0
    quality = {
        "recall": predicted[truth].mean(),
        "precision": truth[predicted].sum() / max(predicted.sum(), 1),
    }
    return weights, quality | {"region_share": truth.mean() * (1 + 2 * BORDER) ** 2, "region_width": width}


def _edge_points(region: Region, inner: Array, outer: Array) -> Array:
    """Bisect from each inner point to the outer point nearest to it."""
    outer = outer[KDTree(outer).query(inner)[1]]
    for _ in range(7):
        middle = (inner + outer) / 2
        inside = region.contains(middle)[:, None]
        inner, outer = np.where(inside, middle, inner), np.where(inside, outer, middle)
    return inner
