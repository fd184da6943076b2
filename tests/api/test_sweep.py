"""Sweeps, here and under Hydra's launchers."""

import subprocess
from pathlib import Path

import pytest
from workflows import BOX, COMMAND, OWN, calls, falsify, project, results, rows  # noqa: F401

WORDS = (*BOX, "system.isolate=false", "sampler=random", "budget=20")
REPEATED, RESUMED = 2, 5
"""Simulations that check a job of 20: that it repeats its results, and that those stored still hold."""


def test_a_sweep_ends_with_a_comparison_and_resumes_with_more_seeds(capsys):
    words = ("run", "-m", *WORDS, "system.threshold=-0.2,9", "out=0")
    assert falsify(*words, "seed=range(2)") == 0
    assert "4 runs of 2 problems" in capsys.readouterr().out
    assert falsify(*words, "seed=range(2)") == falsify(*words, "seed=5,6", "resume=true") == 2
    Path("other.yaml").write_text("system: {kwargs: {limit: 1}}")
    assert falsify(*words, "seed=range(3)", "resume=true", "config=other.yaml") == 2
    assert calls() == 4 * (20 + REPEATED)
    assert falsify(*words, "seed=range(3)", "resume=true") == 0
    assert calls() == 2 * (20 + REPEATED) + 4 * RESUMED
    assert [(row["runs"], row["runs_with_failures"]) for row in rows("0/comparison.csv")] == [
        ("3", "3"),
        ("3", "0"),
    ]
    assert falsify("run", *WORDS, "report=brief", "system.threshold=-0.2", "seed=2", "out=alone") == 0
    assert results("0/4") == results("alone")

    assert "<img" not in Path("0/4/report.html").read_text()
    calls()
    assert falsify("run", "out=0/4", "resume=true") == 0
    assert "data:image" in Path("0/4/report.html").read_text()
    assert calls() == RESUMED + REPEATED


@pytest.mark.xdist_group("lqr")
def test_jobs_that_share_a_compiled_problem_give_what_they_would_alone():
    words = (
        "run",
        "system=lqr",
        "prior=fourier",
        "sampler=random",
        "analysis.budget=0",
        "report=brief",
        "seed=1",
    )
    assert falsify(*words, "budget=32", "-m", "seed=0,1", "out=sweep") == 0
    assert (
        falsify(*words, "budget=16", "out=alone")
        == falsify(*words, "budget=32", "out=alone", "resume=true")
        == 0
    )
    assert results("sweep/1") == results("alone")


@pytest.mark.parametrize(
    "launcher",
    ["joblib hydra.launcher.n_jobs=2", pytest.param("submitit_local", marks=pytest.mark.exhaustive)],
)
def test_a_launcher_gives_the_same_results_and_the_worst_status(launcher):
    words = ("run", *WORDS, "system.threshold=0.4", "seed=1")
    sweep = [*COMMAND, *words, "-m", "budget=-1,20", *f"hydra/launcher={launcher}".split(), "out=sweep"]
    ended = subprocess.run(sweep, capture_output=True, text=True)
    assert ended.returncode == 2
    assert "Status 2, for bad input, in job 0." in ended.stderr
    assert "1 run of system=function" in ended.stdout
    assert falsify(*words, "report=brief", "out=alone") == 0
    assert results("sweep/1") == results("alone")


def test_a_replay_sweeps_over_the_controller():
    assert falsify("run", *OWN, "sampler=random", "budget=20", "system.threshold=-0.2") == 0
    assert falsify("replay", "-m", "system.kwargs.limit=1.5,3", "out=a") == 1
    assert [{row["change"] for row in rows(f"a/{job}/replay.csv")} for job in (0, 1)] == [
        {"still failing"},
        {"fixed"},
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run -m budget=0 seed=0,1", "budget=0"),
        ("run -m seed=range(1000000000)", "from 1 to 100,000 jobs"),
        ("run -m seed=range(0)", "from 1 to 100,000 jobs"),
        ("run -m seed=0,1 resume=true", "add out=DIR"),
        (
            "run -m seed=0,1 hydra/launcher=slurm",
            "Choose from: basic, joblib, submitit_local, submitit_slurm",
        ),
        ("run hydra/launcher=joblib", "Add -m"),
        ("compare -m source=a,b", "Drop -m"),
    ],
)
def test_a_bad_sweep_starts_no_job(words, message, capsys):
    assert falsify(*words.split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("outputs").exists()
