"""`falsify run` as users and their scripts see it."""

import csv
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from cars import RECKLESS
from support import run, system

from falsify.cli.main import main
from falsify.commands.status import guarded

LQR = ("system=lqr", "prior=fourier", "sampler=random", "budget=200", "analysis.budget=0")
COMMAND = [sys.executable, "-c", "import sys; from falsify.cli.main import main; sys.exit(main())"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.xdist_group("mppi")
def test_the_main_job_finds_avoidable_collisions_that_repeat(tmp_path, capsys):
    words = (*RECKLESS, "sampler=ula2", "budget=120", "analysis.budget=120", "analysis.trials=20")
    status, summary, stored = run(tmp_path / "a", *words)
    assert (status, summary["format"], summary["simulations"], summary["gradients"]) == (0, 1, 120, 120)
    assert summary["causes"]["collision"] > 0
    assert summary["findings"][0]["avoidable"] == "yes"
    assert 0 < summary["analysis_simulations"] == len(np.load(tmp_path / "a/analysis.npz")["cost"]) <= 120
    assert set(summary["seconds"]) == {"prior", "compile", "search", "analysis", "total"}
    assert (stored["ev"].shape, stored["start"].shape) == ((120, 2, 2), (120, 7))
    np.testing.assert_array_equal(stored["failed"], stored["outcome"] == "failed")

    with (tmp_path / "a/failures.csv").open() as file:
        ids = [int(row["id"]) for row in csv.DictReader(file)]
    assert sorted(ids) == np.flatnonzero(stored["failed"]).tolist()
    assert (np.diff(stored["cost"][ids]) <= 0).all()
    again = system(*RECKLESS).simulate(stored["ev"][ids], stored["noise_seed"][ids])
    np.testing.assert_array_equal(again.cost, stored["cost"][ids])

    page = (tmp_path / "a/report.html").read_text()
    assert page.count("data:image/png") >= 3
    assert "://" not in page
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("Distinct failures", "Dispersion", "Next: open a/report.html"))
    assert all("Failures by corner" in text for text in (printed, page))
    assert sum(place["failures"] for place in summary["places"]) == len(ids)
    hit = stored["cause"] == "collision"
    track = system(*RECKLESS).course.track
    places = track.points[np.searchsorted(track.stations, stored["station"][hit]) % len(track.points)]
    assert np.linalg.norm(stored["ev"][hit] - places[:, None], axis=-1).min(axis=1).max() < track.width


@pytest.mark.xdist_group("lqr")
def test_the_lqr_case_and_its_stored_config_repeats_it_with_any_workers(tmp_path):
    status, summary, stored = run(tmp_path / "a", "system=lqr", "sampler=ula2", "budget=300", "gate=true")
    assert (status, stored["ev"].shape) == (1, (300, 100, 2))
    assert summary["failure_rate"] == np.mean(stored["cost"] > 200) > 0.2
    assert summary["max_cost"] == stored["cost"].max()
    status, _, again = run(
        tmp_path / "b", "config=a/config.yaml", "workers=1", "gate=false", "analysis.budget=0"
    )
    assert status == 0
    np.testing.assert_array_equal(again["cost"], stored["cost"])


def test_no_failures_is_a_normal_result_that_claims_no_safety_and_is_never_overwritten(tmp_path, capsys):
    status, summary, _ = run(tmp_path / "a", *LQR, "system.threshold=1e9", "gate=true")
    assert (status, summary["failures"], summary["distinct_failures"], summary["dispersion"]) == (0, 0, 0, 0)
    assert "does not show that the system is safe" in capsys.readouterr().out
    before = {path: path.read_bytes() for path in (tmp_path / "a").iterdir()}
    assert main(["run", *LQR, "out=a"]) == 2
    assert {path: path.read_bytes() for path in (tmp_path / "a").iterdir()} == before


