"""Recorded driving, in SI units: from speeds over time to clean samples of speed and acceleration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from falsify.cases.following.lead_set import SPEEDS
from falsify.core.arrays import Array

POSSIBLE = (-12.0, 7.0)
"""No road car brakes or accelerates harder [m/s^2], so a change of speed outside these is a glitch."""
DESPIKE, JUMP, SMOOTH, GUARD = 0.5, 0.2, 1.0, 2.0
"""Seconds: the width of the median filter, the span in which a jump is looked for, that of the slope's fit,
and what is dropped to each side of a glitch, which seldom comes alone."""
AT_REST = 0.5
"""The noise in the speed of a car that stands is within this [m/s]."""
BRAKING_EVENT = -0.5
"""An event counts as braking if it reaches this [m/s^2]."""


class Track(NamedTuple):
    """One car's speed at rising times."""

    time: Array
    speed: Array


@dataclass(frozen=True)
class Driving:
    speed: Array
    accel: Array
    track: Array
    """The number of each sample's track. Neighbours are alike, so only whole tracks can be held out."""
    glitches: int = 0
    """How many samples were dropped."""

    def __len__(self) -> int:
        return len(self.speed)

    def __getitem__(self, rows: Array) -> "Driving":
        return Driving(self.speed[rows], self.accel[rows], self.track[rows])

    @classmethod
    def screened(cls, speed: Array, accel: Array) -> Self:
        """Samples without times, or with NaN for a glitch: all that is left to do is to drop the impossible."""
        sound = (POSSIBLE[0] < accel) & (accel < POSSIBLE[1]) & (speed > -AT_REST) & (speed <= SPEEDS[-1])
        return cls(speed[sound].clip(0), accel[sound], np.zeros(sound.sum(), dtype=int), int((~sound).sum()))

    @classmethod
    def smoothed(cls, track: Track) -> Self:
        parts = [np.empty((2, 0)), *_differentiate(track)]
        return cls.screened(*np.concatenate(parts, axis=1))

    @classmethod
    def join(cls, tracks: Sequence["Driving"]) -> Self:
        """Each part becomes one track."""
        speed = np.concatenate([[], *(track.speed for track in tracks)])
        accel = np.concatenate([[], *(track.accel for track in tracks)])
        sizes = [len(track) for track in tracks if len(track)]
        number = np.repeat(np.arange(len(sizes)), sizes)
        return cls(speed, accel, number, sum(track.glitches for track in tracks))


def _differentiate(track: Track) -> Iterator[Array]:
    """Speeds and accelerations (2, n) of each unbroken stretch, less its ends, with NaN around glitches."""
    steps = np.diff(track.time)
    if len(steps) < 2:
        return
    dt = float(np.median(steps))
    despike, jump, half, guard = (
        max(round(seconds / dt - 1e-6), 1) for seconds in (DESPIKE / 2, JUMP, SMOOTH / 2, GUARD)
    )
    breaks = np.flatnonzero(steps > 5.5 * dt) + 1
    for time, raw in zip(np.split(track.time, breaks), np.split(track.speed, breaks), strict=True):
        count = round((time[-1] - time[0]) / dt) + 1
        if count <= 2 * (half + despike):
            continue
        # A median leaves ramps as they are. Spikes go first, since resampling would spread them.
        level = ndimage.median_filter(raw, 2 * despike + 1, mode="nearest")
        speed = np.interp(time[0] + dt * np.arange(count), time, level)
        rate = (speed[jump:] - speed[:-jump]) / (jump * dt)
        impossible = np.pad((rate < POSSIBLE[0]) | (rate > POSSIBLE[1]), (0, jump))
        lags = np.arange(-half, half + 1)
        slope = ndimage.correlate1d(speed, lags / (dt * np.sum(lags**2)))  # of the least-squares line
        slope[ndimage.maximum_filter1d(impossible, 2 * guard + 1)] = np.nan
        yield np.stack([speed, slope])[:, half + despike : -half - despike]


@dataclass(frozen=True)
class Events:
    """What leads did just before a crash or near-crash: (n, ramps) of constant acceleration, and weights (n,)."""

    slowest: Array
    fastest: Array
    accel: Array
    weight: Array

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, rows: Array) -> "Events":
        return Events(self.slowest[rows], self.fastest[rows], self.accel[rows], self.weight[rows])

    @classmethod
    def braking(cls, parts: Sequence["Events"]) -> "Events":
        """The events among these that brake."""
        ramps = np.empty((0, 2))
        none = Events(ramps, ramps, ramps, np.empty(0))
        events = Events(**{key: np.concatenate([vars(p)[key] for p in (none, *parts)]) for key in vars(none)})
        return events[(events.accel.min(axis=1) <= BRAKING_EVENT) & (events.weight > 0)]
