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
    "system=acc ev.points=120",
    "config=game.yaml",
    "config=game.yaml system.horizon=0.5",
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


@pytest.fixture(autouse=True)
def the_manuals_game(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = dict(re.findall(r'title="(.*)"\n([^`]*)```', MANUAL))
    Path("model.py").write_text(files["model.py"])
    Path("game.yaml").write_text(files["falsify.yaml"])


@pytest.mark.parametrize("system", SYSTEMS)
def test_it_runs_or_is_refused(system):
    words, statuses = [*system.split(), "budget=200"], {}
    for name in SAMPLERS:
        statuses[name] = falsify("run", *words, f"sampler={name}", "analysis.budget=100", f"out={name}")
    for name, *more in map(str.split, COMMANDS):
        statuses[name] = falsify(name, "source=auto", *more, f"out={name}")
    statuses["history"] = falsify("run", *words, "history=random", "report=brief", "out=history")
    statuses["estimate"] = falsify("estimate", *words, "out=estimate")
    statuses["compare"] = falsify("compare", "source=.", "out=compare")
    # Some systems have no game or no export, and some searches find no failure to keep or to repair.
    refusable = ["game", "deploy", "suite", "repair", *["ula1", "ula2", "mala"] * ("game.yaml" in system)]
    done = {name: (0, 1, 2, 3) if name in refusable else (0, 1, 3) for name in statuses}
    assert {name: status for name, status in statuses.items() if status not in done[name]} == {}


def test_a_game_whose_controller_ends_its_process_is_traced_as_an_error():
    assert falsify("run", "config=game.yaml", "budget=20", "report=brief", "out=found") == 0
    with Path("model.py").open("a") as model:
        model.write("def brake(state):\n    __import__('os')._exit(0)\n")
    assert falsify("replay", "source=found", "ids=[0]", "trace=true", "out=replay") == 3
    assert Path("replay/report.html").exists() and not Path("replay/traces").exists()
