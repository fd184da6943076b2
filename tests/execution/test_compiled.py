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
