import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.interpolate import PchipInterpolator, interp1d, pchip_interpolate
from scipy.optimize import approx_fprime

from falsify.ev.waveform import Waveform

VALUES = np.random.default_rng(0).random((2, 10))


def test_held_points_switch_on_time_despite_rounding():
    time = np.cumsum(np.full(100, 0.01)) - 0.01
    assert np.array_equal(Waveform(VALUES, 1.0, "hold")(time), np.repeat(VALUES, 10, axis=1))
    assert [Waveform(VALUES[0], 1.0, "hold")(t) for t in (-1, 0.0999, 0.3, 1, 7.0)] == [
        *VALUES[0, [0, 0, 3, 9, 9]]
    ]


@pytest.mark.parametrize("interpolation", ["linear", "pchip"])
def test_interpolation(interpolation):
    time, knots = np.linspace(-1, 4, 77), np.linspace(0, 3, 10)
    inside = time.clip(0, 3)
    expected = (
        np.interp(inside, knots, VALUES[1])
        if interpolation == "linear"
        else pchip_interpolate(knots, VALUES[1], inside)
    )
    assert Waveform(VALUES, 3.0, interpolation)(time)[1] == pytest.approx(expected)
    assert Waveform(VALUES[1], 3.0, interpolation)(float(time[30])) == pytest.approx(expected[30])


def free(interpolation, inner):
    points = inner.shape[-1] + (1 if interpolation == "hold" else 2)
    return Waveform(
        np.random.default_rng(points).normal(size=(len(inner), points)), 3.0, interpolation, inner
    )


@pytest.mark.parametrize("interpolation", ["hold", "linear", "pchip"])
@given(inner=arrays(float, st.tuples(st.just(2), st.integers(1, 6)), elements=st.floats(0, 3)))
def test_free_times_in_any_order_even_if_equal_or_at_the_ends(interpolation, inner):
    signal, time = free(interpolation, inner), np.r_[np.linspace(-1, 4, 41), inner[0]]
    assert (np.diff(signal.times) > 2.9e-6).all()
    assert signal.times[:, 1 : 1 + inner.shape[1]] == pytest.approx(np.sort(inner), abs=3e-5)
    for row, (knots, values) in enumerate(zip(signal.times, signal.values, strict=True)):
        kind = "previous" if interpolation == "hold" else "linear"
        curve = (
            PchipInterpolator(knots, values) if interpolation == "pchip" else interp1d(knots, values, kind)
        )
        expected = pytest.approx(curve(time.clip(0, knots[-1])), abs=1e-9)
        alone = Waveform(values, 3.0, interpolation, inner[row])
        assert signal(time)[row] == expected
        assert signal.by_row(np.array([time, time[::-1]]))[row][:: (1, -1)[row]] == expected
        assert alone(time) == expected
        assert alone(1.5) == signal(1.5)[row] == alone(time)[20]


@pytest.mark.parametrize("interpolation", ["hold", "pchip"])
def test_free_times_under_jax(interpolation):
    signal, time = (
        free(interpolation, np.array([[2.2, 0.7, 1.3], [3, 0, 0], [1.1, 1.1, 3]])),
        np.linspace(0, 3, 7),
    )

    def total(values, inner):
        return Waveform(values, 3.0, interpolation, inner)(time).sum()

    found, slope = jax.jit(jax.vmap(jax.value_and_grad(total, 1)))(signal.values, signal.inner_times)
    assert np.asarray(found) == pytest.approx(signal(time).sum(axis=1), abs=1e-4)
    assert np.isfinite(slope).all()
    expected = approx_fprime(signal.inner_times[0], lambda inner: total(signal.values[0], inner))
    assert np.asarray(slope[0]) == pytest.approx(expected, abs=1e-3)
