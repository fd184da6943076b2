"""A built-in system's own scene, such as obstacles or a path, together with named inputs such as disturbances."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from falsify.core.arrays import Array
from falsify.core.space import Space
from falsify.ev.inputs import Input, Inputs


@dataclass(frozen=True)
class Composite(Space):
    """An EV is the scene's EV, flattened, and then the inputs'."""

    scene: Space
    inputs: Inputs

    @cached_property
    def named(self) -> Inputs:
        """All its inputs, with their columns in whole EVs."""
        own, size = inputs_of(self.scene), self.scene.low.size
        columns = tuple(slice(x.start + size, x.stop + size) for x in self.inputs.columns)
        return replace(
            self.inputs,
            low=self.low,
            high=self.high,
            inputs=(own.inputs if own else ()) + self.inputs.inputs,
            columns=(own.columns if own else ()) + columns,
        )

    def split(self, ev: Array) -> tuple[Array, Array]:
        """EVs (n, size) as the scene's and the inputs'."""
        size = self.scene.low.size
        return ev[:, :size].reshape(len(ev), *self.scene.low.shape), ev[:, size:]

    def join(self, scene: Array, inputs: Array) -> Array:
        return np.hstack([scene.reshape(len(scene), self.scene.low.size), inputs])

    def admits(self, ev: Array) -> Array:
        scene, inputs = self.split(ev)
        return self.scene.admits(scene) & self.inputs.admits(inputs)

    def canonical(self, ev: Array) -> Array:
        scene, inputs = self.split(ev)
        return self.join(self.scene.canonical(scene), self.inputs.canonical(inputs))

    def table(self, ev: Array) -> Mapping[str, Array]:
        scene, inputs = self.split(ev)
        return {**self.scene.table(scene), **self.inputs.table(inputs)}

    def features(self, ev: Array) -> Mapping[str, Array]:
        scene, inputs = self.split(ev)
        return {**self.scene.features(scene), **self.inputs.features(inputs)}

    def descriptors(self, ev: Array) -> Array:
        return self.scene.descriptors(self.split(ev)[0])


def composed(scene: Space, inputs: Inputs | None) -> Space:
    if inputs is None:
        return scene
    return Composite(np.append(scene.low, inputs.low), np.append(scene.high, inputs.high), scene, inputs)


def inputs_of(space: Space) -> Inputs | None:
    """The named inputs of any space. They read its whole EVs, of which they are the last columns or all."""
    if isinstance(space, Composite):
        return space.named
    return space if isinstance(space, Inputs) else None


def each_input(space: Space) -> list[tuple[Input, slice]]:
    """With its columns in an EV."""
    inputs = inputs_of(space)
    return list(zip(inputs.inputs, inputs.columns, strict=True)) if inputs else []


def scene_of(space: Space) -> Space:
    return space.scene if isinstance(space, Composite) else space


def scenes(space: Space, ev: Array) -> Array:
    """The scene's part of EVs (n, ...), in its own shape."""
    return space.split(ev)[0] if isinstance(space, Composite) else ev
