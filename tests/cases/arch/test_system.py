import numpy as np
import pytest
from own_systems import problem_of, simulate

from falsify.cases.arch.settings import CHASING_CARS
from falsify.core.errors import InputError


@pytest.mark.exhaustive
def test_verdicts_hold_when_the_step_is_halved_and_the_integrator_invents_no_failure():
    ev = np.random.default_rng(0).random((160, 40))
    ev[:32] = ev[:32].round()  # corners, where failures are common
    whole, half = (simulate(ev, "system=chasing_cars", f"system.step={s}").details for s in (0.01, 0.005))
    for name in CHASING_CARS:
        assert whole[f"result.{name}"].tolist() == half[f"result.{name}"].tolist()
        assert np.quantile(np.abs(whole[f"robustness.{name}"] - half[f"robustness.{name}"]), 0.9) < 0.03
    assert all("failed" in whole[f"result.{name}"] for name in ("CC1", "CC2", "CC3"))
    assert "failed" not in whole["result.CC4"][32:]  # Euler steps of 0.1 s fail two in three


def test_an_unknown_requirement_lists_the_six():
    with (
        pytest.raises(InputError, match="CC1, CC2"),
        problem_of("system=chasing_cars", "system.requirements=CC9"),
    ):
        pass
