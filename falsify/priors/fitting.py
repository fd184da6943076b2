"""The user's paths as training data: cut into windows, with Fourier coefficients fitted to each."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from scipy.interpolate import CubicSpline

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.ev.sequence import Paths
from falsify.priors.paths import series
from falsify.priors.training import minimise

FEWEST_WINDOWS, MOST_WINDOWS = 20, 2000
FOLDS = 5
"""One part in this many is held out."""
FREQUENCIES, STEPS, LEARNING_RATE = 64, 200, 0.005
"""Among which matching pursuit chooses, and of the descent that follows."""


def cut(lines: Sequence[Array], space: Paths, scale: float) -> tuple[Array, Array]:
    """Windows (n, N, 2) driven at the EV's speed, each from the origin along +x, and which to hold out.

    Neighbouring windows overlap, so what is held out is every fifth path, or with fewer the end of each.
    """
    stations = space.speed * space.dt * np.arange(space.points)
    splines = []
    for line in lines:
        along = np.concatenate([[0], np.cumsum(scale * np.linalg.norm(np.diff(line, axis=0), axis=1))])
        along, rows = np.unique(along, return_index=True)
        if along[-1] >= stations[-1]:
            splines.append(CubicSpline(along, scale * line[rows]))
    stride = max(stations[-1] / 10, sum(s.x[-1] - stations[-1] for s in splines) / MOST_WINDOWS)
    windows, held_out = [], []
    whole_paths = len(splines) >= FOLDS
    for number, spline in enumerate(splines[:: math.ceil(len(splines) / MOST_WINDOWS) or 1]):
        split = (1 - 1 / FOLDS) * spline.x[-1]
        for start in np.arange(0, spline.x[-1] - stations[-1] + 1e-9, stride):
            if whole_paths or not start < split < start + stations[-1]:
                points = (spline(start + stations) - spline(start)) @ [1, 1j]
                heading = spline(start, 1) @ [1, 1j]
                windows.append((points * abs(heading) / heading).view(float).reshape(-1, 2))
                held_out.append(number % FOLDS == FOLDS - 1 if whole_paths else start >= split)
    if len(windows) < FEWEST_WINDOWS or not any(held_out):
        raise InputError(
            f"prior.data gives {len(windows)} windows of {stations[-1]:.1f} m, and training needs {FEWEST_WINDOWS}, "
            "some of them to hold out. Give more or longer paths, raise prior.scale, or lower ev.speed or ev.points."
        )
    return np.array(windows), np.array(held_out)


def fit(windows: Array, space: Paths, terms: int, top_frequency: float) -> Array:
    """Coefficients (n, 2, terms, 3) whose paths follow the windows: matching pursuit, then Adam on the paths."""
    times = space.times()
    turn = np.diff(np.unwrap(np.angle(np.diff(windows @ [1, 1j], axis=1))), axis=1)
    gentle = np.asarray(space.generator(jnp.full((2, 2), jnp.array([0.1, 0])), 0.0))
    turn_per_signal = np.diff(np.angle(np.diff(gentle @ [1, 1j])))[0] / 0.1
    residual = np.pad(turn, ((0, 0), (0, 1)), mode="edge") / turn_per_signal

    frequencies = np.linspace(0, top_frequency, FREQUENCIES + 1)[1:]
    bases = np.stack([wave(frequencies[:, None] * times) for wave in (np.sin, np.cos)], axis=-1)
    solvers = np.linalg.pinv(bases, rcond=0.05)
    guess, rows = np.zeros((len(windows), 2, terms, 3)), np.arange(len(windows))
    guess[..., 1] = np.linspace(0, top_frequency, terms + 1)[1:]
    for term in range(terms):
        weights = np.einsum("fwt,nt->nfw", solvers, residual)
        best = np.sum(weights * np.einsum("ftw,nt->nfw", bases, residual), axis=-1).argmax(axis=1)
        sin, cos = weights[rows, best].T
        guess[:, 0, term] = np.column_stack([np.hypot(sin, cos), frequencies[best], np.arctan2(cos, sin)])
        residual = residual - np.einsum("ntw,nw->nt", bases[best], weights[rows, best])

    def loss(coefficients: jax.Array, targets: jax.Array, key: jax.Array) -> jax.Array:
        paths = jax.vmap(lambda c: space.generator(series(c, jnp.asarray(times)), 0.0))(coefficients)
        return jnp.log(jnp.mean((paths - targets) ** 2, axis=(1, 2)) + 1e-4).sum()

    return np.asarray(minimise(loss, jnp.asarray(guess), windows, STEPS, LEARNING_RATE))
