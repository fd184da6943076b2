import json

import numpy as np
import pytest
from support import SHARED, needs_shared, system

from falsify.core.evaluations import Outcome

pytestmark = pytest.mark.xdist_group("sqp")
EV = np.array([[[2.0, 2.3], [-1.5, 2.7]], [[0.1, 3.1], [-2.5, 1.2]]])


@needs_shared
def test_the_default_system_is_the_reference_problem():
    cases = json.loads((SHARED / "bench/sqp_reference.json").read_text())["cases"]
    cost = system("system=sqp").simulate(np.array([case["obstacles"] for case in cases]), np.zeros(12)).cost
    np.testing.assert_allclose(cost, [case["deviation"] for case in cases], rtol=1e-4)


def test_gradients_agree_with_finite_differences():
    avoidance, step = system("system=sqp"), 1e-5 * np.random.default_rng(0).standard_normal(EV.shape)
    ahead, behind = (avoidance.simulate(EV + sign * step, np.zeros(2)).cost for sign in (1, -1))
    gradient = avoidance.simulate(EV, np.zeros(2), gradient=True).gradient
    np.testing.assert_allclose(np.sum(gradient * step, axis=(1, 2)), (ahead - behind) / 2, rtol=1e-3)


def test_a_covered_start_and_a_solve_cut_short_are_neither_failures_nor_passes():
    covered = np.array([[[3.0, 0.1], [0.0, 3.0]]])
    assert system("system=sqp").simulate(covered, np.zeros(1)).outcome(1.5)[0] == Outcome.UNAVOIDABLE
    hurried = system("system=sqp", "controller.max_iterations=1").simulate(EV, np.zeros(2))
    assert (hurried.outcome(1.5) == Outcome.UNCONVERGED).all()
