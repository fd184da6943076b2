"""What the built-in systems draw."""

import numpy as np
import pytest
from support import problem

from falsify.report.illustration import Subject


@pytest.mark.parametrize(
    "words",
    [
        "system=mppi prior=uniform",
        "system=lqr prior=fourier",
        "system=sqp prior=uniform",
        "system=acc prior=bounds",
    ],
)
def test_a_scenario_whose_controller_ended_its_process_is_not_drawn(words):
    built = problem(*words.split())
    traces = {name: np.full((1, 5), np.nan) for name in ("position", "gap")}
    subject = Subject(built, None, {}, [0], traces, overview=False)
    assert built.system.illustrate(subject).drawings == {}
