"""Which settings and which checkout a replay tests. The cost is `gain * speed - 10`, so each result names both."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from support import ring
from workflows import falsify, rows

import falsify as api
from falsify.api.launch import one_job
from falsify.cases.racing.circuit import choose
from falsify.commands.source import Source
from falsify.config.basis import Basis
from falsify.config.checking import read_settings
from falsify.config.compose import compose

MODEL = "def cost(speed, gain=1.0): return gain * speed - 10\n"
FILE = "system: {name: function, cost: 'model.py:cost', inputs: {speed: [6, 9]}, isolate: false, %s}\n"
QUICK = ("sampler=random", "budget=3", "report=brief")
TYPED = (
    "system=function",
    "system.cost=model.py:cost",
    "system.inputs={speed:[6,9]}",
    "system.isolate=false",
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in ("project/sub", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    Path("model.py").write_text(MODEL)


@pytest.fixture
def gain(tmp_path):
    """The gain that a replay of the source used."""

    def replayed(source, *words):
        shutil.rmtree(out := tmp_path / "replay", ignore_errors=True)
        status = falsify("replay", f"source={source}", *words, f"out={out}")
        assert status in (0, 1)
        first = rows(out / "replay.csv")[0]
        return round(2 * (float(first["cost"]) + 10) / (float(first["stored_cost"]) + 10), 6)

    return replayed


def settle(text="", name="falsify.yaml"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(FILE % text)


def record(*words, recorded=True):
    """A run and a suite, whose gain must be 2. Those of format 1's first release record no origin."""
    assert falsify("run", *QUICK, *words, "out=outputs/run") == 0
    assert falsify("suite", "source=outputs/run", "probes=1", "out=tests/suite") == 0
    assert str(Path.cwd()) not in Path("tests/suite/config.yaml").read_text()
    for path in () if recorded else map(Path, ("outputs/run/config.yaml", "tests/suite/config.yaml")):
        config = yaml.safe_load(path.read_text())
        del config["origin"]
        path.write_text(yaml.safe_dump(config, sort_keys=False))
    return "outputs/run", "tests/suite"


@pytest.mark.parametrize("recorded", [True, False])
def test_an_edit_and_a_deletion_in_the_projects_file_are_tested(recorded, gain, capsys):
    settle("kwargs: {gain: 2}, threshold: 1")
    sources = record(recorded=recorded)
    assert [gain(source) for source in sources] == [2, 2]
    settle("kwargs: {gain: 3}, threshold: 99")
    assert [gain(source) for source in sources] == [3, 3]
    assert (gain("tests/suite", "config=null"), gain("tests/suite", "system.kwargs.gain=4")) == (2, 4)
    settle()
    capsys.readouterr()
    assert gain("tests/suite", *() if recorded else ["config=falsify.yaml"]) == 1
    line = "Using today's falsify.yaml. Changed: system.threshold from 1.0 to 0.0, system.kwargs.gain from 2 to null."
    assert line in capsys.readouterr().err
    assert gain("outputs/run", "config=falsify.yaml") == 1


@pytest.mark.parametrize(
    ("steps", "said"), [(100, "No setting has changed."), (80, "Changed: system.steps from 80 to null.")]
)
def test_an_earlier_default_that_is_left_open_today_is_no_change(steps, said):
    today = read_settings(compose(["system=mppi", "controller=model.py:cost"]))
    stored = today.stored("system", "ev", "controller", "prior")
    stored["system"] |= {"steps": steps, "dt": 0.05}
    stored["controller"] |= {"beams": 0}
    basis = Basis(None, [], stored, [], [])
    # In a run of this release those values were chosen, and a racer for the gym has others without them.
    assert "system.dt from 0.05 to null, controller.beams from 0 to null" in basis.describe(today, today)
    del stored["system"]["contact"], stored["controller"]["step_timeout"]
    assert basis.describe(today, today) == f"Using the stored settings. {said}"


def test_what_the_runs_command_line_set_stays_until_the_file_changes_it(gain):
    settle("kwargs: {gain: 1}")
    sources = record("system.kwargs.gain=2")
    settle("kwargs: {gain: 1}, threshold: 3")
    assert [gain(source) for source in sources] == [2, 2]
    assert gain("tests/suite", "config=falsify.yaml") == 1
    settle("kwargs: {gain: 5}")
    assert [gain(source) for source in sources] == [5, 5]


def test_the_file_that_the_run_was_made_from_is_read_again(gain, capsys):
    settle("kwargs: {gain: 7}")
    settle("kwargs: {gain: 2}", "sub/other.yaml")
    sources = record("config=sub/other.yaml")
    assert falsify("run", "config=outputs/run/config.yaml", "report=brief", "out=again") == 0
    settle("kwargs: {gain: 3}", "sub/other.yaml")
    assert [gain(source) for source in (*sources, "again")] == [3, 3, 3]
    Path("sub/other.yaml").unlink()
    assert falsify("replay", "source=tests/suite") == 2
    assert "other.yaml, which is gone" in capsys.readouterr().err


