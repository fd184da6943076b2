from functools import cache

import numpy as np
import pytest
from support import problem

LQR = ("system=lqr", "prior=parametric", "ev.points=30")
OWN = (*LQR, f"controller={__file__}:Steady", "controller.isolate=false")
DISTURBED = (
    "disturbances.action_delay=[0,0.3]",
    "disturbances.observation_delay.y=[0,0.3]",
    "disturbances.observation_bias.heading=[-0.1,0.1]",
    "disturbances.action_bias.steer={low:-0.1,high:0.1,points:2}",
)


class Steady:
    """With `own`, it disturbs itself as the test's scenario does."""

    def __init__(self, setup, own=False):
        self.own, self.ys, self.actions = own, [], []

    def reset(self, seen):
        return None

    def step(self, memory, seen):
        self.ys.append(seen["y"])
        y = self.ys[max(len(self.ys) - 2, 0)] if self.own else seen["y"]
        steer = 0.1 * (seen["path"][seen["step"], 1] - y) - 0.5 * (seen["heading"] + 0.05 * self.own)
        self.actions.append(steer)
        if self.own:
            steer = self.actions[max(len(self.actions) - 3, 0)] + (0.02 if seen["step"] < 14.5 else -0.04)
        return (steer, 0.0), None


@cache
def plain():
    own = problem(*OWN, "controller.params.own=true")
    ev = own.prior.decode(own.prior.sample(np.random.default_rng(0), 3))
    return ev, own.system.simulate(ev, np.arange(3)).cost


@pytest.mark.parametrize("backend", ["python", "jax"])
def test_disturbances_do_what_a_controller_could_do_to_itself(backend):
    system, (paths, costs) = problem(*OWN, f"controller.backend={backend}", *DISTURBED).system, plain()
    dt = system.world.dt
    ev = system.space.join(paths, np.tile([2 * dt, dt, 0.05, 0.02, -0.04], (3, 1)))
    assert system.simulate(ev, np.arange(3)).cost == pytest.approx(costs, rel=1e-4)


def test_their_gradients_are_those_of_finite_differences():
    disturbed = problem(*OWN, "controller.backend=jax", *DISTURBED)
    latent, seeds = 0.3 * disturbed.prior.sample(np.random.default_rng(1), 1), np.zeros(1, dtype=int)
    gradient = disturbed.evaluate(latent, seeds, gradient=True).gradient[0]
    steps = 0.01 * np.eye(disturbed.prior.dim)
    up, down = (disturbed.evaluate(latent + s, seeds.repeat(len(s))).guide for s in (steps, -steps))
    assert np.all(gradient[-5:] != 0)
    assert gradient == pytest.approx((up - down) / 0.02, rel=0.03, abs=0.002 * np.abs(gradient).max())
