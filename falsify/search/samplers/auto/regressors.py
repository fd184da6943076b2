"""The numbers from which a hunt's models predict."""

from dataclasses import replace

import numpy as np

from falsify.core.arrays import Array
from falsify.search.samplers.auto.context import Context

HARMONICS = np.arange(1, 5)
AMPLITUDES = 1.2 / HARMONICS**0.7  # A little rougher than a Brownian bridge, whose power would be 1.
MOST_BRIDGES = 40  # With more constants, a handful of simulations can learn no more than their trends.

STRETCHES = 32
BANDS = 8  # Of a signal's past. They widen with age, as the distant past counts only by its average.
BAND_CORRELATION = 0.8  # Neighbouring bands are expected to act alike (Chen, Ohlsson and Ljung, 2012).
SQUARE_SIZE, LAG_SIZE = 0.4, 0.45  # Beside the bands, which are expected to explain most.
MOST_LAGS = 256  # Of all signals together.
INSTANTS = 128  # Those at which an input signal is read.


class Whole:
    """One stretch of time, on which all inputs act.

    The last `linear` regressors are sines that vanish at a constant's bounds. Without them a model that has seen only
    the bounds would be sure of the middle, and the hunt would never look there.
    """

    stretches = 1

    def __init__(self, context: Context) -> None:
        self._context, layout = context, context.layout
        self._bridged = np.flatnonzero(layout.bounded & layout.constant)
        if len(self._bridged) > MOST_BRIDGES:
            self._bridged = self._bridged[:0]
        self.linear = len(self._bridged) * len(HARMONICS)

    def __call__(self, latent: Array) -> Array:
        """(stretches, n, regressors)"""
        return np.hstack([self._context.features(latent), self._bridges(latent)])[None]

    def _bridges(self, latent: Array) -> Array:
        unit = self._context.unit(latent)[:, self._bridged, None]
        return (AMPLITUDES * np.sin(np.pi * HARMONICS * unit)).reshape(
            len(latent), unit.shape[1] * len(HARMONICS)
        )


class Causal(Whole):
    """What has acted on a system by the end of each stretch. They mean the same in every stretch.

    Each signal gives its mean and its mean square in a few bands of age. It also gives its value at each of many lags,
    which counts only linearly, as in an impulse response: bands alone would average a resonance away.
    """

    def __init__(self, context: Context, time: Array) -> None:
        super().__init__(context)
        width = -(-len(time) // STRETCHES)
        self.stretches = -(-len(time) // width)
        ends = time[np.minimum(width * np.arange(1, self.stretches + 1), len(time) - 1)]
        self._instants = (np.arange(INSTANTS) + 0.5) * time[-1] / INSTANTS
        age, bands = (ends[:, None, None] - self._instants) / time[-1], np.arange(BANDS)
        mixing = np.linalg.cholesky(BAND_CORRELATION ** np.abs(bands[:, None] - bands))
        self._bands = mixing.T @ _means(age, BANDS * np.sqrt(age.clip(0)), BANDS)
        signals = len(context.layout.signals)
        lags = min(STRETCHES, -(-MOST_LAGS // signals))
        self._lags = LAG_SIZE * _means(age, lags * age, lags)
        self.linear += lags * signals
        usual = self._read(context.draws[:INSTANTS])
        self._centre, spread = usual.mean(axis=(0, 2), keepdims=True), usual.std(axis=(0, 2), keepdims=True)
        self._spread = np.where(spread > 0, spread, 1)

    def __call__(self, latent: Array) -> Array:
        signals = (self._read(latent) - self._centre) / self._spread
        parts = [_filtered(np.hstack([signals, SQUARE_SIZE * (signals**2 - 1)]), self._bands)]
        if (constant := self._context.layout.constant).any():
            features = np.delete(self._context.features(latent), np.flatnonzero(~constant), axis=1)
            constants = np.hstack([features, self._bridges(latent)])
            parts.append(np.broadcast_to(constants, (self.stretches, *constants.shape)))
        return np.concatenate([*parts, _filtered(signals, self._lags)], axis=2, dtype=np.float32)

    def _read(self, latent: Array) -> Array:
        """(n, signals, instants). A signal of choices counts by their places."""
        layout, ev = self._context.layout, self._context.problem.prior.decode(latent)
        assert layout.inputs
        waveforms = layout.inputs.arguments(ev)
        numeric = (
            replace(waveforms[name], values=ev[:, columns]) for name, columns in layout.signals.items()
        )
        return np.stack([waveform(self._instants) for waveform in numeric], axis=1)


def _means(age: Array, place: Array, count: int) -> Array:
    """Filters (stretches, count, instants) that average the past instants whose `place` has each whole part."""
    inside = (age > 0) & (np.floor(place) == np.arange(count)[:, None])
    return inside / inside.sum(axis=2, keepdims=True).max(axis=0).clip(1)


def _filtered(signals: Array, filters: Array) -> Array:
    """(stretches, n, signals * filters)"""
    outputs = signals.reshape(-1, INSTANTS).astype(np.float32) @ filters.mT.astype(np.float32)
    return outputs.reshape(len(filters), len(signals), signals.shape[1] * filters.shape[1])
