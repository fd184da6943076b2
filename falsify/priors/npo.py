"""Uniform over a region, with chains kept inside by the neural projection operator (NPO).

Algorithm 1 and eq. 8 of Parashar et al. (2024). The network only suggests: the true region decides.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.prior import Prior
from falsify.ev.inputs import Inputs
from falsify.ev.static import Obstacles, redraw
from falsify.execution.compiled import Compiled
from falsify.priors import classifier
from falsify.priors.settings import NpoConfig
from falsify.priors.training import evaluate, trained

VERSION = 1
"""Of the network and its training, in the cache's key."""
MARGIN = 0.01
"""Newton's method aims this far inside, in widths of the region."""
NEWTON_STEPS = 10


def _newton(
    extent: tuple[float, float], weights: Any, scenario: dict[str, jax.Array]
) -> dict[str, jax.Array]:
    """P[o] = o - g grad g / |grad g|^2, repeated. Points that are inside stay put."""

    def g(point: jax.Array) -> jax.Array:
        return evaluate(classifier.Classifier(extent), weights, point[None])[0] - MARGIN

    def step(point: jax.Array, _: None) -> tuple[jax.Array, None]:
        value, slope = jax.value_and_grad(g)(point)
        # A true distance has a slope of 1; the floor keeps a flat spot from throwing the point away.
        return point - value * slope / jnp.maximum(slope @ slope, 0.25), None

    start = scenario["ev"]
    return {"point": jnp.where(g(start) < 0, jax.lax.scan(step, start, length=NEWTON_STEPS)[0], start)}


class Npo(Prior):
    """The latent point is the obstacles' coordinates, in widths of the region."""

    def __init__(self, config: NpoConfig, space: Obstacles, shape: tuple[int, ...]) -> None:
        """`shape` is that of an EV: (k, 2) like the obstacles', or (2k,) for a user's inputs."""
        self._shape = shape
        self.space, self.dim, self.projected = space, space.low.size, config.draw == "projected"
        self._starts = np.empty((1, 0, 2))
        region = space.region
        points, inside = classifier.probe(region)
        content = (VERSION, config.training_steps, region.low, region.high, inside)
        weights, self.quality = trained(
            "npo", content, lambda: classifier.train(region, points, inside, config.training_steps)
        )
        self.origin, far = classifier.padded_box(region)
        self.width = self.quality["region_width"]
        extent = tuple((far - self.origin) / self.width)
        self._newton = Compiled(partial(_newton, extent), weights, chunk=16, workers=1)

    def decode(self, latent: Array) -> Array:
        return self._points(latent).reshape(len(latent), *self._shape)

    def _points(self, latent: Array) -> Array:
        return self.origin + self.width * latent.reshape(len(latent), self.dim // 2, 2)

    def encode(self, ev: Array) -> Array:
        return ((ev - self.origin) / self.width).reshape(len(ev), self.dim)

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        return self.width * gradient.reshape(latent.shape)

    def energy(self, latent: Array) -> tuple[Array, Array]:
        return np.zeros(len(latent)), np.zeros_like(latent)

    def contains(self, latent: Array) -> Array:
        return self.space.admits(self._points(latent))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        def draw(rows: Array) -> tuple[Array, Array]:
            latent = self.encode(self.space.complete(rng, rng.choice(self._starts, len(rows))))
            return latent, self.contains(latent)

        return self._project_from_box(rng, count) if self.projected else redraw(count, (self.dim,), draw)

    def start_from(self, failures: Array) -> None:
        """From now on, draw these obstacles (n, j, 2) with random others added: the paper's closing idea."""
        if len(self._shape) == 1:
            return super().start_from(failures)
        count = len(self.space.low)
        if failures.ndim != 3 or failures.shape[1] > count or failures.shape[2] != 2:
            raise InputError(f"start_from must be a run with obstacles, at most ev.count={count} of them.")
        self._starts, self.projected = failures[self.space.admits(failures)], False
        if not len(self._starts):
            raise InputError("The run in start_from has no failure that lies on this run's track.")

    def relocate(self, rng: np.random.Generator, latent: Array) -> Array | None:
        points = self.space.relocated(rng, self._points(latent))
        return None if points is None else self.encode(points)

    def project(self, points: Array) -> Array:
        """Latent coordinates (m, 2), moved to just inside the learned region."""
        return self._newton({"ev": points}, ["point"])["point"].astype(float)

    def reflect(self, latent: Array, momentum: Array) -> tuple[Array, Array]:
        """Mirror an obstacle that left the region in its projection: left on the edge, they would pile up."""
        outside = ~self.space.region.contains(self._points(latent)).ravel()
        if not outside.any():
            return latent, momentum
        points, speeds = latent.reshape(-1, 2).copy(), momentum.reshape(-1, 2).copy()
        inward = self.project(points[outside]) - points[outside]
        depth = np.linalg.norm(inward, axis=1, keepdims=True)
        normal = inward / np.maximum(depth, 1e-12)
        points[outside] += 2 * np.maximum(depth - MARGIN, depth / 2) * normal
        speeds[outside] -= 2 * np.minimum(np.sum(speeds[outside] * normal, axis=1, keepdims=True), 0) * normal
        return points.reshape(latent.shape), speeds.reshape(latent.shape)

    def _project_from_box(self, rng: np.random.Generator, count: int) -> Array:
        """The paper's brute force II: each obstacle in turn becomes a projected draw from the box that fits."""
        latent = np.empty((count, self.dim))

        def draw(column: int, rows: Array) -> tuple[Array, Array]:
            box = rng.uniform(self.space.low, self.space.high, (len(rows), *self.space.low.shape))
            trial = latent[rows]
            trial[:, column:] = np.tile(self.project(self.encode(box)[:, :2]), (self.dim - column) // 2)
            return trial, self.contains(trial)

        for column in range(0, self.dim, 2):
            latent[:] = redraw(count, (self.dim,), partial(draw, column))
        return latent


@dataclass(frozen=True)
class _InputPoints(Obstacles):
    """A user's inputs, taken two by two as points in their own region."""

    inputs: Inputs

    def admits(self, ev: Array) -> Array:
        admitted = np.all((self.low <= ev) & (ev <= self.high), axis=(1, 2))
        admitted[admitted] = self.inputs.allows(ev[admitted].reshape(-1, self.low.size))
        return admitted


def build(config: NpoConfig, space: Obstacles | Inputs) -> Prior:
    if isinstance(space, Obstacles):
        return Npo(config, space, space.low.shape)
    if space.region is None:
        raise InputError("prior=npo needs system.region: a polygon [[x,y],...], or FILE.py:FUNCTION.")
    if space.uniform().inputs != space.inputs:
        raise InputError("prior=npo is uniform on the region. For distributions, use prior=declared.")
    points = _InputPoints(space.low.reshape(-1, 2), space.high.reshape(-1, 2), space.region, 0, space)
    return Npo(config, points, space.low.shape)
