"""A resumed run is judged against an unbroken one, and by counting the simulator's calls."""

import errno
import json
import os
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import settings
from workflows import COMMAND, MODEL, OWN, calls, contents, falsify, old_run, project, results  # noqa: F401

from falsify.commands.resume import require_same_settings
from falsify.core.errors import InputError
from falsify.store.journal import Journal
from falsify.store.run_folder import RunFolder, stored_form

RANDOM = (*OWN, "sampler=random")


@pytest.mark.parametrize("sampler", ["random", "auto"])
def test_a_larger_budget_extends_a_run_and_repeats_only_the_few_that_are_checks(sampler):
    assert falsify("run", *OWN, f"sampler={sampler}", "budget=75", "out=whole") == 0
    assert falsify("run", *OWN, f"sampler={sampler}", "budget=45", "out=parts") == 0
    calls()
    assert falsify("run", "resume=true", "out=parts", "budget=75", "report=brief") == 0
    assert calls() == 30 + 8 + 4  # the new ones, and the checks before and after them
    assert results("parts") == results("whole")


def test_auto_may_resume_with_larger_batches():
    assert falsify("run", *OWN, "sampler=auto", "budget=5", "out=run") == 0
    before = RunFolder(Path("run")).read_evaluations().ev
    assert (
        falsify("run", *OWN, "sampler=auto", "sampler.chains=4", "budget=12", "out=run", "resume=true") == 0
    )
    np.testing.assert_array_equal(RunFolder(Path("run")).read_evaluations().ev[:5], before)


def test_a_finished_run_is_left_as_it_is_and_still_gates():
    words = ("run", *RANDOM, "budget=40", "gate=true")
    assert falsify(*words) == 1
    (folder,) = Path("outputs").iterdir()
    before = contents(folder)
    assert (falsify(*words, "resume=true"), calls(), contents(folder)) == (1, 40 + 2 + 8, before)


def test_a_full_disk_at_any_write_leaves_a_folder_that_resumes(monkeypatch, capsys):
    words = ("run", *RANDOM, "budget=10", "system.threshold=-0.1", "resume=true")
    writes, room, fsync = [0], [99], os.fsync

    def filling(file):
        writes[0] += 1
        if writes[0] > room[0]:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(file)

    monkeypatch.setattr(os, "fsync", filling)
    assert falsify(*words, "out=whole") == 0
    for fitting in range(total := writes[0]):
        writes[0], room[0] = 0, fitting
        assert falsify(*words, f"out={fitting}") == 70
        room[0] = 99
        assert falsify(*words, f"out={fitting}") == 0
        assert results(str(fitting)) == results("whole")
    assert total > 8
    assert "Traceback" not in capsys.readouterr().err


def test_kill_9_frees_the_lock_that_kept_a_second_process_out(capsys):
    Path("model.py").write_text(
        "import os, time\ndef cost(x):\n    time.sleep(float(os.environ.get('NAP', 0)))\n    return x[0] - 0.9\n"
    )
    words = ["run", *RANDOM, "budget=2000"]
    with subprocess.Popen([*COMMAND, *words, "out=a"], env=os.environ | {"NAP": "0.01"}) as process:
        try:
            while process.poll() is None and not Path("a/summary.json").exists():
                time.sleep(0.05)
            assert falsify(*words, "out=a", "resume=true") == 2
            assert "Another process is running" in capsys.readouterr().err
        finally:
            process.kill()
    Path("a", f".{'0' * 32}.npz").write_text("half a file")
    assert 0 < len(RunFolder(Path("a")).read_evaluations()) < 2000
    assert falsify(*words, "out=a", "resume=true") == falsify(*words, "out=b") == 0
    assert results("a") == results("b")
    assert not list(Path("a").glob(".*.npz"))
    assert json.loads(Path("a/summary.json").read_text())["seconds"]["search"] > 2


def test_kill_9_among_several_workers_loses_only_the_simulation_that_hangs():
    """The first to begin hangs, so the other worker's results wait behind it in the journal."""
    Path("model.py").write_text(
        "import os, time\n"
        "def cost(x, seed):\n"
        "    if os.environ.get('HANG'):\n"
        "        time.sleep(60 if seed == int(os.environ['HANG']) else 0.06)\n"
        "    return x[0] - 0.9\n"
    )
    words = ["run", *(word for word in OWN if "isolate" not in word), "budget=12", "lookahead=4"]
    assert falsify(*words, "out=whole") == 0
    whole = RunFolder(Path("whole")).read_evaluations()
    hanging = os.environ | {"HANG": str(whole.noise_seed[0])}
    with subprocess.Popen([*COMMAND, *words, "workers=2", "out=parts"], env=hanging) as process:
        while process.poll() is None and len(list(Path("parts/journal").glob("[0-9]*.npz"))) < 4:
            time.sleep(0.05)
        process.kill()
    stored, rows = Journal(RunFolder(Path("parts"))).with_table()
    assert (rows.tolist(), stored.cost.tolist()) == ([1, 2, 3, 4], whole.cost[1:5].tolist())
    assert falsify(*words, "out=parts", "resume=true") == 0
    assert results("parts") == results("whole")
    assert not Path("parts/journal").exists()


