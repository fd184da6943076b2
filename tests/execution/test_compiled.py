import jax
import jax.numpy as jnp
import numpy as np

from falsify.execution.compiled import Compiled


def test_parameters_made_in_64_bits_follow_the_simulations_precision():
    """As a built-in controller's gains are under JAX_ENABLE_X64=1."""

    def simulation(gains, scenario):
        return {"guide": jax.lax.dynamic_update_slice(scenario["ev"], gains, (0,)).prod()}

    with jax.enable_x64():
        compiled = Compiled(simulation, jnp.array([3.0]), chunk=1)
        outputs = compiled({"ev": np.array([[1.0, 2.0]])}, ["guide"], gradient=True)
    assert outputs["guide"] == [6]
    assert outputs["gradient"].tolist() == [[0, 3]]


def test_a_gradient_alone_runs_no_forward_program():
    calls = []

    def simulation(_, scenario):
        jax.debug.callback(lambda: calls.append(0))
        return {"guide": (scenario["ev"] ** 2).sum()}

    compiled, scenarios = Compiled(simulation, (), chunk=1), {"ev": np.array([[3.0]])}
    assert compiled(scenarios, [], gradient=True)["gradient"] == [[6]]
    assert len(calls) == 1
    assert compiled(scenarios, ["guide"])["guide"] == [9]
