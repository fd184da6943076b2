"""The manual's GitHub Actions job, on the project that `falsify init` writes."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from workflows import falsify, project  # noqa: F401

(WORKFLOW,) = re.findall(
    r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/ci.md").read_text(), re.DOTALL
)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_job():
    checked = subprocess.run(["actionlint", "-"], input=WORKFLOW, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")


def test_its_replay_tolerates_known_failures_and_its_search_gates():
    Path("model.py").unlink()
    quick = ("sampler=random", "budget=40", "system.isolate=false", "report=brief")
    assert falsify("init") == falsify("run", *quick) == falsify("suite", "out=tests/suite") == 0
    assert falsify("replay", "source=tests/suite", "out=first") == 1
    shutil.copy("first/replay.csv", "tests/baseline.csv")
    lines = [step.get("run", "") for step in yaml.safe_load(WORKFLOW)["jobs"]["falsify"]["steps"]]
    replay, search = (
        shlex.split(line.replace("$GITHUB_RUN_NUMBER", "7"))[1:] for line in lines if "out=" in line
    )
    assert (falsify(*replay), falsify(*search, *quick)) == (0, 1)
    assert Path("results/replay/junit.xml").is_file()
