import numpy as np
import pytest
from pydantic import ValidationError
from scipy import stats

from falsify.ev.variable import Variable

SHARES = np.array([0.001, 0.1, 0.37, 0.9, 0.999])


@pytest.mark.parametrize(
    "text",
    [
        "5-25",
        "5 - 25",
        "5,25",
        "(5, 25)",
        "5..25",
        "5...25",
        "5 to 25",
        "[5, 25]",
        "5:25",
        "5 25",
        "5-25 m/s",
        "5-25mph",
        "5 m/s to 25 m/s",
        "5%-25%",
        "5 <= x <= 25",
        "uniform(5, 25)",
    ],
)
def test_a_range_typed_as_text_is_refused(text):
    with pytest.raises(ValidationError, match=r"for a range write \[5, 25\]"):
        Variable.model_validate(text)


@pytest.mark.parametrize(
    "text",
    [
        "25",
        "-.5",
        "1e3",
        "1,500",
        "-5--2",
        "0.5..1.5",
        "1, 2, 3",
        "0:5:25",
        "1/3",
        "10 +- 2",
        "norm(0, 1)",
        "50%",
    ],
)
def test_numbers_typed_as_text_are_refused(text):
    with pytest.raises(ValidationError, match="would be fixed text"):
        Variable.model_validate(text)
    assert Variable.model_validate({"choices": [text]}).choices == [text]


@pytest.mark.parametrize(
    "text",
    [
        "dry",
        "4WD",
        "Town01",
        "720p-60fps",
        "4x4",
        "1.2.3",
        "2024-01-15",
        "CartPole-v1",
        "1-2.csv",
        "maps/1",
        "2 lanes",
        "info",
        "",
    ],
)
def test_real_text_is_a_fixed_input(text):
    assert Variable.model_validate(text).choices == [text]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"distribution": "norm", "loc": 50, "low": 3, "high": 4}, stats.truncnorm(-47, -46, 50).ppf(SHARES)),
        ({"distribution": "norm", "low": 60}, stats.truncnorm(60, np.inf).ppf(SHARES)),
        ({"distribution": "norm", "high": -1000}, stats.truncnorm(-np.inf, -1000).ppf(SHARES)),
        (
            {"distribution": "lognorm", "s": 0.1, "low": np.exp(5)},
            np.exp(stats.truncnorm(50, np.inf).ppf(SHARES) / 10),
        ),
        ({"distribution": "gamma", "a": 1, "low": 900, "high": 902}, 900 + stats.truncexpon(2).ppf(SHARES)),
        ({"distribution": "weibull_min", "c": 2, "low": 40}, np.sqrt(1600 - np.log(1 - SHARES))),
        ({"distribution": "pareto", "b": 1.5, "low": 1e12}, 1e12 * (1 - SHARES) ** (-1 / 1.5)),
        ({"distribution": "beta", "a": 400, "b": 1, "high": 0.1}, 0.1 * SHARES ** (1 / 400)),
        ({"distribution": "gamma", "a": 0.5, "high": 1e-30}, 1e-30 * SHARES**2),
        ({"distribution": "geom", "p": 0.2, "low": 5000}, 4999 + stats.geom(0.2).ppf(SHARES)),
        ({"distribution": "poisson", "mu": 4000, "high": 2}, [2, 2, 2, 2, 2]),
        ({"distribution": "poisson", "mu": 2, "low": 300, "high": 300}, [300] * 5),
        ({"distribution": "expon", "low": 900, "integer": True}, np.round(899.5 + stats.expon.ppf(SHARES))),
    ],
)
def test_a_far_tail_has_the_quantiles_of_its_closed_form(spec, expected):
    got = Variable(**spec).quantile(SHARES, 1 - SHARES)
    assert got - expected[2] == pytest.approx(
        np.subtract(expected, expected[2]), rel=1e-3, abs=1e-4 * (expected[3] - expected[1])
    )
