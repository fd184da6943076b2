import jax
import jax.numpy as jnp
import numpy as np
import pytest

from falsify.execution.rematerialisation import rematerialised


@pytest.mark.parametrize("read", [0, 4, 9])
def test_gradients_equal_those_of_the_plain_loop_whichever_steps_are_skipped(read):
    def outcome(wrap, rate):
        def step(carry, push):
            value, count = carry
            return (jnp.sin(rate * value) + push, count + 1), value * count

        return jax.lax.scan(wrap(step), (rate / 2, 1), jnp.linspace(0, 1, 10))[1][read]

    expected = jax.grad(lambda rate: outcome(lambda step: step, rate))(0.7)
    found = jax.jit(jax.vmap(jax.grad(lambda rate: outcome(rematerialised, rate))))(jnp.array([0.7]))
    assert expected != 0
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    np.testing.assert_allclose(jax.grad(lambda r: outcome(rematerialised, r))(0.7), expected, rtol=1e-5)


def test_known_outputs_stand_in_for_the_step_and_leave_its_gradient_as_it_is():
    step = rematerialised(lambda x: x**3)
    value, slope = jax.value_and_grad(lambda x: step(x, known=jnp.array(8.5)))(2.0)
    assert (value, slope) == (8.5, 12.0)
