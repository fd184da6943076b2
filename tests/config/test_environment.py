"""`${oc.env:NAME}` stays a reference, and its value reaches the user's code and nothing else."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf
from workflows import falsify, project, rows  # noqa: F401

import falsify as api
from falsify.config.checking import read_settings
from falsify.config.compose import compose
from falsify.core.environment import escaped, unescaped
from falsify.core.interpolation import resolved
from falsify.store.run_folder import stored_form

TOKEN = "made-up<&>'token"
MODEL = f"""\
def cost(speed, key, offset, token, url, gain):
    assert key == token == {TOKEN!r} and url == "sim://" + token + "/0" and offset == 0.25
    if speed > 8.5:
        raise ValueError(f"refused {{url}} and {{token!r}}")
    return gain * speed - 10
"""
FILE = """\
system:
  name: function
  cost: ${oc.env:CODE}/model.py:cost
  isolate: false
  threshold: ${oc.env:LIMIT}
  inputs:
    speed: [6, "${oc.decode:${oc.env:TOP}}"]
    key: ${oc.env:TOKEN}
    offset: ${oc.decode:${oc.env:OFFSET}}
  kwargs:
    token: ${oc.env:TOKEN}
    url: sim://${.token}/${analysis.budget}
    gain: ${oc.decode:${oc.env:GAIN}}
sampler: random
budget: 12
report: brief
analysis: {budget: 0}
"""


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    Path("private-code").mkdir()
    Path("private-code/model.py").write_text(MODEL)
    Path("falsify.yaml").write_text(FILE)
    values = {
        "TOKEN": TOKEN,
        "CODE": "private-code",
        "LIMIT": "0",
        "TOP": "8",
        "OFFSET": "0.25",
        "GAIN": "2.0",
    }
    for name, value in values.items():
        monkeypatch.setenv(name, value)


def written():
    for path in Path("out").rglob("*.*"):
        if path.suffix == ".npz":
            yield from (str(array.tolist()) for array in np.load(path).values())
        elif path.is_file() and path.suffix != ".png":
            yield path.read_text()


def test_no_command_writes_or_prints_a_value(monkeypatch, capsys):
    assert falsify("run", "out=out/run") == 0
    assert falsify("suite", "source=out/run", "count=2", "probes=1", "out=out/suite") == 0
    repair = ("tune.gain=[0.5,4]", "effort=200", "rounds=1", "fresh=10")
    assert falsify("repair", "source=out/run", *repair, "out=out/repair") == 0
    monkeypatch.setenv("TOP", "9")
    assert (
        falsify("run", "-m", "sampler=random,auto", "system.kwargs.token=${oc.env:TOKEN}", "out=out/sweep")
        == 3
    )
    assert falsify("replay", "source=out/sweep/0", f"ids={list(range(12))}", "out=out/replay") == 3
    for word in (
        "system.timeout=${oc.env:TOKEN}",
        "budget=${oc.env:TOKEN}",
        "system.cost=${oc.env:CODE}/x.py:f",
    ):
        assert falsify("run", word) == 2
    assert falsify("run", "--cfg", "job") == 0
    with pytest.raises(api.InputError) as refusal:
        api.run("system.timeout=${oc.env:TOKEN}")
    everything = "".join([*written(), *capsys.readouterr(), str(refusal.value)])
    assert "made-up" not in everything
    assert "private-code" not in everything
    assert "refused sim://${oc.env:TOKEN}/0" in rows("out/sweep/0/errors.csv")[0]["message"]
    assert {(row["input.key"], row["input.offset"]) for row in rows("out/run/failures.csv")} == {
        ("${oc.env:TOKEN}", "${oc.env:OFFSET}")
    }
    tuned = json.loads(Path("out/repair/repair.json").read_text())["overrides"]["system.kwargs.gain"]
    kwargs = yaml.safe_load(Path("out/repair/repaired.yaml").read_text())["system"]["kwargs"]
    assert kwargs == {"token": "${oc.env:TOKEN}", "url": "sim://${oc.env:TOKEN}/0", "gain": tuned}


def test_stored_settings_read_the_variable_again_or_name_it(monkeypatch, capsys):
    assert falsify("run", "out=run") == falsify("suite", "source=run", "probes=1", "out=suite") == 0
    Path("falsify.yaml").unlink()
    assert falsify("run", "config=run/config.yaml", "report=brief", "out=again") == 0
    assert rows("again/failures.csv") == rows("run/failures.csv")
    assert falsify("replay", "source=suite", "config=null") == 1
    monkeypatch.setenv("GAIN", "1")
    assert falsify("replay", "source=suite", "config=null") == 0
    monkeypatch.delenv("TOKEN")
    assert falsify("replay", "source=suite", "config=null") == 2
    assert "needs the environment variable TOKEN" in capsys.readouterr().err


def test_resume_and_compare_tell_two_values_apart(monkeypatch):
    assert falsify("run", "out=runs/a") == falsify("run", "out=runs/b", "seed=1") == 0
    assert falsify("run", "out=runs/a", "resume=true", "budget=14") == 0
    monkeypatch.setenv("GAIN", "1")
    assert falsify("run", "out=runs/b", "resume=true") == 2
    assert falsify("run", "out=runs/c", "seed=1") == 0
    assert [row["failures"] for row in api.compare("runs/b", "runs/c").rows] == [12, 0]


def test_a_run_that_stored_the_value_still_resumes():
    Path("plain.yaml").write_text(OmegaConf.to_yaml(OmegaConf.load("falsify.yaml"), resolve=True))
    assert falsify("run", "config=plain.yaml", "out=run") == 0
    assert falsify("run", "seed=0", "out=run", "resume=true", "budget=14") == 0


def test_results_in_memory_hide_what_their_files_hide(monkeypatch):
    monkeypatch.setenv("TOP", "9")
    run = api.run("system.inputs.key={choices:['${oc.env:TOKEN}',other]}", allow_errors=True)
    loaded = api.load(run)
    assert "made-up" not in repr(vars(run))
    assert (run.summary, run.failures) == (loaded.summary, loaded.failures)
    assert run.evaluations["message"].tolist() == loaded.evaluations["message"].tolist()


def test_an_escaped_reference_is_text_and_an_export_resolves_the_others():
    settings = read_settings(compose(["config=falsify.yaml", r"system.kwargs.note='\${x}'"]))
    assert stored_form(settings.stored())["system"]["kwargs"]["note"] == r"\${x}"
    exported = json.loads(json.dumps(settings.stored("system")))
    assert type(settings.system)(**resolved(exported)["system"]) == settings.system


@given(st.text("\\${}a:", max_size=8))
def test_omegaconf_reads_escaped_text_back(text):
    assert OmegaConf.create({"a": escaped(text)}).a == unescaped(escaped(text)) == text


def test_a_token_that_a_message_cuts_short_is_hidden_too(monkeypatch, capsys):
    token = np.random.default_rng(0).bytes(3000).hex()
    monkeypatch.setenv("TOKEN", token)
    Path("private-code/model.py").write_text("def cost(token, **others): raise ValueError(token)")
    assert falsify("run", "out=out/run") == 3
    assert falsify("replay", "source=out/run", "ids=0", "out=out/replay") == 3
    everything = "".join([*written(), *capsys.readouterr()])
    assert "ValueError: ${oc.env:TOKEN}" in everything
    assert not any(token[start : start + 16] in everything for start in range(0, len(token), 16))