@pytest.mark.parametrize("recorded", [True, False])
def test_the_users_option_is_read_again(recorded, gain, monkeypatch):
    text = "defaults: [function, _self_]\ncost: model.py:cost\ninputs: {speed: [6, 9]}\nisolate: false\n"
    Path("conf/system").mkdir(parents=True)
    Path("conf/system/wet.yaml").write_text(text + "kwargs: {gain: 2}")
    sources = record("system=wet", recorded=recorded)
    Path("conf/system/wet.yaml").write_text(text)
    assert [gain(source, *() if recorded else ["system=wet"]) for source in sources] == [1, 1]
    Path("conf/system/wet.yaml").write_text(text + "kwargs: {gain: 3}")
    monkeypatch.chdir("sub")
    assert [gain(f"../{source}") for source in sources] == [3, 3]


def test_a_file_about_another_model_is_not_applied(gain):
    Path("other.py").write_text(MODEL)
    settle("kwargs: {gain: 7}")
    apart = record("config=null", *TYPED, "system.cost=other.py:cost", "system.kwargs.gain=2")
    assert [gain(source) for source in apart] == [2, 2]
    run = api.run(lambda speed: 2 * speed - 10, *QUICK, inputs={"speed": [6, 9]})
    assert all(row["cost"] == row["stored_cost"] for row in api.replay(run).rows)


def test_an_unrecorded_origin_is_not_guessed_between_two_models(gain, capsys):
    Path("other.py").write_text(MODEL)
    record(*TYPED, "system.cost=other.py:cost", "system.kwargs.gain=2", recorded=False)
    settle("kwargs: {gain: 7}")
    assert falsify("replay", "source=tests/suite") == 2
    assert "config=falsify.yaml, or use the stored settings with config=null" in capsys.readouterr().err
    Path("falsify.yaml").write_text("system: {name: simulator, inputs: {speed: [6, 9]}}")
    assert falsify("replay", "source=tests/suite") == 2
    Path("falsify.yaml").write_text("system: lqr")
    assert gain("tests/suite") == 2
    settle("kwargs: {gain: 7}")
    Path("other.py").unlink()  # It was renamed.
    assert falsify("replay", "source=tests/suite") == 2
    assert gain("tests/suite", "config=falsify.yaml") == 7


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("with_file", [True, False])
def test_a_copy_of_the_project_tests_its_own_model(recorded, with_file, gain, tmp_path, monkeypatch):
    Path("model.py").write_text(MODEL.replace("1.0", "2"))
    if with_file:
        settle()
    sources = record(*() if with_file else TYPED, recorded=recorded)
    shutil.copytree(".", copy := tmp_path / "copy")
    (copy / "model.py").write_text(MODEL.replace("1.0", "3"))
    for folder, checkout, expected in [
        ("copy", "copy", 3),
        ("copy/sub", "copy", 3),
        ("elsewhere", "copy", 3),
        ("copy", "project", 3),
        ("elsewhere", "project", 2),
    ]:
        monkeypatch.chdir(tmp_path / folder)
        assert [gain(tmp_path / checkout / source) for source in sources] == [expected] * 2, folder
    (copy / "model.py").unlink()
    monkeypatch.chdir(copy)
    assert [falsify("replay", f"source={source}") for source in sources] == [2, 2]


def test_from_a_subfolder_typed_paths_are_its_own_and_the_codes_are_the_projects(monkeypatch):
    Path("model.py").write_text("def cost(speed): return float(open('gain').read()) * speed - 10")
    Path("gain").write_text("2")
    settle()
    record()
    monkeypatch.chdir("sub")
    Path("model.py").write_text(MODEL)
    assert falsify("replay", "out=a") == 1
    assert falsify("replay", "system.cost=model.py:cost", "out=b") == 0
    assert {row["change"] for row in rows("a/replay.csv")} == {"still failing"}


def test_sweeps_and_repairs_start_from_today_and_suites_from_the_run(gain):
    settle("kwargs: {gain: 2.0}")
    assert falsify("run", "-m", *QUICK, "seed=0,1", "out=sweep") == 0
    settle("kwargs: {gain: 3.0}")
    assert falsify("replay", "-m", "source=sweep/1", "system.threshold=7,18", "out=a") == 1
    assert [{row["failed"] for row in rows(f"a/{job}/replay.csv")} for job in (0, 1)] == [{"1"}, {"0"}]
    assert falsify("suite", "source=sweep/0", "probes=1", "out=suite") == 0
    assert (gain("suite", "config=null"), gain("suite")) == (2, 3)
    repair = api.repair("suite", tune={"gain": [0.5, 4]}, effort=200, rounds=1, fresh=10, budget=5)
    assert repair.summary["parameters"]["system.kwargs.gain"]["before"] == 3


