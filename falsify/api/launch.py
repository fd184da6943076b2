"""From a command's overrides to its result: what the command line and the Python functions have in common."""

import importlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from falsify.api.drive import DriveJob, configure_drive
from falsify.api.study_commands import StudyJob, configure_study_command
from falsify.api.versions import DiffJob, configure_diff
from falsify.commands.results import Result
from falsify.commands.settings import OF_A_RUN, OF_A_STUDY, SEARCHES
from falsify.commands.source import Source
from falsify.config.basis import Basis
from falsify.config.job import Job, Say, configure, configure_resuming, say
from falsify.config.overrides import Override, given, parse, with_out
from falsify.config.settings_file import OPTIONS
from falsify.core.environment import unescaped
from falsify.core.errors import InputError
from falsify.core.nested import get, mapped, put
from falsify.execution.runtime import configure_jax
from falsify.requirements.gate import Gate


def launch(
    command: str, overrides: Sequence[str | Override], objects: Mapping[str, Any] | None = None
) -> Result:
    return execute(replace(one_job(command, overrides), objects=objects or {}))


def one_job(command: str, overrides: Sequence[str | Override]) -> Job:
    parsed = with_out(
        parse(_inputs_gathered(overrides) if command in ("replay", "tell") else overrides), "hydra.run.dir"
    )
    for key in given(parsed):
        if key.replace("/", ".").startswith(("hydra.launcher", "hydra.sweep", "hydra.job.env")):
            raise InputError(f"{key} has an effect only on a sweep. Add -m.")
    resuming = command in SEARCHES and given(parsed).get("resume") is True
    return configure_resuming(command, parsed) if resuming else job_of(command, parsed)


def job_of(command: str, overrides: Sequence[Override], say: Say = say) -> Job:
    if command == "diff":
        return configure_diff(overrides)
    if command == "drive":
        return configure_drive(overrides)
    if command in OF_A_STUDY:
        return configure_study_command(command, overrides)
    return configure(command, parse(_inputs_gathered(overrides)) if command == "replay" else overrides, say)


def _inputs_gathered(overrides: Sequence[str | Override]) -> list[str | Override]:
    """Each `input.NAME` joins one mapping, since a name such as `wind[2]` or `contact.e` is no path of keys."""
    others, inputs = list[str | Override](), {}
    for item in overrides:
        key, equals, text = item.partition("=") if isinstance(item, str) else (item.key, "=", "")
        if equals and (name := key.lstrip("+")).startswith("input."):
            (override,) = parse([f"input={text}" if isinstance(item, str) else item])
            inputs[name.removeprefix("input.")] = override.value
        else:
            others.append(item)
    return [*others, Override("input", inputs, "+")] if inputs else others


def execute(job: Job) -> Result:
    """Settings are checked before the command is imported, which takes seconds."""
    configure_jax()
    if isinstance(job, DiffJob | DriveJob | StudyJob):
        return job.execute()
    settings, options = job.checked()
    if job.command == "replay" and job.basis and job.basis.unplaced:
        _refuse_doubtful_pass(job, job.basis)
    command = getattr(importlib.import_module(f"falsify.commands.{job.command}"), job.command)
    with job.in_project():
        source = (
            Source.open(Path(job.config["source"]), settings, job.command == "replay")
            if job.command in OF_A_RUN
            else None
        )
        if job.basis:
            say(job.basis.describe(settings, source.settings if source else settings))
        return command(source, options) if source else command(*filter(None, (settings, options)))


def _refuse_doubtful_pass(job: Job, basis: Basis) -> None:
    """A replay must not pass only because a setting that was typed for the run is taken for a deleted one."""
    as_stored = replace(job, config=deepcopy(job.config))
    for keys in basis.unplaced:
        put(as_stored.config, keys, mapped(get(basis.stored, keys), unescaped))
    listed, file = ", ".join(".".join(keys) for keys in basis.unplaced), Path(basis.files[0])
    say(f"Checking whether the stored {listed} would change the result.")
    if _replayed(as_stored) == Gate.FAILED and _replayed(job) == Gate.PASSED:
        choice = f"system={file.stem}" if file.parent == OPTIONS / "system" else f"config={file}"
        raise InputError(
            f"{job.config['source']} fails with its stored {listed}, and passes with {file}, which leaves "
            f"that out. If it still holds, write it there or type it here. If you removed it, add {choice}."
        )


def _replayed(job: Job) -> Gate | None:
    """None if the settings do not fit."""
    from falsify.commands.replay import judge

    try:
        settings, options = job.checked()
        with job.in_project():
            replayed = judge(Source.open(Path(job.config["source"]), settings, may_add=True), options)
    except InputError:
        return None
    if replayed.interrupted:
        raise KeyboardInterrupt
    return replayed.decision.gate
