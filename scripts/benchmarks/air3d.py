"""Air3D, a second example of a game: one aircraft evades another (Mitchell, Bayen and Tomlin, 2005).

The state is the pursuer's position and heading in the evader's frame. Each flies at a constant speed and
chooses its rate of turn: dx/dt = -v + v cos(psi) + u y, dy/dt = v sin(psi) - u x, dpsi/dt = w - u.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from falsify.solvers.grid import Axis, Grid
from falsify.solvers.hamilton_jacobi import Game

SPEED, TURN_RATE, RADIUS, HORIZON = 5.0, 1.0, 5.0, 2.8


def dynamics(state: Array, evader: Array, pursuer: Array) -> Array:
    (x, y, heading), u, w = state, evader[0], pursuer[0]
    return jnp.array([SPEED * (jnp.cos(heading) - 1) + u * y, SPEED * jnp.sin(heading) - u * x, w - u])


def margin(state: Array) -> Array:
    return jnp.hypot(state[0], state[1]) - RADIUS


GAME = Game(dynamics, margin, control=(-TURN_RATE, TURN_RATE), disturbance=(-TURN_RATE, TURN_RATE))


def axes(nodes: int) -> Grid:
    return Axis(-6, 20, nodes), Axis(-10, 10, nodes), Axis(0, 2 * np.pi, nodes, periodic=True)
