import numpy as np
import pytest
from scipy.interpolate import pchip_interpolate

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
