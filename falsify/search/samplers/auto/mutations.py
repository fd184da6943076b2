"""Scenarios for a hunt, drawn afresh or made from others, in ways that suit signals and bounds.

Signals change in stretches of any length, so a search can begin with a coarse shape and then refine it.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from falsify.core.arrays import Array
from falsify.core.prior import Prior
from falsify.search.samplers.auto.layout import EXTREME, Layout

RAREST = 1e-6  # Inputs without bounds stay in the ball outside which the prior has this probability.
LEAST_STEP, MOST_STEP = 0.01, 0.5  # In quantiles. Steps are log-uniform, as the right size is not known.
CONSTANT_AT_BOUND, SIGNAL_AT_BOUND = 0.35, 0.6  # The chance that a value which is set anew goes to a bound.
OTHER_SIGNAL = 0.4  # The chance that each further signal changes too.
SIGNALS_CHANGE, CONSTANTS_CHANGE = 0.7, 0.45  # Where there are both. The sum is over 1, as both may change.
POPULATION, ELITE, ROUNDS = 96, 8, 8  # Of the evolution that searches a model.
OPERATORS = SET, SHIFT, CREEP, CROSS, SLIDE, REPEAT = range(6)


class Mutations:
    """It works on the quantiles of the latent coordinates, in which a bound is as near as any other value.

    Each method returns only those of its points that the prior allows.
    """

    def __init__(self, prior: Prior, layout: Layout, rng: np.random.Generator) -> None:
        self._prior, self._layout, self._rng = prior, layout, rng
        self._first = np.arange(prior.dim) - layout.place
        self._time = (layout.place + np.where(layout.timing, 1, 0.5)) / (layout.points + layout.timing)
        """Of each coordinate, as a share of the duration, if the control points are evenly spaced."""
        self._finest = int(layout.points.max())

    def corners(self, count: int) -> Array:
        """Up to `count`, if the prior has a box: requirements often break first at extreme inputs."""
        corners = np.unique(self._draw(np.full((count, 1), self._finest), 1.0), axis=0)
        return corners if self._layout.bounded.any() else corners[:0]

    def opening(self) -> Array:
        """The first few scenarios, from which a model can start.

        Signals switch between their bounds at random, as in system identification, and then rest at opposite bounds.
        Without signals a trace holds fewer examples, so there are more scenarios, and some values lie inside.
        """
        switching, steady = (self._draw(np.array([[pieces]]), 1.0) for pieces in (self._finest, 1))
        opening = np.vstack([switching, steady, self._latent(ndtr(-steady))])
        if not self._layout.signals:
            opening = np.vstack([opening, self._draw(np.ones((3, 1)), 0.5)])
        # A small box has few corners, so points inside take the place of repeats.
        first = np.sort(np.unique(opening, axis=0, return_index=True)[1])
        if repeats := len(opening) - len(first):
            opening = np.vstack([opening[first], self._draw(np.full((repeats, 1), self._finest), 0.0)])
        return opening

    def fresh(self, count: int) -> Array:
        """Signals have few pieces or many, and none, half or all of the values lie at their bounds."""
        pieces = self._log_uniform(1, 2 * self._finest, count).clip(max=self._finest)
        return self._draw(pieces, self._rng.choice([0, 0.5, 1], (count, 1)))

    def mutate(self, parents: Array, others: Array, until: float) -> Array:
        """A child of each parent. Signals change in a window that begins before the share `until` of their duration.

        SET gives the window one value, SHIFT adds one, CREEP moves each point, and CROSS takes those of the other
        in the same row. SLIDE makes all from the window on earlier or later, and REPEAT repeats the window.
        """
        rng, layout, count, old = self._rng, self._layout, len(parents), ndtr(parents)
        operator = rng.choice(OPERATORS if layout.signals else OPERATORS[:SLIDE], (count, 1))
        width = self._log_uniform(min(1 / self._finest, until), until, count)
        start = rng.random((count, 1)) * (until + width) - width
        noise = self._log_uniform(LEAST_STEP, MOST_STEP, count) * rng.standard_normal(parents.shape)
        levels = self._levels(count, np.where(layout.constant, CONSTANT_AT_BOUND, SIGNAL_AT_BOUND))
        new = np.select(
            [operator == SET, operator == SHIFT, operator == CROSS, (operator == CREEP) | layout.constant],
            [levels[:, self._first], old + noise[:, self._first], ndtr(others), old + noise],
            np.take_along_axis(old, self._sources(operator == SLIDE, start, width), axis=1),
        )
        time = np.where(layout.timing, old, self._time)
        window = (time >= start) & ((operator >= SLIDE) | (time <= start + width))
        # Times move by less than the window's width: together where values would slide, and else each by itself.
        nudge = np.where(operator == SLIDE, noise[:, :1], noise) * np.sqrt(width)
        new = np.where(layout.timing, old + nudge, new)
        if layout.timing.any():
            retimed = (operator == SLIDE) | ((operator == CREEP) & (rng.random((count, 1)) < 0.5))
            window &= layout.timing == retimed
        return self._latent(np.where(self._chosen(window, operator >= SLIDE), new, old))

    def minimise(
        self, score: Callable[[Array], Array], parents: Array, until: float, novel: Callable[[Array], Array]
    ) -> Array:
        """The best point that evolves from these parents, best first, if `novel` lets any through."""
        elite, scores = parents[:0], np.empty(0)
        for generation in range(ROUNDS):
            pairs = parents[(len(parents) * self._rng.random((2, POPULATION)) ** 2).astype(int)]
            children = self.mutate(pairs[0], pairs[1], until)
            if not generation:
                children = np.vstack([children, self.fresh(POPULATION)])
            if len(children := novel(children)):
                scores, best = np.unique(np.r_[scores, score(children)], return_index=True)
                parents = elite = np.vstack([elite, children])[best[:ELITE]]
                scores = scores[:ELITE]
        return elite[:1]

    def _sources(self, slides: Array, start: Array, width: Array) -> Array:
        """The coordinates from which SLIDE and REPEAT copy."""
        place, points = self._layout.place, self._layout.points
        period, origin = np.maximum(np.rint(width * points), 1), np.floor(start.clip(0) * points)
        slid = place + self._rng.choice([-1, 1], slides.shape) * np.ceil(period / 4)
        repeated = origin + (place - origin) % period
        return self._first + np.where(slides, slid, repeated).clip(0, points - 1).astype(int)

    def _chosen(self, window: Array, together: Array) -> Array:
        """The coordinates to change: the window of some signals, a few or all constants, or both."""
        rng, layout, count, rows = self._rng, self._layout, len(window), np.arange(len(window))
        constants = np.zeros_like(window)
        if layout.constant.any():
            share = self._log_uniform(1 / layout.constant.sum(), 1, count)
            constants = layout.constant & (rng.random(window.shape) < share)
            constants[rows, rng.choice(np.flatnonzero(layout.constant), count)] = True
        if not layout.signals:
            return constants
        taken = rng.random((count, len(layout.signals))) < np.where(together, 2, 1) * OTHER_SIGNAL
        taken[rows, rng.integers(len(layout.signals), size=count)] = True
        kind = rng.random((count, 1)) * layout.constant.any()
        signals = window & taken[:, layout.signal] & ~layout.constant
        return (signals & (kind < SIGNALS_CHANGE)) | (constants & (kind > 1 - CONSTANTS_CHANGE))

    def _draw(self, pieces: Array, at_bounds: Array | float) -> Array:
        """A point for each row of `pieces`. Free times begin evenly spaced if the values are all at their bounds."""
        count, layout = len(pieces), self._layout
        phase = self._rng.random((count, 1)) * ((pieces > 1) & (pieces < self._finest))
        piece = np.floor(self._time * pieces + phase).astype(int) % layout.points
        levels = self._levels(count, at_bounds)
        times = np.where(np.equal(at_bounds, 1), self._time, levels)
        return self._latent(
            np.where(layout.timing, times, np.take_along_axis(levels, self._first + piece, axis=1))
        )

    def _levels(self, count: int, at_bounds: Array | float) -> Array:
        levels = self._rng.random((count, self._prior.dim))
        return np.where(
            self._layout.bounded & (self._rng.random(levels.shape) < at_bounds), levels.round(), levels
        )

    def _log_uniform(self, low: float, high: float, count: int) -> Array:
        return np.exp(self._rng.uniform(np.log(low), np.log(high), (count, 1)))

    def _latent(self, quantiles: Array) -> Array:
        latent = ndtri(self._layout.canonical(quantiles).clip(ndtr(-EXTREME), ndtr(EXTREME)))
        if (free := ~self._layout.bounded & ~self._layout.timing).any():
            size = np.linalg.norm(latent[:, free], axis=1, keepdims=True)
            latent[:, free] *= np.minimum(np.sqrt(chdtri(free.sum(), RAREST)) / (size + 1e-12), 1)
        return latent[self._prior.contains(latent)] if len(latent) else latent
