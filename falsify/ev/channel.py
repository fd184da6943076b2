"""Delay, bias, noise and dropout on a vector of numbers that is sent once a step, in NumPy or JAX."""

import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.ev.disturbances import Disturbance, greatest, kind_of, parts_of

MOST_LISTED = 20
"""Parts in a refusal."""


class Levels(NamedTuple):
    """The strength of each effect on each number, or None where no disturbance has that effect."""

    delay: Any = None
    """In steps."""
    bias: Any = None
    noise: Any = None
    dropout: Any = None


class Memory(NamedTuple):
    sent: Any
    """(depth, size), the newest first."""
    received: Any


@dataclass(frozen=True, eq=False)
class Channel:
    """A value is delayed, then biased and made noisy, and then perhaps lost.

    Until a value has had time to arrive, the first one stands in for it. A delay of part of a step blends two
    successive values: for an action that is held between steps, that is the mean of what acts during the step.
    """

    masks: Mapping[str, Array]
    """By the name of a disturbance, 1 for each number that it acts on."""
    blended: Array
    """Which numbers may be blended. The others are delayed by the nearest whole number of steps."""
    dt: float
    depth: int

    @classmethod
    def of(
        cls,
        channel: str,
        given: Mapping[str, Disturbance],
        parts: Mapping[str, Sequence[int]],
        dt: float,
        measured: Array,
        blended: Array,
    ) -> "Channel | None":
        """`channel` is "action" or "observation", and `parts` has the places of the numbers behind each name.

        Only those that are `measured` can be biased or noisy. None if no disturbance acts on the channel.
        """
        masks, longest = {}, np.zeros(len(measured))
        for name, form in given.items():
            way, _, effect = kind_of(name).partition("_")
            if way == channel:
                able = measured if effect in ("bias", "noise") else np.ones(len(measured), dtype=bool)
                masks[name] = _mask(name, parts_of(name, form), parts, able)
                longest += masks[name] * greatest(form) if effect == "delay" else 0
        return cls(masks, blended, dt, math.ceil(longest.max() / dt - 1e-9) + 1) if masks else None

    def levels(self, values: Mapping[str, Any]) -> Levels:
        """From the present value of each disturbance. Those that act on the same number add up."""
        levels: dict[str, Any] = {}
        for name, mask in self.masks.items():
            effect = kind_of(name).partition("_")[2]
            levels[effect] = levels.get(effect, 0) + values[name] * mask
        if "delay" in levels:
            steps = levels["delay"] / self.dt
            xp = steps.__array_namespace__()
            levels["delay"] = xp.clip(xp.where(self.blended, steps, xp.floor(steps + 0.5)), 0, self.depth - 1)
        return Levels(**levels)

    def begin(self, first: Any) -> Memory:
        return Memory(first.__array_namespace__().tile(first, (self.depth, 1)), first)

    def send(self, memory: Memory, value: Any, levels: Levels, normal: Any, uniform: Any) -> Memory:
        """What arrives is the new memory's `received`. `normal` has a draw for each number, and `uniform` is one."""
        xp, sent = value.__array_namespace__(), memory.sent
        if self.depth > 1:
            sent = xp.concatenate([value[None], sent[:-1]])
            # The last pair also serves the longest delay, so that a delay has a gradient at both of its ends.
            newer = xp.minimum(levels.delay.astype(int), self.depth - 2)
            share, columns = levels.delay - newer, np.arange(len(value))
            value = (1 - share) * sent[newer, columns] + share * sent[newer + 1, columns]
        if levels.bias is not None:
            value = value + levels.bias
        if levels.noise is not None:
            value = value + levels.noise * normal
        if levels.dropout is not None:
            value = xp.where(uniform < levels.dropout, memory.received, value)
        return Memory(sent, value)


def _mask(name: str, named: Sequence[str], parts: Mapping[str, Sequence[int]], able: Array) -> Array:
    known = [part for part, places in parts.items() if able[list(places)].all()]
    if not able.any():
        raise InputError(f"disturbances.{name} needs continuous numbers to act on, and there are none.")
    mask = np.zeros(len(able)) if named else able.astype(float)
    for part in named:
        if part not in known:
            hint = "".join(f" Did you mean '{x}'?" for x in difflib.get_close_matches(part, known, n=1))
            listed = ", ".join(known[:MOST_LISTED]) + f", ..., {known[-1]}" * (len(known) > MOST_LISTED)
            raise InputError(f"disturbances.{name} cannot act on '{part}'.{hint} It can act on: {listed}.")
        mask[list(parts[part])] = 1
    return mask
