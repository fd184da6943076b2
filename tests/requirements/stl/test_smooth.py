import jax
import numpy as np
import pytest

from falsify.requirements.stl.exact import robustness
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock
from falsify.requirements.stl.smooth import smooth_robustness


@pytest.mark.parametrize(
    "text",
    [
        "always (x > 1 -> eventually[0,2] x < 0)",
        "not (x > -2 until[1,3] x > 1) or always[0,1] x < 2",
        "always[0,1] (rise x > 0 iff next once[1,2] x < 0)",
    ],
)
def test_it_nears_the_exact_value_and_has_the_gradient_of_finite_differences(text):
    rng = np.random.default_rng(1)
    formula, clock = parse(text), Clock(np.cumsum(rng.uniform(0.3, 0.7, 12)))
    x, direction = rng.normal(size=(2, 12))
    with jax.enable_x64():
        smooth = jax.jit(jax.value_and_grad(lambda x, s: smooth_robustness(formula, clock, {"x": x}, s)))
        exact = robustness(formula, clock, {"x": x[None]}).lower[0]
        assert float(smooth(x, 1e-3)[0]) == pytest.approx(exact, abs=1e-2)
        slope = (smooth(x + 1e-6 * direction, 0.3)[0] - smooth(x - 1e-6 * direction, 0.3)[0]) / 2e-6
        assert abs(slope) > 1e-3
        assert float(smooth(x, 0.3)[1] @ direction) == pytest.approx(float(slope), rel=1e-5)
