"""A disturbed channel on the clock of whoever drives an export, which may tick faster than the controller's."""

from collections.abc import Mapping

import numpy as np

from falsify.core.arrays import Array
from falsify.ev.channel import Channel, Memory


class Link:
    """Delays count in the channel's ticks. Noise and losses are drawn once for each step of the controller."""

    def __init__(self, channel: Channel, rng: np.random.Generator, sampled: bool) -> None:
        """What is `sampled` is read only as a step begins, so a loss repeats what was read then."""
        self._channel, self._rng, self._sampled = channel, rng, sampled
        self._memory: Memory | None = None

    def send(self, value: Array, tick: int, new_step: bool, conditions: Mapping[str, float]) -> Array:
        """What arrives. In the ticks since the last call, the value of that call was sent."""
        channel = self._channel
        levels = channel.levels(conditions)
        if self._memory is None:
            self._memory, self._tick = channel.begin(value), tick - 1
        for _ in range(min(tick - self._tick - 1, channel.depth)):
            self._memory = channel.send(self._memory, self._value, levels, self._normal, self._uniform)
        if new_step:
            self._normal: Array = self._rng.standard_normal(len(value))
            self._uniform: float = self._rng.random()
        if tick > self._tick:
            self._memory = channel.send(self._memory, value, levels, self._normal, self._uniform)
            self._value: Array = value
            self._tick = tick
        if self._sampled:
            self._uniform = -1.0
        return self._memory.received
