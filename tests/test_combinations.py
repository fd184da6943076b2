"""Every built-in system with every sampler, and then every command on what was found. None may crash."""

import re
from pathlib import Path

import pytest
from workflows import falsify

pytestmark = pytest.mark.exhaustive
RECKLESS = "system=mppi controller.crash_weight=0.02"
SYSTEMS = [
    "system=acc",
    "system=acc prior=bounds system.requirements.close='always(gap>2)'",
    "config=game.yaml",
    "system=chasing_cars",
    "system=transmission",
    "system=lqr prior=parametric controller=pure_pursuit",
    "system=lqr prior=fourier disturbances.action_delay=[0,0.3]",
    "system=sqp prior=uniform",
    f"{RECKLESS} ev=sequence prior=fourier",
    f"{RECKLESS} prior=uniform system.opponent=true disturbances.friction=[0.5,1]",
]
SAMPLERS = ("random", "ula1", "ula2", "mala", "game", "auto")
COMMANDS = (
    "explain budget=100",
    "suite count=4",
    "replay ids=[0] noise_seed=7",
    "deploy count=1",
    "repair rounds=1 effort=300",
)
MANUAL = (Path(__file__).parents[1] / "docs/game.md").read_text()


@pytest.mark.parametrize("system", SYSTEMS)
def test_it_runs_or_is_refused(system, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = dict(re.findall(r'title="(.*)"\n([^`]*)```', MANUAL))
    Path("model.py").write_text(files["model.py"])
    Path("game.yaml").write_text(files["falsify.yaml"])
    words, statuses = [*system.split(), "budget=200"], {}
    for name in SAMPLERS:
        statuses[name] = falsify("run", *words, f"sampler={name}", "analysis.budget=100", f"out={name}")
    for name, *more in map(str.split, COMMANDS):
        statuses[name] = falsify(name, "source=auto", *more, f"out={name}")
    statuses["history"] = falsify("run", *words, "history=random", "report=brief", "out=history")
    statuses["estimate"] = falsify("estimate", *words, "out=estimate")
    statuses["compare"] = falsify("compare", "source=.", "out=compare")
    assert statuses["random"] == statuses["auto"] == 0
    assert {name: status for name, status in statuses.items() if status not in (0, 1, 2, 3)} == {}
