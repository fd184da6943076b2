"""A researcher's own sampler, prior and system get sweeps, comparisons, suites, replays and resuming."""

from pathlib import Path

import pytest
from workflows import OWN, falsify, project, rows  # noqa: F401

from falsify.commands.compare import read_rows

SAMPLERS = """\
class Mine:
    def __init__(self, problem, rng, count=4):
        self.ask = lambda: problem.prior.sample(rng, count)
    def ask(self): ...
    def tell(self, evaluations): ...
class Other(Mine): ...
"""
SYSTEM = """\
from falsify.core.evaluations import Results
from falsify.core.system import System
from falsify.ev.inputs import Inputs
class Brakes(System):
    space = Inputs.declare(speed=[0, 1])
    def simulate(self, ev, noise_seed, gradient=False):
        return Results(ev[:, 0] - 0.5)
"""
PRIOR = """\
import numpy as np
from falsify.core.prior import Prior
class Fast(Prior):
    dim = 1
    def __init__(self, space): ...
    def decode(self, latent):
        return 0.75 + 0.2 * np.tanh(latent)
"""


@pytest.fixture(autouse=True)
def plugins(project):  # noqa: F811
    for name, text in {"my": SAMPLERS, "theirs": SAMPLERS, "brakes": SYSTEM, "fast": PRIOR}.items():
        Path(f"{name}.py").write_text(text)


def test_a_comparison_names_samplers_by_their_classes_and_keeps_them_apart():
    words = ("run", "-m", *OWN, "budget=8")
    assert falsify(*words, "sampler=random,my.py:Mine,my.py:Other", "seed=0,1", "out=all/a") == 0
    methods = ["sampler=random", "sampler=Mine", "sampler=Other"]
    assert [(row["method"], row["runs"]) for row in rows("all/a/comparison.csv")] == [
        (m, "2") for m in methods
    ]
    assert {row["method"] for row in rows("all/a/curves.csv")} == set(methods)

    assert falsify("run", *words[2:], "sampler=my.py:Mine", "sampler.params.count=2", "out=all/b") == 0
    assert falsify("run", *words[2:], "sampler=theirs.py:Other", "out=all/c") == 0
    assert [row.method.partition("@")[0] for row in read_rows([Path("all")])[0]][1:] == [
        "sampler=Mine sampler.params.count=null",
        "sampler=Other sampler.source=my.py:Other",
        "sampler=Mine sampler.params.count=2",
        "sampler=Other sampler.source=theirs.py:Other",
    ]


def test_a_run_of_plugins_resumes_until_one_is_edited_and_replays_without_its_sampler(capsys):
    words = ("run", "system=brakes.py:Brakes", "prior=fast.py:Fast", "sampler=my.py:Mine", "report=brief")
    assert (
        falsify(*words, "budget=6", "out=run")
        == falsify("run", "out=run", "resume=true", "budget=9", "report=brief")
        == 0
    )
    for name, key in {"my.py": "sampler", "fast.py": "prior", "brakes.py": "system"}.items():
        text = Path(name).read_text()
        Path(name).write_text(text + "# edited\n")
        assert falsify("run", "out=run", "resume=true", "budget=12") == 2
        assert f"the file that {key}.source names has changed" in capsys.readouterr().err
        Path(name).write_text(text)

    Path("my.py").unlink()
    assert falsify("suite", "source=run", "count=3", "out=suite") == 0
    assert str(Path.cwd()) not in Path("suite/config.yaml").read_text()
    assert falsify("replay", "source=run") == falsify("replay", "source=suite") == 1
    Path("brakes.py").write_text(SYSTEM.replace("0.5", "2"))
    assert falsify("replay", "source=run") == falsify("replay", "source=suite") == 0
