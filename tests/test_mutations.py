"""Break a sound system in ordinary ways. No command that can pass a system may then do so.

A seeded sample of the mutations is tried, or all of them with `--exhaustive`, which takes two hours.
"""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import exports
import pytest
import stand_in_gym
from mutations import CONTROL, FMU, IN_WORKERS, KINDS, MUTATIONS, SAMPLED_IN_WORKERS, applies
from workflows import falsify

from falsify import Study

SEARCH = "sampler: {name: random}\nanalysis: {budget: 0}\nreport: brief\n"
LOGGER = """\
import json, sys
from model import simulate
trace = simulate(**json.loads(sys.argv[1]))
print(*trace, sep=",")
for row in zip(*trace.values()):
    print(*row, sep=",")
"""


def write(files):
    for name, text in files.items():
        Path(name).unlink(missing_ok=True)
        if text is not None:
            Path(name).write_text(text)


class Project:
    """It has a suite of old failures, and a run of the sound system that passed its gate."""

    def __init__(self, kind, in_workers):
        self.kind, self._count = KINDS[kind], 0
        # Where the prior holds scenarios that no controller survives, the first envelope sets the standard.
        self._sound = None if kind in ("acc", "acc-program", "mppi") else {"failures": 0, "share": 1}
        place = f"timeout: {1 if self.kind.group == 'system' else 2}" if in_workers else "isolate: false"
        config = self.kind.config.replace("controller: {name: custom", f"controller: {{{place}, name: custom")
        config = (
            config.replace("system:\n", f"system:\n  {place}\n") if self.kind.group == "system" else config
        )
        search = f"budget: {2 if in_workers else 6}\n{SEARCH}"
        self.files = {"control.py": CONTROL, "model.py": self.kind.model, "falsify.yaml": config + search}
        self.files["weights.txt"] = "1"
        self.write({"weights.txt": "0.05"})
        if kind == "fmu":
            Path("Road.py").write_text(FMU)
            subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", "Road.py"], check=True)
        assert falsify("run", "gate=true", *self.more, "out=found") == 1
        assert falsify("suite", "source=found", "count=2", "probes=1", "out=suite") == 0
        self.write({})
        assert falsify("run", "gate=true", *self.more, "out=green") == 0
        Path("old").mkdir()
        for name in [*self.files, *["Road.fmu"] * (kind == "fmu")]:
            shutil.copy(name, "old")

    @property
    def more(self):
        """Few starts in a lane are close enough for a weak brake to matter."""
        return ["budget=30"] * ("name: acc" in self.kind.config)

    def write(self, changes):
        write(self.files | changes)

    def mutate(self, name):
        file, old, new = (MUTATIONS | IN_WORKERS)[name]
        self.write({file: new if old is None else self.files[file].replace(old, new)})

    def status(self, command):
        self._count += 1
        return getattr(self, command)(f"out{self._count}")

    def gate(self, out, *words):
        return falsify("run", "gate=true", *self.more, *words, f"out={out}")

    def resume(self, out):
        shutil.copytree("green", out)
        return self.gate(out, "resume=true")

    def history(self, out):
        return self.gate(out, "history=green", "sampler=auto", "sampler.chains=1")

    def sweep(self, out):
        return self.gate(out, "-m", "seed=2,3")

    def replay(self, out):
        return falsify("replay", "source=suite", f"out={out}")

    def what_if(self, out):
        return falsify("replay", "source=suite", "noise_seed=7", f"out={out}")

    def estimate(self, out):
        return falsify("estimate", "gate=true", *self.more, f"out={out}")

    def diff(self, out):
        return falsify("diff", "old=old", "budget=30", f"out={out}")

    def explain(self, out):
        """It has no gate, so its pass is an envelope as wide and as clean as the sound system's."""
        if status := falsify("explain", "source=green", "budget=60", f"out={out}"):
            return status
        envelope = json.loads(Path(out, "explain.json").read_text())["envelope"]
        if not envelope or not envelope["draws"]:
            return 1
        self._sound = sound = self._sound or envelope
        return int(envelope["failures"] > sound["failures"] or envelope["share"] < sound["share"])

    def lap(self, out):
        return falsify("lap", f"out={out}")

    def check(self, out):
        Path(f"{out}-logs").mkdir()
        for gap in (20, 30):
            self.log({"gap": gap, "speed": 20}, f"{out}-logs/{gap}.csv")
        return falsify("check", f"logs={out}-logs", f"out={out}")

    def study(self, out):
        if status := falsify("ask", "count=2", f"out={out}"):
            return status
        for trial in Study(out=out).open_trials():
            self.log(trial.inputs, "log.csv")
            falsify("tell", f"id={trial.id}", "log=log.csv", f"out={out}")
        return falsify("study", "gate=true", f"out={out}")

    def log(self, inputs, path):
        """As a shell's `> path` would, which leaves a file whatever happens."""
        with Path(path).open("w") as file:
            subprocess.run([sys.executable, "-SBc", LOGGER, json.dumps(inputs)], stdout=file, check=False)


