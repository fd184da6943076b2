"""Running a command once, or for each job of a sweep."""

import importlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from falsify.cli.compose import compose, expand, hydra_app, resolve
from falsify.cli.project import with_project_file
from falsify.cli.settings_file import given
from falsify.commands.status import Status, guarded, worst
from falsify.core.runtime import configure_jax
from falsify.store.run_folder import make_folder


def launch(command: str, words: Sequence[str], sweep: bool) -> Status:
    if command in ("run", "estimate"):
        words = with_project_file(words)
    if not sweep:
        return _execute(command, compose(words))
    overrides = expand(words)
    out = given(overrides).get("out")
    with hydra_app(overrides) as app:
        folder = make_folder(Path(out).expanduser() if out else None, "sweep")
        quoted = str(folder).replace("'", r"\'")
        try:
            batches = app.multirun(
                "config", partial(_job, command), [*overrides, f"hydra.sweep.dir='{quoted}'"]
            )
        finally:
            if not any(path.is_dir() for path in folder.iterdir()):  # No job started: leave no trace.
                (folder / "multirun.yaml").unlink(missing_ok=True)
                if not out:
                    folder.rmdir()
    return worst(job.return_value for batch in batches for job in batch)


def _job(command: str, config: DictConfig) -> Status:
    """Returns its status rather than raising, so that the sweep's other jobs still run."""
    job = HydraConfig.get()
    overrides = list(job.overrides.task)
    print(f"\nJob {job.job.num}: {' '.join(word for word in overrides if not word.startswith('out='))}")
    status = guarded(lambda: _execute(command, resolve(config, overrides) | {"out": job.runtime.output_dir}))
    if status == Status.INTERRUPTED:
        raise KeyboardInterrupt
    return status


def _execute(command: str, config: dict[str, Any]) -> Status:
    configure_jax()
    return importlib.import_module(f"falsify.commands.{command}").execute(config)
