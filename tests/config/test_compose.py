"""Precedence, and Hydra's own words."""

import time
from pathlib import Path

import pytest
import yaml
from workflows import OWN, falsify, project  # noqa: F401

from falsify.config.compose import compose
from falsify.config.job import with_project_file
from falsify.config.overrides import parse
from falsify.core.errors import InputError

QUICK = (*OWN, "sampler=random", "budget=2")
FILE = """\
system: {name: function, cost: 'model.py:cost', threshold: 5, inputs: {a: [0, 1], b.c: [0, 1]}}
sampler: {name: ula2, chains: 3}
budget: 7
"""


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def composed(*words):
    return compose(with_project_file(parse(words)))


def test_an_experiment_wins_over_the_file_even_with_default_values():
    write("falsify.yaml", FILE)
    text = "# @package _global_\ndefaults: [{override /sampler: auto}]\nsystem: {threshold: 0.0}\nseed: 3"
    write("conf/experiment/strict.yaml", text)
    config = composed("+experiment=strict", "seed=4")
    assert (config["system"]["threshold"], config["budget"], config["seed"]) == (0, 7, 4)
    assert config["sampler"] == compose([])["sampler"]
    assert composed("+table1=ula1") == compose(["+table1=ula1"])
    assert composed("+table1=ula1")["system"]["threshold"] == 200


@pytest.mark.parametrize(("number", "method", "chains"), [(1, "", 10), (2, "_2", 3), (3, "_2", 5)])
def test_the_papers_tables_set_chains_only_for_the_chains(number, method, chains):
    own = composed(f"+table{number}=brute_force{method}", "sampler=my.py:Mine")
    assert own["sampler"] == composed("sampler=my.py:Mine")["sampler"]
    for name in ("ula1", "ula2"):
        assert composed(f"+table{number}={name}")["sampler"]["chains"] == chains


def test_a_tilde_removes_what_the_file_set():
    write("falsify.yaml", FILE)
    system = composed("~system.threshold", "~system.inputs.b.c")["system"]
    assert (system["threshold"], system["inputs"]) == (0, {"a": [0, 1]})
    with pytest.raises(InputError, match="nothing to remove"):
        composed("~system.inputs.d")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("contact.e=[0.5,0.9]", {"contact.e": [0.5, 0.9]}),
        ("u[0]=[1,2] u[0].high=3 A[1,2]=4", {"u[0]": {"low": 1, "high": 3}, "A[1,2]": 4}),
        ("contact.e=0.7", {"contact.e": 0.7}),
        ("tank.high=[1,2] amp.scale=2", {"tank.high": [1, 2], "amp.scale": 2}),
        ("b.c.high=3", {"b.c": {"low": 0, "high": 3}}),
        ("p.q.low=1 p.q.high=2", {"p.q": {"low": 1, "high": 2}}),
        ("w.s=2 w.distribution=lognorm", {"w": {"s": 2, "distribution": "lognorm"}}),
    ],
)
def test_an_inputs_name_may_hold_dots(words, expected):
    write("falsify.yaml", FILE)
    inputs = composed(*(f"system.inputs.{word}" for word in words.split()))["system"]["inputs"]
    assert list(inputs.items()) == list(({"a": [0, 1], "b.c": [0, 1]} | expected).items())


def test_named_requirements_are_added_removed_and_replaced():
    text = "defaults: [simulator, _self_]\nsimulate: model.py:cost\nrequirements: {safe: a, quick: b}"
    write("conf/system/mine.yaml", text)
    write("conf/system/listed.yaml", "defaults: [mine, _self_]\nrequirements: [c, d]")
    write("a.yaml", "system: {name: mine, requirements: {quick: null, more: c}}")
    for words, expected in {
        "system=mine system.requirements.more=c": {"safe": "a", "quick": "b", "more": "c"},
        "system=mine system.requirements.quick=null": {"safe": "a"},
        "system=mine system.requirements=c": "c",
        "system=mine system.requirements=[c,d]": ["c", "d"],
        "system=listed": ["c", "d"],
        "config=a.yaml": {"safe": "a", "more": "c"},
    }.items():
        assert compose(words.split())["system"]["requirements"] == expected
    with pytest.raises(InputError, match="no requirement 'quikc'"):
        compose(["system=mine", "system.requirements.quikc=null"])


def test_hydras_folders_and_the_time_name_the_output():
    assert falsify("run", *QUICK, "hydra.run.dir=here") == 0
    assert falsify("run", "-m", *QUICK, "seed=0", "out=a/${now:%Y}_${system.name}") == 0
    assert Path("here/summary.json").is_file()
    assert Path(f"a/{time.strftime('%Y')}_function/0/summary.json").is_file()
    for word in ("hydra.job.chdir=true", "hydra.mode=MULTIRUN", "hydra.sweep.dir=b"):
        assert falsify("run", *QUICK, word) == 2
    assert not Path("outputs").exists()


def test_cfg_job_prints_settings_that_read_back(capsys):
    write("falsify.yaml", FILE)
    assert falsify("run", "--cfg", "job", "seed=2") == 0
    write("shown.yaml", shown := capsys.readouterr().out)
    assert [yaml.safe_load(shown)[key] for key in ("budget", "seed")] == [7, 2]
    assert compose(["config=shown.yaml"]) | {"origin": None} == composed("seed=2") | {"origin": None}
    assert not Path("outputs").exists()


def test_an_option_that_is_edited_between_two_commands_is_read_again():
    Path("conf/sampler").mkdir(parents=True)
    for seed in (7, 8):
        Path("conf/sampler/mine.yaml").write_text(
            f"# @package _global_\nseed: {seed}\nsampler: {{name: random}}"
        )
        assert compose(["system=function", "system.cost=a.py:f", "sampler=mine"])["seed"] == seed


def test_a_table_without_its_plus_is_told_to_add_it():
    with pytest.raises(InputError, match=r"use \+table1=ula2"):
        composed("table1=ula2")


def test_a_list_of_options_is_refused_with_the_way_to_sweep():
    with pytest.raises(InputError, match=r'sampler takes one option.*"sampler=A,B"'):
        composed("sampler=[random,auto]")