GATES = ("gate", "replay", "resume")
FURTHER = ("history", "sweep", "what_if", "estimate", "diff", "explain")
PARTICULAR = {"simulator": ("check", "study"), "mppi": ("lap",), "gym-racer": ("lap",)}
NEVER_HERE = ("fmu", "acc-program")
"""An FMU made by pythonfmu corrupts the process in which it fails, and a program is a process."""
ONLY_EXHAUSTIVE = ("acc", "mppi-disturbed", "gym-racer", "gymnasium-disturbed")
READS_NO_SETTINGS = ("explain",)
"""These use the settings that were stored, so a change to falsify.yaml breaks nothing for them."""
BESIDE_THE_LOGS = ("slower reaction", "mistyped file")
"""Logs come from the user's own script, which reads no falsify.yaml."""


def breaks(name, command):
    if command in READS_NO_SETTINGS:
        return (MUTATIONS | IN_WORKERS)[name][0] != "falsify.yaml"
    if command == "check" and name in ("mistyped input", "mistyped range"):
        return False
    return command not in ("check", "study") or name not in BESIDE_THE_LOGS


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("in_workers", [False, True], ids=["here", "in workers"])
@pytest.mark.parametrize("kind", KINDS)
def test_only_the_sound_system_passes(kind, in_workers, request):
    everything = request.config.getoption("--exhaustive")
    if kind in NEVER_HERE and not in_workers:
        pytest.skip("It always runs in a process of its own.")
    if not everything and (kind not in SAMPLED_IN_WORKERS if in_workers else kind in ONLY_EXHAUSTIVE):
        pytest.skip("needs --exhaustive")
    mutations = IN_WORKERS | MUTATIONS if kind in NEVER_HERE else IN_WORKERS if in_workers else MUTATIONS
    rng = random.Random(kind)
    further = FURTHER + PARTICULAR.get(kind, ()) if everything or kind == "simulator" else ()
    commands = GATES + tuple(c for c in further if not (in_workers and c in ("check", "study")))
    trials = [(name, c) for name in mutations if applies(kind, name) for c in commands if breaks(name, c)]
    if not everything:
        trials = [rng.choice([trial for trial in trials if trial[1] == command]) for command in commands]
    project = Project(kind, in_workers)
    assert {command: project.status(command) for command in commands[1:]} == dict.fromkeys(commands[1:], 0)
    statuses = {}
    for name, command in trials:
        project.mutate(name)
        statuses[name, command] = project.status(command)
    # Status 70, a fault of falsify's own, is no answer either.
    assert {trial: status for trial, status in statuses.items() if status not in (1, 2, 3)} == {}


@pytest.mark.exhaustive
def test_only_the_sound_racer_passes_a_drive(tmp_path, monkeypatch):
    stand_in_gym.install(monkeypatch, tmp_path / "site")
    files = {"control.py": CONTROL, "model.py": KINDS["mppi"].model, "weights.txt": "1"}
    mutations = {name: change for name, change in (MUTATIONS | IN_WORKERS).items() if applies("mppi", name)}
    source, statuses = f"source='{exports.race() / 'control_0'}'", {}
    for name, (file, old, new) in ({"sound": ("weights.txt", None, "1")} | mutations).items():
        if file in files:
            write(files | {file: new if old is None else files[file].replace(old, new)})
            words = ("controller=model.py:Racer", "timeout=5", "report=brief", f"out=out{len(statuses)}")
            statuses[name] = falsify("drive", source, *words)
    assert {name: status for name, status in statuses.items() if status not in (1, 2, 3)} == {"sound": 0}
