"""The disturbances of a Gymnasium environment, and those between it and the policy over an episode."""

from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np

from falsify.ev.channel import Channel, Effects
from falsify.ev.disturbances import CHANNELS, Disturbance, Kind, kind_of
from falsify.ev.waveform import Waveform

_LEAST_FACTOR = 0.001
PHYSICAL = {
    "friction": Kind("A factor on sliding friction.", 1.0, least=0.0, has_parts=True, may_vary=False),
    "mass": Kind("A factor on mass and inertia.", 1.0, least=_LEAST_FACTOR, has_parts=True, may_vary=False),
    "push": Kind("A force on a body's centre of mass [N].", has_parts=True),
}
"""Those that need MuJoCo."""
KINDS = CHANNELS | PHYSICAL
STREAMS = {"observation_noise": 1, "observation_dropout": 2, "action_noise": 3, "action_dropout": 4}
"""Each draws from `default_rng([seed, stream])`, as the manual promises. With 0 that would be the environment's."""
_BLOCK_STEPS, _BLOCK_NUMBERS = 512, 16_384


class Link:
    """The way of the observation to the policy, or of the action from it."""

    def __init__(self, way: str, given: Mapping[str, Disturbance], space: Any, dt: float) -> None:
        from falsify.simulators.gymnasium.spaces import Layout  # Gymnasium is an extra.

        self._way, self._layout, self.space, self.dt = way, Layout(space, way), space, dt
        # Blending observations would invent values for flags and wrapped angles.
        blended = self._layout.continuous & (way == "action")
        channel = Channel.of(way, given, self._layout.parts(), dt, self._layout.measured, blended)
        assert channel
        self._channel = channel
        self._offsets = [name for name in channel.masks if kind_of(name).endswith(("noise", "bias"))]

    def open(self, inputs: Mapping[str, Any]) -> Callable[[Any], Any]:
        """From what is sent in each step of an episode to what arrives."""
        clip = self._way == "action" and any(inputs[name] != 0 for name in self._offsets)
        return self._layout.through(self._channel.stream(self._blocks(inputs)), clip)

    def _blocks(self, inputs: Mapping[str, Any]) -> Iterator[tuple[int, Effects]]:
        channel, size = self._channel, self._layout.size
        steps = min(max(_BLOCK_NUMBERS // size, 1), _BLOCK_STEPS)
        seed, kinds = int(inputs["seed"]), set(map(kind_of, channel.masks))
        noise, dropout = (
            np.random.default_rng([seed, STREAMS[kind]]) if kind in kinds else None
            for kind in (f"{self._way}_noise", f"{self._way}_dropout")
        )
        for first in count(0, steps):
            times = self.dt * np.arange(first, first + steps)[:, None]
            values = {n: x(times) if isinstance(x := inputs[n], Waveform) else x for n in channel.masks}
            draws = noise and noise.standard_normal((steps, size)), dropout and dropout.random((steps, 1))
            yield steps, channel.effects(channel.levels(values), *draws)


class Links:
    """Both ways. They are built again only if an input changes the environment's spaces or its step."""

    def __init__(self, given: Mapping[str, Disturbance]) -> None:
        self._given, self._links = given, dict[str, Link]()
        self._ways = {kind_of(name).partition("_")[0] for name in given if kind_of(name) in CHANNELS}

    def open(self, way: str, env: Any, dt: float, inputs: Mapping[str, Any]) -> Callable[[Any], Any] | None:
        if way not in self._ways:
            return None
        space, link = getattr(env, f"{way}_space", None), self._links.get(way)
        if link is None or link.dt != dt or not (link.space is space or link.space == space):
            link = self._links[way] = Link(way, self._given, space, dt)
        return link.open(inputs)
