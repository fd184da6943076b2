"""Running a command once, or for each job of a sweep."""

import importlib
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from falsify.cli.compose import compose, expand, hydra_app, quoted, resolve
from falsify.cli.help import COMMANDS, root_config
from falsify.cli.project import with_project_file
from falsify.cli.settings_file import given, given_path
from falsify.commands.status import Status, guarded, worst
from falsify.core.errors import InputError
from falsify.core.runtime import configure_jax
from falsify.store.run_folder import make_folder


def launch(command: str, words: Sequence[str], sweep: bool) -> Status:
    if command in ("run", "estimate"):
        words = with_project_file(words)
    if not sweep:
        return _execute(command, _compose(command, words))
    overrides, root = expand(words), root_config(command)
    out, jobs = given_path(overrides, "out"), None
    with hydra_app(overrides, root) as app:
        if COMMANDS[command].stored:
            # Each job's source decides which keys it has, so Hydra is given only the jobs' numbers.
            jobs = _split([word for word in overrides if not _for_hydra(word)])
            overrides = [*filter(_for_hydra, overrides), f"+job=range({len(jobs)})"]
        folder = make_folder(Path(out).expanduser() if out else None, "sweep")
        try:
            batches = app.multirun(
                root, partial(_job, command, jobs), [*overrides, f"hydra.sweep.dir={quoted(folder)}"]
            )
        finally:
            if not any(path.is_dir() for path in folder.iterdir()):  # No job started: leave no trace.
                (folder / "multirun.yaml").unlink(missing_ok=True)
                if not out:
                    folder.rmdir()
    return worst(job.return_value for batch in batches for job in batch)


def _for_hydra(word: str) -> bool:
    return word.lstrip("+~").startswith(("hydra.", "hydra/"))


def _split(overrides: list[str]) -> list[list[str]]:
    return BasicSweeper.split_arguments(OverridesParser.create().parse_overrides(overrides), None)[0]


def _compose(command: str, words: Sequence[str]) -> dict[str, Any]:
    if COMMANDS[command].stored:
        from falsify.commands.source import locate

        if "config" in given(words):
            raise InputError(
                f"`falsify {command}` reads the config of its source. Drop config=, and use source=DIR."
            )
        named = given_path(expand(words), "source")
        source = locate(named)
        if not named:
            print(f"Reading the newest run, {source}.", file=sys.stderr)
        words = [*words, f"source={quoted(source)}", f"config={quoted(source / 'config.yaml')}"]
    return compose(words, root_config(command))


def _job(command: str, jobs: list[list[str]] | None, config: DictConfig) -> Status:
    """Returns its status rather than raising, so that the sweep's other jobs still run."""
    job = HydraConfig.get()
    words = jobs[config.job] if jobs else list(job.overrides.task)
    print(f"\nJob {job.job.num}: {' '.join(word for word in words if not word.startswith('out='))}")
    composed = partial(_compose, command, words) if jobs else partial(resolve, config, words)
    status = guarded(lambda: _execute(command, composed() | {"out": job.runtime.output_dir}))
    if status == Status.INTERRUPTED:
        raise KeyboardInterrupt
    return status


def _execute(command: str, config: dict[str, Any]) -> Status:
    configure_jax()
    return importlib.import_module(f"falsify.commands.{command}").execute(config)
