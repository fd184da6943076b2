"""The prior of a composite space: the chosen one for its scene, and independently what its inputs declare."""

import numpy as np

from falsify.core.arrays import Array
from falsify.core.prior import Prior
from falsify.core.section import Choice
from falsify.core.space import Space
from falsify.ev.composite import Composite, scene_of
from falsify.ev.inputs import Inputs
from falsify.priors.declared import Declared


class Product(Prior):
    """A latent point is the scene's and then the inputs'."""

    def __init__(self, space: Composite, scene: Prior) -> None:
        self.space, self.scene, self.inputs = space, scene, Declared(space.inputs)
        self.dim, self.quality = scene.dim + self.inputs.dim, scene.quality

    def split(self, latent: Array) -> tuple[Array, Array]:
        return latent[:, : self.scene.dim], latent[:, self.scene.dim :]

    def decode(self, latent: Array) -> Array:
        scene, inputs = self.split(latent)
        return self.space.join(self.scene.decode(scene), self.inputs.decode(inputs))

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        (scene, inputs), (of_scene, of_inputs) = self.split(latent), self.space.split(gradient)
        return np.hstack([self.scene.pull_back(scene, of_scene), self.inputs.pull_back(inputs, of_inputs)])

    def start_from(self, failures: Array) -> None:
        """They are scenes. The inputs are drawn afresh."""
        self.scene.start_from(failures)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return np.hstack([self.scene.sample(rng, count), self.inputs.sample(rng, count)])

    def energy(self, latent: Array) -> tuple[Array, Array]:
        scene, inputs = self.split(latent)
        first, second = self.scene.energy(scene), self.inputs.energy(inputs)
        return first[0] + second[0], np.hstack([first[1], second[1]])

    def contains(self, latent: Array) -> Array:
        return self.scene.contains(self.split(latent)[0])

    def relocate(self, rng: np.random.Generator, latent: Array) -> Array | None:
        scene, inputs = self.split(latent)
        moved = self.scene.relocate(rng, scene)
        return None if moved is None else np.hstack([moved, inputs])

    def reflect(self, latent: Array, momentum: Array) -> tuple[Array, Array]:
        (scene, inputs), (of_scene, of_inputs) = self.split(latent), self.split(momentum)
        scene, of_scene = self.scene.reflect(scene, of_scene)
        return np.hstack([scene, inputs]), np.hstack([of_scene, of_inputs])


def build(config: Choice, space: Space, empty: bool) -> Prior:
    """`empty` says that the scene has no obstacles to place, and is only inputs, such as a place on a track."""
    scene = scene_of(space)
    prior = Declared(scene) if empty and isinstance(scene, Inputs) else config.build(scene)
    return Product(space, prior) if isinstance(space, Composite) else prior
