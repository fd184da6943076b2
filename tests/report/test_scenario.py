"""What the plot of a scenario's signals marks."""

import numpy as np
import pytest

from falsify.report import scenario
from falsify.requirements.stl.parser import parse

TIME = np.linspace(0, 10, 101)
RECORDED = {"time": TIME, "other": -TIME, "x": TIME - 1, "top": np.full(101, 6.05)}


@pytest.mark.parametrize(
    ("text", "limits", "start", "end"),
    [
        ("always x < 6.05", [6.05], 7.05, 10),
        ("always top >= x", [6.05], 7.05, 10),
        ("always abs(x) < top", [-6.05, 6.05], 7.05, 10),
        ("always x > -0.55", [-0.55], 0, 0.45),
        ("always 2 * x < 12.1", [], 7.05, 10),
    ],
)
def test_the_broken_signal_comes_first_with_its_stretch_and_limits(text, limits, start, end):
    figure = scenario.signals(RECORDED, {}, [parse(text, "a requirement")])
    assert [axes.get_title("left") for axes in figure.axes] == ["x", "other"]
    first, second = figure.axes
    assert [line.get_ydata()[0] for line in first.lines[1:]] == limits
    (shading,) = first.collections[0].get_paths()
    np.testing.assert_allclose(shading.get_extents().intervalx, [start, end])
    assert not second.collections


def test_a_long_signal_is_thinned_but_keeps_its_ends_and_every_spike():
    time, gap = np.arange(100_001.0), np.zeros(100_001)
    gap[[17, 54_321, 99_999]] = -3, 8, -1
    x, y = scenario.signals({"time": time, "gap": gap}, {}).axes[0].lines[0].get_data()
    assert len(x) < 8000
    assert (x[0], x[-1], x[y != 0].tolist()) == (0, 100_000, [17, 54_321, 99_999])
