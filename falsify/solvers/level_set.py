"""The level-set scheme of `hj-reachability`: fifth-order WENO in space and third-order Runge-Kutta in time."""

from collections.abc import Callable
from typing import Any

import hj_reachability as hj
import jax.numpy as jnp
from jax import Array

from falsify.solvers.grid import Grid

Velocities = Callable[[Array], Array]
"""From a state to dx/dt under each pair of inputs: (controls, disturbances, dimensions)."""


class _Dynamics:
    """All that the library's solver asks of a game. Its own base class has no state-dependent sets."""

    def __init__(self, velocities: Velocities) -> None:
        self.velocities = velocities

    def hamiltonian(self, state: Array, time: Array, value: Array, slope: Array) -> Array:
        return jnp.sum(self.velocities(state) * slope, axis=-1).min(axis=1).max()

    def partial_max_magnitudes(self, state: Array, time: Array, value: Array, slopes: Any) -> Array:
        return jnp.abs(self.velocities(state)).max(axis=(0, 1))


def evolve(velocities: Velocities, grid: Grid, margin: Array, horizon: float) -> Array:
    """V at the nodes, by dV/dt + min(0, max_u min_w grad V . f) = 0 back from V = margin."""
    lattice = hj.Grid.from_lattice_parameters_and_boundary_conditions(
        hj.sets.Box(jnp.array([a.low for a in grid]), jnp.array([a.high for a in grid])),
        margin.shape,
        periodic_dims=tuple(number for number, axis in enumerate(grid) if axis.periodic),
    )
    settings = hj.SolverSettings.with_accuracy(
        "very_high", hamiltonian_postprocessor=hj.solver.backwards_reachable_tube
    )
    return hj.step(settings, _Dynamics(velocities), lattice, 0.0, margin, -float(horizon), progress_bar=False)
