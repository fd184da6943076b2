"""A user's JAX code gives the numbers that it gives when they call it themselves."""

import runpy

import jax
import numpy as np
import pytest
from own_systems import problem_of, simulate, write

from falsify.core.errors import InputError

JAX = ("system=function", "system.cost=my.py:cost", "system.backend=jax")
HERE = "system.isolate=false"
NOISY = "import jax\ndef cost(a, seed): return a + jax.random.normal(jax.random.key(seed))"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def costs(ev, *words, inputs="{a:[0,1]}"):
    return simulate(ev, *JAX, f"system.inputs={inputs}", *words).cost


@pytest.mark.parametrize(("float64", "words"), [(False, [HERE]), (True, [HERE]), (True, [])])
def test_a_seed_gives_the_callers_numbers(float64, words):
    write("my.py", NOISY)
    with jax.enable_x64(float64):
        theirs = [runpy.run_path("my.py")["cost"](0.5, seed) for seed in range(2)]
        assert costs([[0.5], [0.5]], *words) == pytest.approx(np.array(theirs), rel=1e-6)


def test_code_that_asks_for_64_bits_gets_them_and_leaves_the_next_alone():
    write(
        "my.py", "import jax\njax.config.update('jax_enable_x64', True)\ndef cost(a): return (a + 1e-12) - a"
    )
    assert costs([[1.0]], HERE) == [(1.0 + 1e-12) - 1.0]
    write("my.py", "def cost(a): return (a + 1e-12) - a")
    assert costs([[1.0]], HERE) == [0]


def test_a_scan_may_start_from_a_32_bit_array():
    model = """
        import jax, jax.numpy as jnp
        START = jnp.zeros((), jnp.float32)
        def cost(a): return jax.lax.scan(lambda x, _: (x + a, None), START, length=4)[0]
    """
    write("my.py", model)
    results = simulate([[0.25]], *JAX, HERE, "system.inputs={a:[0,1]}", gradient=True)
    assert (results.cost, results.gradient) == (1, 4)


def test_a_large_integer_arrives_whole_or_is_refused():
    write("my.py", "def cost(a): return a % 10")
    assert costs([[123_456_789]], HERE, inputs="{a:{low:0,high:2000000000,integer:true}}") == [9]
    with pytest.raises(InputError, match="32-bit integers"):
        costs([[1]], HERE, inputs="{a:{low:0,high:3000000000,integer:true}}")


def test_numpys_time_stamps_are_not_rounded():
    model = """
        import numpy as np
        def simulate(a):
            steps = np.arange(11)
            return {"time": 1e9 + steps / 10, "x": a * steps}
    """
    write("my.py", model)
    words = [
        "system=simulator",
        "system.simulate=my.py:simulate",
        "system.requirements='always[0,0.5] x < 3'",
    ]
    with problem_of(*words, "system.backend=jax", HERE, "system.inputs={a:[0,1]}") as problem:
        assert problem.system.simulate(np.ones((1, 1)), np.zeros(1, np.uint32)).cost == [2]
