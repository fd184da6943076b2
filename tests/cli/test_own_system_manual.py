"""Every example of the pages on users' own systems, run as it is printed."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from falsify.cli.main import main

PAGES = ("own-system", "gymnasium", "fmu", "settings")
MANUAL = "\n".join((Path(__file__).parents[2] / f"docs/{page}.md").read_text("utf-8") for page in PAGES)
SECTIONS = {part.partition("\n")[0]: part for part in MANUAL.split("\n## ") if "```sh" in part}


@pytest.mark.parametrize(
    "title", [pytest.param(title, marks=[pytest.mark.exhaustive] * ("JAX" in title)) for title in SECTIONS]
)
def test_the_example_finds_a_failure(title, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name, text in re.findall(r'```\w+ title="(.*?)"\n(.*?)```', SECTIONS[title], re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    lines = "".join(re.findall(r"```sh\n(.*?)```", SECTIONS[title], re.DOTALL)).splitlines()
    for number, words in enumerate(map(shlex.split, lines)):
        if words[0] != "falsify":
            subprocess.run(words, check=True)
        else:
            assert main([*words[1:], f"out=run{number}"]) == 0
            summary = json.loads(Path(f"run{number}/summary.json").read_text())
            assert summary["failures"] > 0
            assert summary["failures"] < summary["simulations"] or summary["stopped"] == "stop_after"
    for check in CHECKS.get(title, []):
        check()


def failures(folder):
    with Path(folder, "failures.csv").open() as file:
        return list(csv.DictReader(file))


def points_lie_in_the_regions():
    x, y = np.load("run0/evaluations.npz")["ev"].T
    assert (y <= np.interp(x, [0, 2, 3], [-1, 0.2, 1])).all()
    radius = np.hypot(*np.load("run1/evaluations.npz")["ev"].T)
    assert ((radius > 2) & (radius < 3)).all()


def inputs_keep_the_constraint():
    speed, wet, _ = np.load("run0/evaluations.npz")["ev"].T
    assert speed[wet == 1].max() < 22 < speed.max()
    assert {row["input.road"] for row in failures("run0")} == {"dry", "wet"}


def a_search_claims_no_probability():
    """The chains seek failures, so an interval around their failure rate would mislead."""
    assert not json.loads(Path("run1/summary.json").read_text()).keys() & {
        "probability",
        "low",
        "cost_quantiles",
    }
    assert "failure rate is not their probability" in Path("run1/report.html").read_text()


CHECKS = {
    "A cost function": [inputs_keep_the_constraint],
    "Vectors and JAX": [points_lie_in_the_regions, a_search_claims_no_probability],
}


def test_the_manual_has_these_sections():
    assert CHECKS.keys() <= SECTIONS.keys()
