"""A variational autoencoder over the Fourier coefficients of paths: section IV-B of Parashar et al. (2024)."""

import logging
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.prior import Prior
from falsify.ev.sequence import Paths
from falsify.priors import fitting
from falsify.priors.paths import PathPrior, series
from falsify.priors.settings import VaeConfig
from falsify.priors.training import evaluate, minimise, trained
from falsify.readers.paths import read_paths

VERSION = 1
"""Of the networks and their training, in the cache's key."""
EXAMPLES, BATCH, LEARNING_RATE = 10_000, 64, 0.005
ENCODED_TIMES = 24
"""About how many instants of a path the encoder sees."""
LIKELIHOOD_VARIANCE = 0.05
"""As a share of the data's variance: small enough that every latent coordinate is used."""
POOR_FIT = 0.5
"""A VAE of the user's paths is warned of if its error is over this share of their spread."""

log = logging.getLogger(__name__)


class Network(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        for _ in range(2):
            inputs = nn.silu(nn.Dense(96)(inputs))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.normal(0.02))(inputs)


def _decode(terms: int, weights: Any, latent: jax.Array, times: jax.Array) -> jax.Array:
    """The decoder gives each term as the weights of a sine and a cosine, since a phase has a seam."""
    raw = evaluate(Network(6 * terms), weights["decoder"], latent).reshape(2, terms, 3)
    top = jax.lax.stop_gradient(weights["top_frequency"])
    frequency = top * jax.nn.sigmoid(0.3 * raw[..., 2] + jnp.linspace(-1, 1, terms))
    angle = frequency * (times - times[-1] / 2)[:, None, None]
    return jnp.sum(raw[..., 0] * jnp.sin(angle) + raw[..., 1] * jnp.cos(angle), axis=-1)


def _train(config: VaeConfig, space: Paths, paths: Array | None, held_out: Array) -> tuple[Any, Any]:
    """Many coefficients mean the same signal, so the encoder sees, and the loss compares, what they render."""
    if paths is None:
        low, high = config.bounds()
        coefficients = np.random.default_rng(0).uniform(low, high, (EXAMPLES, 2, config.terms, 3))
    else:
        coefficients = fitting.fit(paths, space, config.terms, config.frequency[1])
    times, encoder = jnp.asarray(space.times()), Network(2 * config.latent)
    decode = jax.vmap(partial(_decode, config.terms), (None, 0, None))
    render = jax.jit(jax.vmap(lambda signals: space.generator(signals, 0.5)))
    signals = np.asarray(jax.jit(jax.vmap(series, (0, None)))(coefficients, times))
    rendered = np.asarray(render(signals))
    paths = rendered if paths is None else paths
    spread = np.sqrt(signals.var(axis=0).mean()) + 1e-6
    reach = np.sqrt(paths.var(axis=0).mean()) + 1e-6
    every = max(len(times) // ENCODED_TIMES, 1)
    inputs = np.hstack([signals[:, ::every] / spread, (rendered - rendered.mean(axis=0))[:, ::every] / reach])
    inputs = inputs.reshape(len(signals), -1)

    def encode(weights: Any, inputs: jax.Array) -> list[jax.Array]:
        return jnp.split(evaluate(encoder, weights["encoder"], inputs), 2, axis=-1)

    def loss(weights: Any, data: tuple[jax.Array, ...], key: jax.Array) -> jax.Array:
        pick, noise = jax.random.split(key)
        inputs, signals, paths = (part[jax.random.randint(pick, (BATCH,), 0, len(part))] for part in data)
        mean, log_variance = encode(weights, inputs)
        latent = mean + jnp.exp(log_variance / 2) * jax.random.normal(noise, mean.shape)
        decoded = decode(weights, latent, times)
        # The path weighs slow swings, which add up; the signals weigh sharp ones, which defeat a controller.
        signal_error = jnp.mean((decoded - signals) ** 2) / spread**2
        error = (signal_error + jnp.mean((render(decoded) - paths) ** 2) / reach**2) / 2
        divergence = _divergence(mean, log_variance).sum(axis=1).mean()
        return config.latent * error / (2 * LIKELIHOOD_VARIANCE) + divergence

    @jax.jit
    def initial() -> dict[str, Any]:
        first, second = jax.random.split(jax.random.key(0))
        decoder = Network(6 * config.terms).init(second, jnp.zeros(config.latent))
        return {
            "encoder": encoder.init(first, inputs[0]),
            "decoder": decoder,
            "top_frequency": config.frequency[1],
        }

    @jax.jit
    def assess(weights: Any, inputs: jax.Array, signals: jax.Array, paths: jax.Array) -> dict[str, jax.Array]:
        mean, log_variance = encode(weights, inputs)
        decoded = decode(weights, mean, times)
        return {
            "active_latents": jnp.sum(mean.var(axis=0) > 0.1),
            "least_latent_information": _divergence(mean, log_variance).mean(axis=0).min(),
            "signal_variance_explained": 1 - jnp.mean((decoded - signals) ** 2) / spread**2,
            "path_error": _distance(render(decoded), paths),
            "path_spread": _distance(paths.mean(axis=0), paths),
        }

    data = (inputs, signals, paths)
    training = [part[~held_out] for part in data]
    weights = minimise(loss, initial(), training, config.training_steps, LEARNING_RATE)
    quality = assess(weights, *(part[held_out] for part in data))
    if config.data is not None:
        quality["coefficient_fit_error"] = _distance(jnp.asarray(rendered), jnp.asarray(paths))
    return {name: weights[name] for name in ("decoder", "top_frequency")}, quality


def _divergence(mean: jax.Array, log_variance: jax.Array) -> jax.Array:
    """Of each latent coordinate from N(0, 1), in nats."""
    return (mean**2 + jnp.exp(log_variance) - 1 - log_variance) / 2


def _distance(first: jax.Array, second: jax.Array) -> jax.Array:
    """The mean over paths of the RMS distance between their points [m]."""
    return jnp.sqrt(jnp.sum((first - second) ** 2, axis=-1).mean(axis=-1)).mean()


def build(config: VaeConfig, space: Paths) -> Prior:
    """Trained on the user's paths, or else on draws from `prior=fourier`."""
    windows, held_out = None, np.arange(EXAMPLES) % 10 == 0
    if config.data:
        if space.anchored:
            raise InputError("prior.data trains paths for system=lqr, not an opponent's. Leave it out.")
        windows, held_out = fitting.cut(read_paths(config.data), space, config.scale)
    content = [VERSION, config.model_dump(exclude={"data"}), space.times(), windows, held_out]
    content += map(np.asarray, jax.tree.leaves(space.generator))
    weights, quality = trained("vae", content, partial(_train, config, space, windows, held_out))
    if config.data and quality["path_error"] > POOR_FIT * quality["path_spread"]:
        log.warning(
            "The prior's paths are unlike those in prior.data: it misses them by %.1f m, and they differ by %.1f m. "
            "If they are from a 1:10 track, give prior.scale=10. Otherwise raise prior.latent or lower ev.speed.",
            quality["path_error"],
            quality["path_spread"],
        )
    prior = PathPrior(space, config.latent, partial(_decode, config.terms), weights)
    prior.quality = quality
    return prior
