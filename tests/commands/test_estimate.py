import json

import numpy as np
import pytest
from scipy import stats

from falsify import load
from falsify.cli.main import main

MODEL = """
import numpy as np

def total(x):
    return x.sum(axis=1)

def icy(road, speed):
    return np.where(road == "ice", 1.0, speed - 4.75)

def signals(x):
    return {"time": [0.0, 1.0], "a": x[:, [0, 0]], "b": x[:, [1, 1]]}

def fragile(x):
    return np.where(x[:, 0] < 0.1, np.nan, x.sum(axis=1))
"""
BOX = ("system.low=[0,0]", "system.high=[1,1]")


@pytest.fixture
def estimate(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)

    def run(cost, *words, report="brief"):
        out = tmp_path / "out"
        kind, key = ("simulator", "simulate") if cost == "signals" else ("function", "cost")
        system = (f"system={kind}", f"system.{key}={tmp_path / 'model.py'}:{cost}", "system.vectorized=true")
        status = main(["estimate", *system, *words, f"report={report}", f"out={out}"])
        return status, json.loads((out / "estimate.json").read_text()) if out.exists() else None

    return run


def test_gaussian_inputs(estimate, tmp_path, capsys):
    prior = ("prior=normal", "prior.mean=[1,2]", "prior.std=[3,4]")
    status, result = estimate("total", *prior, "system.threshold=28", "budget=3000")
    assert (status, result["simulations"]) == (0, 3000)
    assert 0.7 * stats.norm.sf(5) < result["low"] < stats.norm.sf(5) < result["high"] < 2 * stats.norm.sf(5)
    headline = capsys.readouterr().out.partition("The probability of failure is ")[2]
    found, everything = headline.split("For everything")
    assert f"{result['probability']:.3g} in the regions found" in found
    assert (
        f"to {result['regions_found_high']:.3g}" in found and result["regions_found_high"] == result["high"]
    )
    assert f"below {result['everything_high']:.3g}" in everything
    assert result["everything_high"] == result["plain_high"] > 1 - 0.025 ** (1 / 3000)
    metrics = dict(line.split(",") for line in (tmp_path / "out" / "metrics.csv").read_text().splitlines())
    assert metrics["status"] == "estimated"
    for key in ("regions_found_high", "everything_high", "high", "plain_high"):
        assert float(metrics[key]) == pytest.approx(result[key], rel=1e-3)
    with np.load(tmp_path / "out" / "evaluations.npz") as stored:
        assert len(stored["cost"]) == 3000 and stored["failed"].sum() == result["failures"]
    assert len((tmp_path / "out" / "failures.csv").read_text().splitlines()) == result["failures"] + 1


def test_the_corner_of_a_box_and_the_gate(estimate):
    status, result = estimate("total", *BOX, "system.threshold=1.998", "budget=3000", "gate=true", "seed=1")
    assert status == 1
    assert 1e-6 < result["low"] < 0.002**2 / 2 < result["high"] < 4e-6


def test_a_rare_choice_between_common_ones_is_found(estimate):
    inputs = "{road:{choices:[dry,ice,wet],weights:[5000,1,4999]},speed:{distribution:norm}}"
    _, result = estimate("icy", f"system.inputs={inputs}", "system.threshold=0", "budget=4000", "seed=1")
    assert 0.5e-4 < result["low"] < 1e-4 + stats.norm.sf(4.75) < result["high"] < 2e-4


def test_errors_widen_the_interval_and_set_the_status(estimate, capsys):
    status, result = estimate("fragile", *BOX, "system.threshold=3", "budget=500")
    assert (status, result["probability"], result["low"]) == (3, None, 0)
    assert result["high"] > 0.1 and result["errors"] > 0
    assert "Only an upper bound" in capsys.readouterr().out


def test_an_interrupt_leaves_an_interval_that_holds(estimate, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("falsify.analysis.probability.estimator.Adaptation", interrupt)
    status, result = estimate("total", *BOX, "system.threshold=1.998", "budget=3000")
    assert (status, result["stopped"], result["status"]) == (130, "interrupted", "upper bound")
    assert result["low"] <= 0.002**2 / 2 <= result["high"] and result["failures"] > 0


def test_stopping_at_a_failure_is_refused(estimate, capsys):
    assert estimate("total", *BOX, "system.threshold=1", "stop_after=1") == (2, None)
    assert "stop_after=null" in capsys.readouterr().err


def test_the_report_and_the_file_give_each_requirement(estimate, tmp_path, capsys):
    requirements = "{low_a:'always(a < 0.95)',low_b:'always(b < 2)',idle:'always(a > 5 implies b < 0)'}"
    status, result = estimate(
        "signals", *BOX, f"system.requirements={requirements}", "budget=400", report="full"
    )
    broken, kept = result["requirements"]["low_a"], result["requirements"]["low_b"]
    assert status == 0 and broken["low"] < 0.05 < broken["high"] and kept["probability"] is None
    assert result["monte_carlo"]["low"] < result["low"] and result["high"] < result["monte_carlo"]["high"]
    page, printed = (tmp_path / "out" / "report.html").read_text(), capsys.readouterr().out
    for text in (page, printed):
        assert f"{broken['low']:.3g} to {broken['high']:.3g}" in text and "was not fully tested" in text
    assert page.count("<img") == 2 and "Beside Monte Carlo" in page and "regions found" not in page
    assert load(tmp_path / "out").estimate == result


def test_a_brief_report_of_plain_draws_leaves_out_what_does_not_apply(estimate, tmp_path):
    estimate("total", *BOX, "system.threshold=1", "budget=50")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "50 plain draws" in page
    assert not any(text in page for text in ("<img", "Beside Monte Carlo", "Each requirement"))
