import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from falsify.cases.following.driving import Driving, Track

TIME = np.arange(600) / 10
SPEED = 20 + 5 * np.sin(TIME / 5)


@pytest.mark.parametrize("rate", [1, 10, 30, 100])
def test_a_ramp_keeps_its_slope_at_any_rate_and_with_uneven_times(rate):
    time = (np.arange(12 * rate) + np.random.default_rng(0).uniform(-0.2, 0.2, 12 * rate)) / rate
    np.testing.assert_allclose(Driving.smoothed(Track(time, 70 - 5 * time)).accel, -5, atol=1e-6)


def test_noise_is_smoothed():
    noisy = SPEED + np.random.default_rng(0).normal(0, 0.1, 600)
    assert np.abs(np.diff(noisy)).max() / 0.1 > 4
    assert np.abs(Driving.smoothed(Track(TIME, noisy)).accel).max() < 1.4


@given(st.integers(0, 599), st.integers(1, 60), st.floats(3, 100), st.sampled_from([-1, 1]))
def test_spikes_dropouts_and_jumps_add_no_acceleration(first, length, size, sign):
    speed = SPEED.copy()
    speed[first : first + length] = np.maximum(speed[first : first + length] + sign * size, 0)
    driving = Driving.smoothed(Track(TIME, speed))
    assert len(driving) > 450 and np.abs(driving.accel).max() < 1.25


def test_nothing_is_inferred_across_a_gap_in_time():
    driving = Driving.smoothed(Track(np.r_[TIME, TIME + 65], np.repeat([30.0, 5.0], 600)))
    assert np.abs(driving.accel).max() < 1e-9
