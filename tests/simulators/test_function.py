import numpy as np
import pytest
from own_systems import problem_of, simulate, write

import falsify
from falsify.core.errors import InputError
from falsify.execution import pipeline

BOX = ("system=function", "system.cost=my.py:cost", "system.low=[0,0]", "system.high=[1,1]")
HERE = "system.isolate=false"
EV = np.random.default_rng(0).random((70, 2))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("words", [(HERE,), (HERE, "system.vectorized=true", "system.batch=16")])
def test_plain_and_vectorised_costs(words):
    write("my.py", "def cost(x):\n  c = x[..., 0] - x[..., 1] ** 2\n  x *= 0\n  return c")
    ev = EV.copy()
    with problem_of(*BOX, *words) as problem:
        assert np.array_equal(problem.system.simulate(ev, np.zeros(70, int)).cost, EV[:, 0] - EV[:, 1] ** 2)
        assert not problem.system.differentiable
        assert not problem.system.stochastic
    assert np.array_equal(ev, EV)


@pytest.mark.parametrize("vectorized", ["true", "false"])
def test_jax_gives_gradients(vectorized):
    precise = "import jax, jax.numpy as jnp\njax.config.update('jax_enable_x64', True)\n"
    write("my.py", precise + "def cost(x): return jnp.sin(x[..., 0]) * x[..., 1]")
    results = simulate(EV, *BOX, HERE, "system.backend=jax", f"system.vectorized={vectorized}", gradient=True)
    a, b = EV.T
    assert results.cost == pytest.approx(np.sin(a) * b, abs=1e-14)
    assert results.gradient == pytest.approx(np.c_[np.cos(a) * b, np.sin(a)], abs=1e-14)


@pytest.mark.parametrize("other", ["3: x[1]", "'key': jax.random.key(0)"])
def test_jax_code_may_return_anything_beside_its_cost(other):
    write("my.py", f"import jax\ndef cost(x): return {{'cost': x[0], {other}}}")
    assert simulate(EV, *BOX, HERE, "system.backend=jax").cost == pytest.approx(EV[:, 0])


@pytest.mark.parametrize(("count", "processes"), [(2, 1), (11, 2)])
def test_a_scenario_keeps_its_place_in_a_compiled_chunk(count, processes, monkeypatch):
    """A gradient's last bit can depend on that place, and results must not depend on `workers`."""
    write("my.py", "def cost(x): return x[0]")
    with problem_of(*BOX, HERE, "system.backend=jax", "system.batch=4", "workers=1") as problem:
        system, sizes = problem.system, []
        system.prepare(gradient=False)
        run = system._pool.map
        monkeypatch.setattr(
            system._pool, "map", lambda tasks: sizes.extend(len(t[0]) for t in tasks) or run(tasks)
        )
        monkeypatch.setattr(system._pool, "size", processes)
        system.simulate(np.zeros((count, 2)), np.zeros(count, np.uint32))
    assert sum(sizes) == count
    assert all(size % 4 == 0 for size in sizes[:-1])


def test_named_inputs_arrive_as_they_were_written():
    write(
        "my.py",
        """
        def cost(speed, lanes, weather, mass, seed):
            assert (type(speed), type(lanes), type(weather), type(seed)) == (float, int, str, int)
            return speed + 10 * lanes + 100 * (weather == "rain") + mass + seed
        """,
    )
    inputs = (
        "system.inputs={speed:[0,1],lanes:{low:1,high:3,integer:true},weather:{choices:[dry,rain]},mass:1000}"
    )
    assert simulate([[0.5, 2, 1, 0], [0, 3, 0, 0]], *BOX[:2], inputs, HERE).cost.tolist() == [1120.5, 1031]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return float('nan')", "The cost is nan"),
        ("return -float('inf')", "The cost is -inf"),
        ("import numpy; return numpy.ma.log(-x[:1]).sum()", "The cost is nan"),
        ("return None", "None"),
        ("return x", "one number"),
        ("return '1'", "one number"),
        ("return 1j", "real numbers"),
        ("return {'gap': [1]}", "system.requirements"),
        ("raise SystemExit(1)", "SystemExit"),
        ("return 1 // 0", 'my.py", line 3, in cost\n    return 1 // 0'),
    ],
)
def test_a_bad_answer_errs_that_scenario_alone(body, message):
    write("my.py", f"def cost(x):\n  if x[0] < 0.5: return -1\n  {body}")
    results = simulate([[0, 0], [1, 0], [0, 1]], *BOX, HERE)
    assert np.array_equal(results.cost, [-1, np.nan, -1], equal_nan=True)
    assert message in results.details["message"][1]
    assert "blackbox" not in results.details["message"][1]


def test_one_bad_row_does_not_err_its_batch():
    write("my.py", "def cost(x):\n  assert x.max() < 0.97, 'too fast'\n  return x[:, 0]")
    results = simulate(EV, *BOX, HERE, "system.vectorized=true")
    bad = EV.max(axis=1) >= 0.97
    assert 0 < bad.sum() < 10
    assert np.array_equal(results.cost, np.where(bad, np.nan, EV[:, 0]), equal_nan=True)
    assert ["too fast" in text for text in results.details["message"]] == bad.tolist()


def test_the_wrong_axis_is_caught_in_a_square_batch():
    write("my.py", "def cost(x): return x.sum(axis=0)")
    assert np.isnan(simulate(EV[:2], *BOX, HERE, "system.vectorized=true").cost).all()


def test_global_generators_give_the_same_with_any_workers():
    write("my.py", "import random, numpy\ndef cost(x): return random.random() + numpy.random.rand()")
    one, two = simulate(EV, *BOX, HERE).cost, simulate(EV, *BOX, "workers=2").cost
    assert np.array_equal(one, two)
    assert len(set(one)) == len(EV)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (BOX[:2], "nothing to search"),
        (BOX[:3], "one number each"),
        ((*BOX[:3], "system.high=[1,-1]"), r"low\[1\]=0 is above"),
        ((*BOX, "system.inputs={a:[0,1]}"), "not both"),
        ((*BOX, "prior=normal", "prior.mean=[0,0]"), "no bounds"),
        ((*BOX, "workers=2"), "need processes"),
        ((*BOX[:2], "system.inputs={a:[0,1]}"), r"called as cost\(a=...\)"),
        ((*BOX[:2], "ev=signal"), "needs ev.signals"),
        ((*BOX[:2], "system.inputs={a:{choices:[x,y]}}", "system.backend=jax"), "text choices"),
    ],
)
def test_bad_settings(words, message):
    write("my.py", "def cost(x): return 0")
    with pytest.raises(InputError, match=message):
        simulate([[0]], *words, HERE)


@pytest.mark.parametrize("setting", [{"sampler": {"chains": 16}}, {"batch": 16}, {"sampler": "random"}])
def test_a_slow_vectorised_function_gets_whole_batches(setting, monkeypatch):
    monkeypatch.setattr(pipeline, "SLICE_SECONDS", 0)
    rows = []

    def submit(x):
        rows.append(len(x))
        return x[:, 0] - 2

    falsify.run(submit, low=[0] * 3, high=[1] * 3, vectorized=True, budget=32, report="brief", **setting)
    assert rows[:2] == [16, 16]
