"""`system=program`: an executable, run once for each scenario, with JSON on standard input and output."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from falsify.core.errors import InputError
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.ev.waveform import Waveform
from falsify.execution.bundle import Dependencies, Relocate
from falsify.execution.executable import located
from falsify.execution.workers import MAX_MESSAGE, SimulationError, exit_cause
from falsify.requirements.judge import Judge
from falsify.simulators.black_box import BlackBox
from falsify.simulators.inputs import build_space
from falsify.simulators.job import Job, Simulator
from falsify.simulators.settings import ProgramConfig

MAX_OUTPUT = 256 << 20


@dataclass
class Program(Simulator):
    command: list[str]
    folder: Path

    def start(self) -> bool:
        self._command = located(self.command, self.folder, "system")
        return True

    def dependencies(self) -> Dependencies:
        """The files in its folder that the command names. A link is left out: it is likely an interpreter."""
        paths = (self.folder / word for word in self.command)
        inside = (path for path in paths if path.is_relative_to(self.folder))
        files = [path for path in inside if os.path.isfile(path) and not path.is_symlink()]  # noqa: PTH113
        return Dependencies(files=files, folders=[self.folder])

    def relocated(self, relocate: Relocate) -> Self:
        command = [relocate(x) if Path(x).is_relative_to(self.folder) else x for x in self.command]
        return replace(self, command=command, folder=Path(relocate(str(self.folder))))

    def __call__(self, inputs: Any, seed: int) -> Any:
        content = {"inputs": inputs, "seed": seed} | ({"kwargs": self.kwargs} if self.kwargs else {})
        # Files, not pipes, for what we do not read at once: a full pipe would block the program.
        with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as log:
            request.write(as_json(content).encode() + b"\n")
            request.seek(0)
            with subprocess.Popen(
                self._command, stdin=request, stdout=subprocess.PIPE, stderr=log, cwd=self.folder
            ) as run:
                assert run.stdout is not None
                reply = run.stdout.read(MAX_OUTPUT + 1)
                if len(reply) > MAX_OUTPUT:
                    run.kill()
                    raise SimulationError(
                        f"The program wrote over {MAX_OUTPUT >> 20} MB. Record fewer samples."
                    )
            if run.returncode:
                log.seek(max(0, log.seek(0, os.SEEK_END) - MAX_MESSAGE))
                said = log.read().decode(errors="replace").strip()
                raise SimulationError(
                    f"{said}\nThe program ended with {exit_cause(run.returncode)}.".lstrip()
                )
        try:
            return from_json(reply)
        except (ValueError, RecursionError) as error:
            raise SimulationError(
                f"The program must print one JSON value, and its logs to standard error. It printed "
                f"{reply[:200].decode(errors='replace')!r}: {error}."
            ) from error


def as_json(scenario: dict[str, Any]) -> str:
    return json.dumps(scenario, default=_encode)


def from_json(text: str | bytes) -> Any:
    return json.loads(text, object_pairs_hook=_unique)


def _encode(value: Any) -> Any:
    if isinstance(value, Waveform):
        return {"time": value.times, "values": value.values, "interpolation": value.interpolation}
    return value.tolist()


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(content := dict(pairs)) < len(pairs):
        raise ValueError("a key is there twice")
    return content


def build(config: ProgramConfig, settings: Settings) -> System:
    if not config.folder.is_dir():
        raise InputError(f"system.folder={config.folder} is not a folder.")
    judge = Judge.parse(config.requirements, config.threshold)
    program = Program(config.command, config.folder, kwargs=config.kwargs or {})
    return BlackBox.of(Job(program, build_space(config, settings), judge), settings)
