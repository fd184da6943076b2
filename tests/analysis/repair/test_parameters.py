import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import settings

from falsify.analysis.repair.parameters import Parameter, choose_parameters, with_values
from falsify.core.errors import InputError


@given(st.floats(-1e6, 1e6), st.floats(1e-4, 1e6), st.floats(0, 1))
def test_a_value_is_short_within_its_bounds_and_near_its_place(low, span, unit):
    parameter = Parameter(("controller", "gain"), low, low, low + span, integer=False)
    value = parameter.value(unit)
    assert parameter.low <= value <= parameter.high
    assert parameter.unit(value) == pytest.approx(unit, abs=0.006)


@pytest.mark.parametrize(
    ("system", "controller"),
    [("lqr", "lqr"), ("lqr", "pure_pursuit"), ("mppi", "mppi"), ("mppi", "follow_the_gap"), ("acc", "idm")],
)
def test_the_usual_parameters_are_gains_with_bounds_that_the_controller_takes(system, controller):
    chosen = settings(f"system={system}", f"controller={controller}")
    parameters = choose_parameters(chosen, None)
    assert not {p.path[-1] for p in parameters} & {
        "samples",
        "horizon",
        "beams",
        "set_speed",
        "field_of_view",
    }
    assert all(p.low < p.original < p.high for p in parameters)
    for unit in (0, 1):
        values = {p.path: p.value(unit) for p in parameters}
        assert {path: getattr(with_values(chosen, values).controller, path[1]) for path in values} == values


def test_the_defaults_of_your_own_controller_are_tuned_and_the_run_overrides_them(tmp_path):
    (tmp_path / "own.py").write_text(
        "class Own:\n    def __init__(self, setup, gain=1.5, ahead=2.0, n=3, log=True): ..."
    )
    chosen = settings("system=lqr", f"controller={tmp_path}/own.py:Own", "controller.params.ahead=4.0")
    assert {p.path[-1]: p.original for p in choose_parameters(chosen, None)} == {"gain": 1.5, "ahead": 4.0}
    (named,) = choose_parameters(chosen, {"n": {"low": 1, "high": 9, "integer": True}})
    assert with_values(chosen, {named.path: 5}).controller.params == {"ahead": 4.0, "n": 5}


def test_all_ways_to_name_a_parameter_agree():
    forms = [
        {"margin": [0.15, 2.4]},
        {"controller": {"margin": {"low": 0.15, "high": 2.4}}},
        ["controller.margin"],
        "margin",
    ]
    for tune in forms:
        (parameter,) = choose_parameters(settings("system=mppi"), tune)
        assert (parameter.key, parameter.low, parameter.high) == ("controller.margin", 0.15, 2.4)


@pytest.mark.parametrize(
    ("tune", "message"),
    [
        ({"margin": [0, 1]}, "cannot be 0. It should be greater than 0"),
        ({"horizon": [5.5, 30]}, "whole number"),
        ({"system.speed": [1, 2]}, "no parameter of the controller"),
        (["margin", "controller.margin"], "twice"),
        ([0.1, 2], "names no parameter"),
        ({"margin": [0.1, float("inf")]}, "no range"),
    ],
)
def test_bad_bounds_are_refused(tune, message):
    with pytest.raises(InputError, match=message):
        choose_parameters(settings("system=mppi"), tune)