def test_resuming_without_settings_sees_an_edit_and_keeps_what_was_typed(monkeypatch, capsys):
    settle("kwargs: {gain: 1}", "other.yaml")
    assert falsify("run", "config=other.yaml", *QUICK, "gate=true", "seed=4", "out=run") == 0
    monkeypatch.chdir("sub")
    assert falsify("run", "resume=true", "out=../run", "budget=5", "report=brief") == 0
    assert len(np.load("../run/evaluations.npz")["cost"]) == 5
    settle("kwargs: {gain: 2}", "../other.yaml")
    assert falsify("run", "resume=true", "out=../run") == 2
    assert "system.kwargs.gain was 1 and is now 2" in capsys.readouterr().err


def test_an_unrecorded_setting_that_decides_a_pass_is_not_guessed(capsys):
    settle("kwargs: {gain: 1}")
    record("system.threshold=-5", recorded=False)  # All costs are from -4 to -1.
    words = ("replay", "source=tests/suite")
    assert falsify(*words, "out=refused") == 2
    assert "fails with its stored system.threshold," in capsys.readouterr().err
    assert not Path("refused").exists()
    assert (falsify(*words, "config=falsify.yaml"), falsify(*words, "system.threshold=-5")) == (0, 1)
    settle("kwargs: {gain: 0.5}")
    assert falsify(*words) == 0
    settle("kwargs: {gain: 2}")
    assert falsify(*words) == 1


@pytest.mark.parametrize("recorded", [True, False])
def test_the_original_never_passes_for_the_checkout_in_use(recorded, tmp_path, monkeypatch):
    settle("kwargs: {gain: 2}")
    sources = record(recorded=recorded)
    shutil.copytree(".", branch := tmp_path / "branch")
    settle()  # The original is mended, and the branch is not.
    shutil.copytree(".", branch / "main")
    (branch / "main/.git").mkdir()
    monkeypatch.chdir(branch)
    assert [falsify("replay", f"source=main/{source}") for source in sources] == [1, 1]
    Path("../project/model.py").write_text(MODEL.replace("10", "99"))
    assert falsify("run", "config=outputs/run/config.yaml", "report=brief", "gate=true") == 1
    Path("falsify.yaml").write_text((FILE % "").replace("[6, 9]", "[6, 9], gain: [2, 3]"))
    assert [falsify("replay", f"source=../project/{source}") for source in sources] == [2, 2]


def test_a_removed_built_in_requirement_stays_removed():
    def judged(folder):
        named = yaml.safe_load(Path(folder, "config.yaml").read_text())["system"]["requirements"]
        return {name for name in named if named[name]}

    Path("falsify.yaml").write_text("system: {name: lqr, requirements: {never: always speed < 0}}")
    built_in = compose(["system=lqr"])["system"]["requirements"]
    record("analysis.budget=0", "prior=fourier", *(f"system.requirements.{name}=null" for name in built_in))
    for number, words in enumerate([[], ["config=null"]]):
        assert falsify("replay", "source=tests/suite", *words, f"out={number}") == 1
    assert built_in
    assert [judged(folder) for folder in ("outputs/run", "tests/suite", "0", "1")] == [{"never"}] * 4


def test_an_unrecorded_run_on_a_map_keeps_its_car_and_direction():
    y, x = (np.mgrid[:140, :140] + 0.5) / 10 - 7
    Image.fromarray(np.abs(np.hypot(x, y) - 4.5) < 1.6).save("lab.png")
    Path("lab.yaml").write_text("image: lab.png\nresolution: 0.1\norigin: [-7, -7, 0]\n")
    np.savetxt("lab.csv", ring(4.5, 60)[::-1], delimiter=",", header="x,y")
    Path("falsify.yaml").write_text("system: {name: mppi, track: lab.yaml}")
    shutil.copytree(Path(__file__).parents[1] / "data/format_1/race", "race")
    config = Path("race/config.yaml")
    config.write_text(config.read_text().replace("track: null", f"track: {Path('lab.yaml').resolve()}"))
    facts = {"vehicle": "autorally", "direction": "counter-clockwise"}
    Path("race/summary.json").write_text(json.dumps({"system": facts}))

    today = one_job("replay", ["source=race"])
    fresh = choose(read_settings(compose(["config=falsify.yaml"])).system)
    replayed = choose(Source.open(Path("race"), today.checked()[0]).settings.system)
    assert (fresh.vehicle, fresh.track.clockwise) == ("f1tenth", True)
    assert (replayed.vehicle, replayed.track.clockwise) == ("autorally", False)
