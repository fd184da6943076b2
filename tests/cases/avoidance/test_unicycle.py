import jax
import numpy as np

from falsify.cases.avoidance.unicycle import position_hessian, position_jacobian, rollout

RNG = np.random.default_rng(0)
START, CONTROLS, FORCES, DT = RNG.normal(size=3), RNG.normal(size=(6, 2)), RNG.normal(size=(7, 2)), 0.3


def test_the_rollout_takes_euler_steps():
    states = [START]
    for speed, turn_rate in CONTROLS:
        heading = states[-1][2]
        states.append(
            states[-1] + DT * np.array([speed * np.cos(heading), speed * np.sin(heading), turn_rate])
        )
    np.testing.assert_allclose(jax.jit(rollout)(START, CONTROLS, DT), states, atol=1e-5)


def test_derivatives_match_autodiff():
    def positions(x):
        return rollout(START, x.reshape(-1, 2), DT)[:, :2]

    @jax.jit
    def errors(x):
        states = rollout(START, x.reshape(-1, 2), DT)
        return (
            position_jacobian(states, DT) - jax.jacfwd(positions)(x),
            position_hessian(states, DT, FORCES) - jax.hessian(lambda x: (FORCES * positions(x)).sum())(x),
        )

    for error in errors(CONTROLS.ravel()):
        np.testing.assert_allclose(error, 0, atol=1e-5)
