"""The verdict on a setting is right whatever the tuner thought of it."""

from contextlib import closing

import numpy as np
import pytest
from own_systems import write

from falsify.analysis.repair.nominal import read_allowances
from falsify.analysis.repair.parameters import choose_parameters
from falsify.analysis.repair.problem import TunableProblem
from falsify.analysis.repair.validation import Validation
from falsify.commands.assemble import build_problem
from falsify.config.checking import read_settings
from falsify.config.compose import compose
from falsify.core.problem import noise_seeds


def draws(problem, seed):
    rng = np.random.default_rng(seed)
    return problem.evaluate(problem.prior.sample(rng, 300), noise_seeds(rng, 300))


@pytest.mark.parametrize(
    ("cost", "keep", "verdict"),
    [
        ("x[0] - 0.4 * k", "+150%", "better"),
        ("x[0] - 0.4 * k", "+50%", "not kept"),
        ("x[0] - 0.8 / k", "+150%", "worse"),
        ("x[0] - 0.5 if k == 1 or x[0] < 0.3 else float('nan')", "+150%", "worse"),
        # The failures only move, and all the old ones pass.
        ("0.1 - abs(x[0] - 0.4 * k) + 0.01 * (k - 1)", "+150%", "not shown"),
        # A new setting only reshuffles the noise, so it passes most of the old failures with their own seeds.
        ("np.random.default_rng([seed, int(k)]).random() - 0.8", "+150%", "not shown"),
    ],
)
def test_the_verdict(cost, keep, verdict, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("my.py", f"import numpy as np\ndef cost(x, k, seed): return dict(cost={cost}, effort=k)")
    words = ["system=function", "system.cost=my.py:cost", "system.low=[0]", "system.high=[1]"]
    settings = read_settings(compose([*words, "system.kwargs.k=1.0", "system.isolate=false"]))
    problem = build_problem(settings, settings.system.build(settings))
    parameters, allowances = choose_parameters(settings, None), read_allowances({}, {"effort": keep})
    with closing(
        TunableProblem(settings, problem, parameters, allowances, draws, lambda done: None)
    ) as tunable:
        assert (
            Validation(tunable, {parameters[0].path: 2.0}, 300, np.random.default_rng(0)).verdict() == verdict
        )


def test_a_setting_that_fails_less_in_all_but_more_on_one_requirement_is_worse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("my.py", "def run(a, b, k): return dict(time=[0], first=[a - 0.5 * k], second=[b - 1.1 + 0.1 * k])")
    words = ["system=simulator", "system.simulate=my.py:run", "system.inputs={a:[0,1],b:[0,1]}"]
    words += ["system.requirements=['always first < 0','always second < 0']", "system.kwargs.k=1.0"]
    settings = read_settings(compose([*words, "system.isolate=false"]))
    problem, parameters = (
        build_problem(settings, settings.system.build(settings)),
        choose_parameters(settings, None),
    )
    with closing(TunableProblem(settings, problem, parameters, {}, draws, lambda done: None)) as tunable:
        found = Validation(tunable, {parameters[0].path: 2.0}, 200, np.random.default_rng(0))
    assert found.result["prior"]["fixed"] > 3 * found.result["prior"]["broken"]
    assert [each["verdict"] for each in found.result["requirements"].values()] == ["better", "worse"]
    assert found.verdict() == "worse"
