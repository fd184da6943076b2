"""Comparisons of copies of one stored run, whose settings and figures the tests choose."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats
from workflows import falsify, old_run, project, rows  # noqa: F401

from falsify.commands.compare import read_rows
from falsify.store.discovery import Discovery


def made(name, seed=0, figures=None, digest=None, **sections):
    folder = old_run(f"runs/{name}")
    config = yaml.safe_load((folder / "config.yaml").read_text()) | {"seed": seed}
    for key, value in sections.items():
        config[key] = config[key] | value if isinstance(value, dict) else value
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    summary = json.loads((folder / "summary.json").read_text())
    summary["choices"] = {group: config[group]["name"] for group in summary["choices"]}
    (folder / "summary.json").write_text(json.dumps(summary | (figures or {})))
    if digest:
        (folder / "files.json").write_text(json.dumps({"system.cost": digest}))
    return folder


def labels():
    return [(row.problem, row.method, len(row.runs)) for row in read_rows([Path("runs")])[0]]


def test_means_intervals_and_curves_in_every_format(capsys):
    counts, firsts = [3, 8, 4, 0], [2, 5, 11, None]
    for seed, (count, first) in enumerate(zip(counts, firsts, strict=True)):
        made(seed, seed, {"distinct_failures": count, "first_failure": first})
    made("odd", sampler={"name": "=<b>|$x^$"})
    assert falsify("compare", "source=runs", "out=2027") == 0
    row = rows("2027/comparison.csv")[0]
    interval = stats.ttest_1samp(counts, 0).confidence_interval()
    assert [float(row[f"distinct_failures{end}"]) for end in ("", "_low", "_high")] == pytest.approx(
        [3.75, *interval]
    )
    assert rows("2027/comparison.csv")[1]["distinct_failures_low"] == ""
    assert len(rows("2027/runs.csv")) == 5

    stored = json.loads(Path("runs/0/summary.json").read_text())
    found = json.loads(Path("runs/odd/summary.json").read_text())["distinct_failures"]
    curve = [
        r for r in rows("2027/curves.csv") if r["method"] == "sampler=random" and r["by"] == "simulations"
    ]
    assert [float(curve[at]["distinct_failures"]) for at in (0, stored["simulations"])] == [0, found]

    page, text = Path("2027/report.html").read_text(), Path("2027/comparison.md").read_text()
    for shown in (page, text, capsys.readouterr().out):
        assert "3.8 ± 5.3" in shown
        assert "6 ± 11 (in 3)" in shown
    assert "<b>" not in page
    assert r"\<b\>\|" in text
    assert "data:image/png" in page
    assert "://" not in page
    assert falsify("compare", "source=runs", "out=2027") == 2


def test_only_runs_that_differ_in_nothing_but_the_seed_are_averaged():
    made("a")
    made("b", 1, system={"cost": "/another/machine/model.py:cost"}, analysis={"budget": 5})
    made("c", 2, system={"threshold": 1.0})
    made("d", 3, budget=50)
    assert labels() == [
        ("system=function system.threshold=0.0", "sampler=random budget=40", 2),
        ("system=function system.threshold=0.0", "sampler=random budget=50", 1),
        ("system=function system.threshold=1.0", "sampler=random budget=40", 1),
    ]
    made("e", 4, digest="edited")
    assert labels()[-1][0::2] == ("system=function system.cost=model.py:cost@edited system.threshold=0.0", 1)


def test_what_is_left_out_is_named_and_a_strangers_folder_runs_no_code():
    made("a")
    made("b")
    made("c", 1, {"stopped": "running"})
    made("d", 2, {"failures": "many"})
    (made("e", 3) / "config.yaml").write_text("seed: !!python/object/apply:os.mkdir [ran]")
    (made("f", 4) / "config.yaml").write_text("a: &a [1, 1]\nb: [*a, *a]")
    Path("evil.py").write_text("import os\nos.mkdir('ran')")
    made("g", 5, system={"name": "evil", "cost": "evil.py:cost", "low": "${oc.env:HOME}"})
    found, notes = read_rows([Path("runs"), Path("runs/a")])
    assert [run.path.name for row in found for run in row.runs] == ["a", "g"]
    assert found[1].runs[0].settings["system.low"] == "${oc.env:HOME}"
    for note, reason in zip(
        notes, ("unfinished", "damaged", "Cannot read", "aliases", "repeats"), strict=True
    ):
        assert reason in note
    assert not Path("ran").exists()


def test_nothing_to_compare_is_bad_input(capsys):
    made("a", figures={"format": 2})
    assert (
        falsify("compare", "source=runs") == falsify("compare", "source=nowhere") == falsify("compare") == 2
    )
    assert "has format 2" in capsys.readouterr().err
    assert not Path("outputs").exists()


def test_a_curve_by_seconds_follows_the_clock():
    run = Discovery(clock=[(0, 0.0), (10, 1.0), (20, 11.0)])
    run.found(np.array([4, 14]))
    assert run.by_simulations(np.array([4, 5, 15, 99])).tolist() == [0, 1, 2, 2]
    assert run.by_seconds(np.array([0.4, 0.6, 5.9, 6.1, 99])).tolist() == [0, 1, 1, 2, 2]
