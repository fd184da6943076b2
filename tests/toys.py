"""Small problems with known answers, for tests of whatever drives a `Problem`."""

import numpy as np

from falsify.core.evaluations import Results
from falsify.core.prior import Prior
from falsify.core.problem import Problem
from falsify.core.space import Space
from falsify.core.system import System


class Identity(Prior):
    def __init__(self, dim):
        self.dim = dim

    def decode(self, latent):
        return latent

    def pull_back(self, latent, gradient):
        return gradient


class Toy(System):
    """`function` gives the costs and their gradients."""

    differentiable = True

    def __init__(self, function, dim, threshold):
        self.function, self.threshold, self.calls = function, threshold, 0
        self.space = Space(np.full(dim, -5.0), np.full(dim, 5.0))

    def simulate(self, ev, noise_seed, gradient=False):
        self.calls += len(ev)
        cost, slope = self.function(ev)
        return Results(cost, gradient=slope if gradient else None)


def toy(function, dim=2, threshold=0.0):
    return Problem(Toy(function, dim, threshold), Identity(dim))


def first_coordinate(z):
    return z[:, 0].copy(), np.eye(z.shape[1])[[0] * len(z)]
