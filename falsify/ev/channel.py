"""Delay, bias, noise and dropout on a vector of numbers that is sent once a step, in NumPy or JAX."""

import difflib
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat, starmap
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


class Effects(NamedTuple):
    """What happens to each number in one step or, along a first axis, in several. None where nothing does."""

    age: Any
    """Of the value that arrives, in steps."""
    share: Any
    """In it of the value before that."""
    offset: Any
    lost: Any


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
        xp, sent, columns = value.__array_namespace__(), memory.sent, np.arange(len(value))
        if self.depth > 1:
            sent = xp.concatenate([value[None], sent[:-1]])
        effects = self.effects(levels, normal, uniform)
        received = _arriving(value, lambda age: sent[age, columns], memory.received, xp.where, *effects)
        return Memory(sent, received)

    def effects(self, levels: Levels, normal: Any, uniform: Any) -> Effects:
        age = share = None
        if self.depth > 1:
            # The last pair also serves the longest delay, so that a delay has a gradient at both of its ends.
            age = levels.delay.__array_namespace__().minimum(levels.delay.astype(int), self.depth - 2)
            share = levels.delay - age
        offset = levels.bias
        if levels.noise is not None:
            offset = levels.noise * normal if offset is None else offset + levels.noise * normal
        return Effects(age, share, offset, None if levels.dropout is None else uniform < levels.dropout)

    def stream(self, blocks: Iterable[tuple[int, Effects]]) -> Callable[[Any], Any]:
        """`send` with its memory, for a loop in Python: it gives what arrives, and may keep what it is given.

        Each block has a count of steps and their effects. NumPy takes a microsecond for any operation, so the
        effects are worked out ahead, and those that change nothing are left out.
        """
        effects = chain.from_iterable(starmap(_by_step, blocks))
        sent: deque[Any] = deque(maxlen=self.depth + 1)
        columns, received = np.arange(len(self.blended)), None

        def past(age: Any) -> Any:
            return sent[age] if type(age) is int else np.array(sent)[age, columns]

        def where(lost: Any, last: Any, value: Any) -> Any:
            return last if lost is True else np.where(lost, last, value)

        def send(value: Any) -> Any:
            nonlocal received
            if not sent:
                sent.extend([received := value] * self.depth)
            sent.appendleft(value)
            age, share, offset, lost = next(effects)
            received = _arriving(value, past, received, where, age, share, offset, lost)
            return received

        return send


def _arriving(
    value: Any,
    past: Callable[[Any], Any],
    last: Any,
    where: Any,
    age: Any,
    share: Any,
    offset: Any,
    lost: Any,
) -> Any:
    """`past(age)` is what was sent so many steps ago, and `last` what arrived a step ago."""
    if age is not None:
        value = past(age)
    if share is not None:
        value = (1 - share) * value + share * past(age + 1)
    if offset is not None:
        value = value + offset
    return value if lost is None else where(lost, last, value)


def _by_step(count: int, effects: Effects) -> Iterator[tuple[Any, ...]]:
    """An effect that is alike for all numbers is a plain number, and one that does nothing is None."""

    def rows(effect: Any) -> Iterable[Any]:
        if effect is None or not effect.any():
            return repeat(None, count)
        if (effect != effect[..., :1]).any():
            return effect if effect.ndim > 1 else repeat(effect, count)
        return [x or None for x in effect[:, 0].tolist()] if effect.ndim > 1 else [effect.item(0)] * count

    age, share, offset, lost = effects
    if age is not None:
        age, share = age + (share == 1), share % 1
    ages = rows(age) if share is None or not share.any() else [0 if x is None else x for x in rows(age)]
    return zip(ages, rows(share), rows(offset), rows(lost), strict=True)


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
