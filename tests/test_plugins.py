"""Samplers, priors and systems from outside, beginning with the manual's."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from own_systems import problem_of, write
from workflows import falsify, results, rows

import falsify as api
from falsify.cli.help import command_help

MANUAL = (Path(__file__).parents[1] / "docs/extending.md").read_text(encoding="utf-8")
BRAKING = ("system=braking.py:Braking", "report=brief", "budget=64")


@pytest.fixture(autouse=True)
def manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", MANUAL, re.DOTALL):
        write(name, code)


def test_the_manuals_commands_run_and_its_sampler_is_short_and_beats_chance():
    assert falsify("init") == 0
    for number, line in enumerate(re.findall(r"(?m)^falsify ((?:run|estimate) .*)", MANUAL)):
        quick = ["system.isolate=false"] * ("system=" not in line)
        assert falsify(*shlex.split(line), *quick, "report=brief", f"out={number}") == 0
    chance, evolved = sorted(rows("0/comparison.csv"), key=lambda row: "Evolution" in str(row))
    assert float(evolved["failures"]) > 2 * float(chance["failures"]) > 0
    assert len(Path("evolution.py").read_text().splitlines()) <= 20


def test_a_plugin_sampler_resumes_to_the_same_results_on_a_plugin_system():
    search = (*BRAKING, "sampler=evolution.py:Evolution", "sampler.params.batch=5")
    assert falsify("run", *search, "gate=true", "out=whole") == 1
    assert falsify("run", *search, "budget=12", "gate=true", "out=parts") in (0, 1)
    assert falsify("run", "out=parts", "resume=true", "budget=64", "report=brief") == 1
    assert results("parts") == results("whole")
    assert falsify("replay", "source=whole") == 1
    assert falsify("replay", "source=whole", "system.params.distance=200") == 0
    write("braking.py", Path("braking.py").read_text().replace("[5, 25]", "[5, 6]"))
    assert falsify("replay", "source=whole", "system.params.distance=200") == 3  # They are out of range.


def test_stored_scenarios_are_refused_once_a_plugin_reorders_its_inputs(capsys):
    code = Path("braking.py").read_text().replace("[0.3, 1]", "[5, 25]")
    write("braking.py", code)
    assert falsify("run", *BRAKING, "system.params.distance=2", "out=run") == 0
    assert falsify("suite", "source=run", "out=suite") == 0
    write("braking.py", code.replace("speed=[5, 25], friction=", "friction=[5, 25], speed="))
    for source in ("run", "suite"):
        assert falsify("replay", f"source={source}") == 2
        assert "Keep the names and their order" in capsys.readouterr().err


def test_a_plugins_methods_may_call_each_other_and_keep_its_imports():
    write("gain.py", "GAIN = 2")
    model = """
        import falsify
        class Late(falsify.System):
            space = falsify.Inputs.declare(a=[0, 1])
            def gain(self): return __import__("gain").GAIN
            def prepare(self, gradient): self.ready = self.gain()
            def simulate(self, ev, noise_seed, gradient): return falsify.Results(self.gain() * ev[:, 0])
    """
    write("late.py", model)
    with problem_of("system=late.py:Late") as problem:
        problem.system.prepare(gradient=False)
        assert problem.system.simulate(np.ones((1, 1)), np.zeros(1)).cost == [2]


def test_a_priors_draws_and_default_gradient_are_its_own():
    with problem_of(BRAKING[0], "prior=weather.py:SlowerWhenWet") as problem:
        prior = problem.prior
        ev = prior.decode(latent := prior.sample(np.random.default_rng(0), 20_000))
    assert np.corrcoef(ev.T)[0, 1] == pytest.approx(6 / np.pi * np.arcsin(0.7 / 2), abs=0.02)
    mixed = latent[:5] @ prior.mixing.T
    exact = (np.array([20, 0.7]) * np.exp(-(mixed**2) / 2) / np.sqrt(2 * np.pi)) @ prior.mixing
    np.testing.assert_allclose(prior.pull_back(latent[:5], np.ones((5, 2))), exact, rtol=1e-5)


def test_an_installed_package_offers_its_classes_by_name(monkeypatch):
    site = Path("site-packages").absolute()
    (site / "acme-1.dist-info").mkdir(parents=True)
    (site / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (site / "acme-1.dist-info/entry_points.txt").write_text(
        "[falsify.samplers]\nevolution = acme_search:Evolution\n"
    )
    Path("evolution.py").rename(site / "acme_search.py")
    monkeypatch.syspath_prepend(site)
    assert "evolution" in command_help("run")
    write("a.yaml", "system: braking.py:Braking\nsampler: {name: evolution, params: {batch: 4}}")
    assert falsify("run", "config=a.yaml", *BRAKING[1:], "out=file") == 0
    assert falsify("run", *BRAKING, "sampler=evolution", "sampler.params.batch=4", "out=typed") == 0
    assert rows("file/failures.csv") == rows("typed/failures.csv") != []
    assert json.loads(Path("file/summary.json").read_text())["choices"]["sampler"] == "Evolution"


def test_classes_are_given_from_python_and_a_sampler_cannot_change_a_verdict():
    told = []

    class Meddler:
        def __init__(self, problem, rng):
            self.ask = lambda: problem.prior.sample(rng, 10)

        def ask(self): ...

        def tell(self, evaluations):
            told.append(evaluations.robustness["low"].copy())
            evaluations.cost[:], evaluations.outcome[:] = -1, 0

    problem = {"inputs": {"a": [0, 1]}, "requirements": {"low": "always y < 0.5"}, "report": "brief"}
    run = api.run(lambda a: {"time": [0, 1], "y": [a, a]}, **problem, sampler=Meddler, budget=20)
    np.testing.assert_allclose(told[0], 0.5 - run.evaluations["ev"][:10, 0])
    assert len(run.failures) == np.sum(run.evaluations["ev"] > 0.5) > 0
    assert run.failures == api.load(run).failures


@pytest.mark.parametrize(
    ("file", "old", "new", "status", "message"),
    [
        ("braking.py", "cost=speed**2", "cost=float('nan') * speed", 3, "not a finite number"),
        ("braking.py", "cost=speed**2", "cost=1j * speed**2", 2, "real numbers"),
        ("braking.py", "ev.T", "ev.T.T", 2, "simulate raised ValueError"),
        (
            "braking.py",
            "cost=speed**2 / (2 * 9.81 * friction) - self.distance",
            "cost=[-1.0]",
            2,
            "the shape",
        ),
        ("braking.py", "return falsify", "raise SystemExit(0); falsify", 2, "raised SystemExit"),
        ("braking.py", "(falsify.System)", "", 2, "subclass of falsify.System"),
        ("braking.py", "space =", "spaces =", 2, "needs a `space`"),
        ("braking.py", "seconds = 1e-6", "threshold = float('nan')", 2, "must be a finite number"),
        ("braking.py", "seconds = 1e-6", "def prepare(self, gradient): 1 / 0", 2, "prepare raised Zero"),
        ("braking.py", "cost=speed**2", "cost=__import__('numpy').ma.log(-speed)", 3, "not a finite number"),
        ("braking.py", "Results(", "Results(details={'outcome': 0 * speed}, ", 2, "rename the detail"),
        ("braking.py", "Results(", "Results(details={'effort': [1]}, ", 2, "a row for each"),
        ("braking.py", "speed=[5, 25]", "speed={'choices': [5, 25]}", 2, "index of a choice: 0 to 1"),
        ("braking.py", "speed=[5, 25]", "speed={'low': 5, 'high': 9, 'integer': True}", 2, "a whole number"),
        ("weather.py", "def decode", "def sample(self, rng, n): ...\n    def decode", 2, "override `energy`"),
        ("weather.py", "def decode", "def contains(self, z): 1 / 0\n    def decode", 2, "contains raised"),
        ("evolution.py", "def tell", "def told", 2, "needs the method `tell`"),
        ("evolution.py", "self.batch)\n", "self.batch).ravel()\n", 2, "the shape (n, 2)"),
        ("evolution.py", "self.batch)\n", "self.batch) + 1e999\n", 2, "not finite"),
        ("evolution.py", "self.batch)\n", "self.batch)[:0]\n", 2, "no point inside"),
        ("weather.py", "return self.space.low +", "return self.space.high + 1 +", 2, "Hardly any draw"),
    ],
)
def test_a_broken_plugin_never_passes(file, old, new, status, message, capsys):
    code = Path(file).read_text()
    assert old in code
    write(file, code.replace(old, new, 1))
    plugins = ("sampler=evolution.py:Evolution", "prior=weather.py:SlowerWhenWet")
    assert falsify("run", *BRAKING, *plugins, "system.params.distance=999", "gate=true") == status
    assert message in capsys.readouterr().err
