"""`controller=program`: a long-lived process in lockstep, which answers each line of JSON with one."""

import atexit
import json
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from falsify.closed_loop.custom import Custom
from falsify.closed_loop.settings import FIRST_ANSWER, ProgramControllerConfig
from falsify.core.controller import Observation, Signature
from falsify.core.errors import InputError
from falsify.core.nested import KeyPath, replaced
from falsify.execution.executable import located
from falsify.execution.workers import MAX_MESSAGE, SimulationError, exit_cause

LONGEST_LINE = 1 << 16
EXIT_SECONDS = 1.0


class Process:
    """After any fault it is ended, so that a late answer is never taken for that of a later step."""

    def __init__(self, command: list[str], folder: Path) -> None:
        # A file, since a full pipe would block the program.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        pipe = subprocess.PIPE
        self._process: Any = subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=self._log, cwd=folder
        )
        assert self._process.stdin
        os.set_blocking(self._process.stdin.fileno(), False)
        atexit.register(self.close)

    @property
    def closed(self) -> bool:
        return bool(self._log.closed)

    def exchange(self, line: bytes, seconds: float) -> bytes:
        """All that it prints up to the end of a line, which may be more than one line."""
        deadline, answer, process = time.monotonic() + seconds, b"", self._process
        try:
            while line or not answer.endswith(b"\n"):
                left = max(deadline - time.monotonic(), 0)
                said, heard, _ = select.select([process.stdout], [process.stdin] if line else [], [], left)
                if not (left and (said or heard)):
                    raise self.fault(
                        f"gave no answer in {seconds:g} s. It must end each with a newline and flush its "
                        "output. If it is only slow, raise controller.step_timeout"
                    )
                if heard:
                    line = line[process.stdin.write(line) or 0 :]
                if said:
                    if not (part := process.stdout.read(LONGEST_LINE)):
                        raise BrokenPipeError
                    if len(answer := answer + part) > LONGEST_LINE:
                        raise self.fault(f"printed a line of over {LONGEST_LINE:,} bytes")
        except BrokenPipeError:
            with suppress(subprocess.TimeoutExpired):
                process.wait(EXIT_SECONDS)
            code = process.returncode
            raise self.fault(
                "closed its pipes" if code is None else f"ended with {exit_cause(code)}"
            ) from None
        return answer

    def fault(self, what: str) -> SimulationError:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - MAX_MESSAGE // 2))
        said = self._log.read().decode(errors="replace").strip()
        self._process.kill()
        self.close()
        return SimulationError(f"{said}\nThe controller's program {what}.".lstrip())

    def close(self) -> None:
        """The end of its input asks it to exit."""
        atexit.unregister(self.close)
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_SECONDS)
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        self._log.close()


@dataclass(eq=False)
class Factory:
    """Keeps one process for all scenarios, and starts another after a fault."""

    config: ProgramControllerConfig
    setup: Any
    parts: tuple[str, ...]
    """The answer's keys for the numbers of the action. With none, it has them as `action`."""
    shape: tuple[int, ...]
    _process: Process | None = field(default=None, init=False)
    source = "program"

    def __call__(self, tuned: dict[KeyPath, float]) -> "Program":
        return Program(self, replaced(self.config.params, tuned))

    def check(self) -> None:
        self._command()

    def close(self) -> None:
        if self._process and not self._process.closed:
            self._process.close()

    def ask(self, message: dict[str, Any], constants: Mapping[str, Any]) -> Any:
        """The action. A new process is told the `setup` too, with the observations that are `constants`."""
        seconds = self.config.step_timeout
        if self._process is None or self._process.closed:
            self._process, seconds = Process(self._command(), self.config.folder), FIRST_ANSWER * seconds
            message = message | {"setup": _plain(self.setup) | dict(constants)}
        line = self._process.exchange(to_json(message, fallback=_plain) + b"\n", seconds)
        try:
            return self._action(json.loads(line), message["step"])
        except (ValueError, TypeError, LookupError, RecursionError, OverflowError):
            keys = ", ".join(f'"{key}": ...' for key in self.parts or ("action",))
            raise self._process.fault(
                f'must answer with one line, {{"step": {message["step"]}, {keys}}}, and log to standard error. '
                f"It printed {line[:200].decode(errors='replace')!r}"
            ) from None

    def _action(self, answer: Any, step: int) -> Any:
        action = [answer[part] for part in self.parts] if self.parts else answer["action"]
        numbers = action if isinstance(action, list) else [action]
        if answer["step"] != step or any(type(number) not in (int, float) for number in numbers):
            raise ValueError
        return np.reshape(np.array(numbers, dtype=float), self.shape)

    def _command(self) -> list[str]:
        if not (folder := self.config.folder).is_dir():
            raise InputError(f"controller.folder={folder} is not a folder.")
        return located(self.config.command, folder, "controller")


@dataclass
class Program:
    """One scenario's controller. Its memory is what the next message says besides the observation."""

    factory: Factory
    params: dict[str, Any]

    def __reduce__(self) -> Any:
        raise TypeError("A program's memory cannot be copied.")

    def reset(self, seen: Observation) -> dict[str, Any]:
        return {"reset": True, "seed": int(seen["key"][0]), "params": self.params}

    def step(self, memory: dict[str, Any], seen: Observation) -> tuple[Any, dict[str, Any]]:
        constants = {name: seen[name] for name in seen.keys() & {"scan_angles"}}
        message = {
            name: np.asarray(x).tolist() for name, x in seen.items() if name not in ("key", *constants)
        }
        return self.factory.ask(memory | message, constants), {"reset": False}


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return {name: _plain(item) for name, item in value._asdict().items()}
    if is_dataclass(value):
        return {x.name: _plain(getattr(value, x.name)) for x in fields(value)}
    return value.tolist() if hasattr(value, "tolist") else value


def build(config: ProgramControllerConfig, setup: Any, parts: tuple[str, ...] = ()) -> Custom:
    shape = setup.action_shape if isinstance(setup, Signature) else (2,)
    (factory := Factory(config, setup, parts, shape)).check()
    return Custom({}, factory, False, shape)