def test_an_interrupted_estimate_resumes_but_keeps_its_budget(capsys):
    stop = "    if open('calls').read() == '.' * 300 and os.path.exists('stop'): raise KeyboardInterrupt\n    return"
    Path("model.py").write_text("import os\n" + MODEL.replace("    return", stop))
    words = ("estimate", *OWN, "budget=1000", "system.threshold=0.3")
    Path("stop").touch()
    assert falsify(*words, "out=a") == 130
    Path("stop").unlink()
    assert falsify(*words, "out=a", "resume=true", "budget=2000") == 2
    assert "plans its stages for its budget" in capsys.readouterr().err
    assert falsify("run", *words[1:], "out=a", "resume=true") == 2
    assert falsify(*words, "out=a", "resume=true") == falsify(*words, "out=b") == 0
    assert results("a") == results("b")


def test_whatever_would_mix_two_searches_is_refused_and_changes_nothing(capsys):
    words = ("run", *RANDOM, "budget=20", "out=a", "resume=true")
    assert falsify(*words) == 0

    def refusal(*more):
        before = contents("a")
        assert (falsify(*words, *more), contents("a")) == (2, before)
        return capsys.readouterr().err

    assert "seed was 0 and is now 1" in refusal("seed=1")
    assert "sampler was 'random' and is now 'auto'" in refusal("sampler=auto")
    assert "system.kwargs was None" in refusal("system.kwargs.limit=1")
    assert "already holds 20 simulations" in refusal("budget=10")
    Path("model.py").write_text(MODEL + "# edited\n")
    assert "the file that system.cost names has changed" in refusal()
    Path("a/files.json").unlink()
    stored = dict(np.load("a/evaluations.npz"))
    np.savez("a/evaluations.npz", **stored | {"latent": stored["latent"] + 1})
    assert "proposes other scenarios" in refusal("budget=30")


def test_a_config_of_the_users_own_is_not_taken_for_a_run():
    Path("config.yaml").write_text("seed: 0 # mine\n")
    assert falsify("run", *RANDOM, "out=.", "resume=true") == 2
    assert Path("config.yaml").read_text() == "seed: 0 # mine\n"


def test_a_race_from_before_the_gyms_model_may_resume_with_todays_defaults():
    today = settings("controller=mine.py:Mine")
    stored = stored_form(today.stored())
    stored["system"] |= {"steps": 100, "dt": 0.05, "guide": "nearest"}
    stored["controller"] |= {"beams": 0}
    folder = SimpleNamespace(path=Path("old"), read_config=lambda: stored)
    with pytest.raises(InputError, match=r"system\.steps was 100"):  # Today that is a choice of the user's.
        require_same_settings(folder, today, "No")
    del stored["system"]["model"], stored["controller"]["method"]
    require_same_settings(folder, today, "No")
    stored["system"]["dt"] = 0.02
    with pytest.raises(InputError, match=r"system\.dt was 0\.02"):
        require_same_settings(folder, today, "No")


def test_a_folder_of_format_1_extends_with_other_workers():
    config = old_run("old") / "config.yaml"
    config.write_text(config.read_text().replace("/project", str(Path.cwd())))
    before = np.load("old/evaluations.npz")["ev"]
    assert falsify("run", "out=old", "resume=true", "budget=60", "workers=2", "report=brief") == 0
    after = np.load("old/evaluations.npz")["ev"]
    assert len(after) == 60
    np.testing.assert_array_equal(after[:40], before)


def test_a_resumed_run_with_a_premise_has_the_columns_of_an_unbroken_one():
    Path("model.py").write_text("def simulate(a):\n    return {'time': [0, 1], 'y': a}")
    system = ("system=simulator", "system.simulate=model.py:simulate", "system.inputs={a:[0,1]}")
    words = (*system, "system.requirements='always (y > 0.2 -> y < 0.5)'", "system.isolate=false")
    for more in ("budget=8 out=whole", "budget=4 out=parts", "budget=8 out=parts resume=true"):
        assert falsify("run", *words, "sampler=random", "report=brief", *more.split()) == 0
    assert contents("parts")["failures.csv"] == contents("whole")["failures.csv"]