def test_a_sweep_finishes_its_other_jobs_and_exits_with_the_worst_status(tmp_path):
    assert main(["run", *LQR, "system.threshold=-1,200", "-m", "gate=true", "out=sweep"]) == 2
    assert json.loads((tmp_path / "sweep/1/summary.json").read_text())["failures"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run budgte=5", "Did you mean 'budget'"),
        ("run sampler=ula2 sampler.chain=5", "Did you mean 'chains'"),
        ("run +sampler.colour=5", "Unknown key 'sampler.colour'"),
        ("run system=boat", "Unknown system 'boat'. Choose from:"),
        ("run budget=0", "budget=0: should be greater than or equal to 1"),
        ("run budget=lots", "budget='lots'"),
        ("run seed=1,2", "Add -m"),
        ("run budget", "Write key=value"),
        ("run --budget=5", "Unknown option"),
        ("walk", "Unknown command 'walk'"),
        ("run system.speed=nan", "system.speed=nan"),
        ("run system=lqr prior=npo", "Use prior=vae or prior=fourier"),
        ("run system=lqr controller=mppi", "Use controller=lqr or"),
        ("run system=sqp ev=sequence", "Use ev=static"),
        ("run system.track=nowhere.csv", "nowhere.csv"),
        ("run system.vehicle=full_size system.track_width=2", "too little for system.vehicle=full_size"),
        ("run system.section=[5,500]", "between 0 and 62 m"),
        ("run system.steps=10", "Raise system.steps"),
        ("run ev.radius=5", "blocks the track"),
        ("run controller=nowhere.py:Mine", "there is no file"),
        ("run controller=mine.py", "controller=mine.py:CLASS"),
        ("run controller=mine.py:Mine controller.lookahead=1", "write controller.params.lookahead"),
        ("run config=nowhere.yaml", "Cannot read nowhere.yaml"),
        ("run system=lqr start_from=a", "needs prior=npo"),
        ("run system=lqr budget=100000000", "limit is"),
        ("run system=lqr prior=fourier prior.terms=32 sampler.chains=100000", "too much memory"),
        ("run system=lqr prior=fourier ev.points=2001 sampler=ula2", "the limit is 2000"),
        (f"run system=lqr budget={'x' * 300}", "xxx...: should be"),
        ("run -m system=boat,lqr", "Unknown system 'boat'"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(words, message, capsys, tmp_path):
    assert main(words.split()) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1
    assert not list(tmp_path.glob("outputs/*"))


def test_a_lack_of_memory_gets_one_message_and_is_no_pass(capsys):
    assert guarded(lambda: bytes(2**60)).code == 70
    (message,) = capsys.readouterr().err.splitlines()
    assert "memory ran out" in message


def test_help_imports_nothing_heavy():
    code = "import sys; from falsify.cli.main import main; main(['run', '-h'])\n"
    code += "print({'jax', 'scipy', 'hydra'} & set(sys.modules))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "ula2" in printed
    assert printed.endswith("set()\n")


@pytest.mark.parametrize(
    ("signum", "status"),
    [(signal.SIGKILL, -9), pytest.param(signal.SIGTERM, 130, marks=pytest.mark.exhaustive)],
)
def test_a_killed_run_keeps_its_results(tmp_path, signum, status):
    (tmp_path / "slow.py").write_text("import time\ndef cost(x):\n    time.sleep(0.01)\n    return x[0]\n")
    words = "run system=function system.cost=slow.py:cost system.low=[0] system.high=[1] system.threshold=0.5"
    with subprocess.Popen([*COMMAND, *words.split(), "sampler=random", "budget=20000", "out=a"]) as process:
        while process.poll() is None and not (tmp_path / "a/summary.json").exists():
            time.sleep(0.05)
        os.kill(process.pid, signum)
        assert process.wait() == status
    stored = np.load(tmp_path / "a/evaluations.npz")
    np.testing.assert_array_equal(stored["failed"], stored["ev"][:, 0] > 0.5)
    assert 0 < json.loads((tmp_path / "a/summary.json").read_text())["simulations"] <= len(stored["cost"])
