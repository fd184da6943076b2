"""Running a sweep's jobs with one of Hydra's launchers, such as joblib or submitit."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext

from falsify.commands.settings import SEARCHES
from falsify.commands.status import Status
from falsify.config.compose import draft, named_file, refuse_ignored
from falsify.config.options import chooses, compose_options, hydra_config
from falsify.config.overrides import Override, given
from falsify.core.environment import escaped
from falsify.core.errors import InputError
from falsify.core.nested import get, leaves


def for_hydra(command: str, overrides: Sequence[Override]) -> tuple[list[Override] | None, Override | None]:
    """The overrides that choose a launcher, or None to run the jobs here, and `hydra.sweep.dir` as `out`.

    An option or an experiment of the user's may set either.
    """
    own = [override for override in overrides if override.key.startswith("hydra")]
    chosen = [item for item in overrides if command in SEARCHES and chooses(item) and item not in own]
    file = named_file(overrides) if command in SEARCHES else None
    settings = draft([*chosen, *own], [file] if file else [])
    settings.set_values(own)
    choices = compose_options([*chosen, *filter(chooses, own)]).choices
    refuse_ignored(hydra := settings.tree.get("hydra", {}))
    here = choices["hydra/launcher"] == "basic"
    for key in (".".join(keys) for keys, _ in leaves({"hydra": hydra})):
        if key == "hydra.sweep.subdir" or (key == "hydra.run.dir" and key in given(own)):
            raise InputError(f"{key} has no effect on a sweep: job N writes the folder N in out=DIR.")
        if here and key.startswith(("hydra.launcher.", "hydra.job.env")):
            raise InputError(f"{key} has an effect only under a launcher. Choose one: hydra/launcher=joblib.")
    if choices["hydra/sweeper"] != "basic" or "params" in hydra.get("sweeper", {}):
        raise InputError("Give the values to sweep on the command line: Hydra's sweepers are not used.")
    folder = get(hydra, ("sweep", "dir"))
    return None if here else [*chosen, *own], Override("out", folder) if isinstance(folder, str) else None


def launch_jobs(
    overrides: Sequence[Override], run: Callable[[int], Status], count: int, folder: Path
) -> list[Status]:
    """The launcher only numbers the jobs."""
    place = Override("hydra.sweep.dir", json.dumps(escaped(str(folder)), ensure_ascii=False))
    with hydra_config([*overrides, place]) as config:
        # A launcher reports to callbacks, and the base class does nothing on any of them.
        context = HydraContext(GlobalHydra.instance().config_loader(), cast(Any, Callback()))
        launcher = Plugins.instance().instantiate_launcher(context, partial(_numbered, run), config)
        if logs := config.hydra.launcher.get("submitit_folder"):
            print(f"Waiting for the jobs. Their output goes to {logs.removesuffix('/%j')}", flush=True)
        try:
            returns = launcher.launch([list(config.hydra.overrides.task)] * count, initial_job_idx=0)
            return [job.return_value for job in returns]
        except Exception as error:
            raise OSError(
                f"The launcher stopped: {str(error).strip()}\nWhat the jobs had saved is in {folder}."
            ) from error


def _numbered(run: Callable[[int], Status], _config: Any) -> Status:
    return run(HydraConfig.get().job.num)
