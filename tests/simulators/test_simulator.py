import numpy as np
import pytest
from own_systems import simulate, write

from falsify.core.errors import InputError

WORDS = ("system=simulator", "system.simulate=my.py:run", "system.inputs={a:[0,9]}", "system.isolate=false")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def judge(body, requirements, values, *words):
    write("my.py", f"import numpy as np\nt = np.arange(5.0)\ndef run(a): return {body}")
    return simulate([[a] for a in values], *WORDS, f"system.requirements={requirements}", *words)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("{'time': t, 'x': a * t}", ()),
        ("__import__('pandas').DataFrame({'time': t, 'x': a * t, 'mode': 'on'})", ()),
        ("list(t), {'x': list(a * t)}", ()),
        ("{'time': t, 'x': a[:, None] * t}", ("system.vectorized=true",)),
        ("{'time': t + a[:, None], 'x': a[:, None] * t}", ("system.vectorized=true",)),
        ("{'time': t, 'x': a * t}", ("system.backend=jax",)),
    ],
)
def test_several_requirements_share_a_simulation(body, words):
    requirements = "{cap:'always x <= 10',fast:'always (x > 5 -> a > 2)'}"
    results = judge(body, requirements, [1, 1.5, 2.5, 3], *words)
    assert results.details["robustness.cap"].tolist() == [6, 4, 0, -2]
    assert results.details["robustness.fast"].tolist() == [1, -0.5, 0.5, 1]
    assert results.details["result.cap"].tolist() == ["passed", "passed", "passed", "failed"]
    assert results.details["result.fast"].tolist() == ["vacuous", "failed", "passed", "passed"]
    assert results.cost.tolist() == [-1, 0.5, 0, 2]


def test_a_gap_clamped_at_zero_fails_a_strict_requirement():
    results = judge("{'time': t, 'gap': np.maximum(a - t, 0)}", "'always gap > 0'", [2, 5])
    assert results.outcome(0).tolist() == [1, 0]


def test_a_short_trace_fails_or_errs_but_does_not_pass():
    results = judge("{'time': t, 'x': a - t}", "['always[0,9] x > 0','eventually[0,9] x > 99']", [2, 7])
    assert np.array_equal(results.cost, [2, np.nan], equal_nan=True)
    assert results.details["result.R2"].tolist() == ["errored", "errored"]
    assert "lasts 4, and 9 is needed" in results.details["message"][1]


def test_a_threshold_asks_for_a_margin():
    results = judge("{'time': t, 'x': a - t}", "'always x > 0'", [4.5, 6], "system.threshold=-1")
    assert results.details["result.R1"].tolist() == ["failed", "passed"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{'time': t, 'x': t + 1, 'y': t * np.nan}", "'y' holds a NaN"),
        ("{'time': t, 'x': [1, 1, None, 1, 1]}", "'x' holds a NaN"),
        ("{'time': t, 'x': t + np.inf}", "infinite"),
        ("{'time': t, 'x': t[1:]}", "has shape (4,)"),
        ("{'time': t[::-1], 'x': t}", "never go back"),
        ("{'time': [], 'x': []}", "one or more"),
        ("{'t': t, 'x': t}", "no 'time'"),
        ("3.0", "Expected a dict"),
    ],
)
def test_a_broken_trace_errs(body, message):
    results = judge(body, "'always x > 0'", [1])
    assert np.isnan(results.cost[0])
    assert message in results.details["message"][0]


def test_parts_of_vector_signals_and_unknown_names():
    body = "{'time': t, 'p': np.c_[t, -a * t], 'mass': 2}"
    assert judge(body, "'always p[1] * mass > -1'", [3]).cost.tolist() == [23]
    with pytest.raises(InputError, match=r"no signal 'p\[2\]'. The known ones are: time, p\[0..1\], mass, a"):
        judge(body, "'always p[2] > 0'", [3])


def test_the_gradient_of_a_requirement_on_a_jax_simulator():
    write(
        "my.py",
        """
        import jax.numpy as jnp
        def run(a, u):
            t = jnp.arange(4.0)
            return {"time": t, "x": jnp.stack([t, a * jnp.cumsum(u(t))], axis=1)}
        """,
    )
    signal = ("ev=signal", "ev.signals={u:[0,1]}", "ev.points=2", "ev.duration=4", "system.backend=jax")
    results = simulate([[3, 0.5, 1]], *WORDS, *signal, "system.requirements='always x[1] < 5'", gradient=True)
    assert results.cost == pytest.approx([3 * (2 * 0.5 + 2 * 1) - 5])
    assert results.gradient[0] == pytest.approx([3, 6, 6])
