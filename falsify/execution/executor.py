"""Where a user's code runs: in this process, in others, or on a Dask cluster."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from falsify.core.errors import InputError
from falsify.core.reference import is_live
from falsify.core.settings import Dask, Settings
from falsify.execution.place import Place
from falsify.execution.workers import InProcess, Pool, Worker, Workers

OVERTIME = 10.0
"""The seconds by which one simulation may outlast `time_limit`."""


class Executor(NamedTuple):
    workers: int | None
    """0 is this process. None is one other, or all of a cluster's threads."""
    timeout: float | None = None
    dask: Dask | None = None
    place: Place | None = None
    """Where its processes start, whenever they do. The default is wherever this process then is."""

    def pool(self, job: Any) -> Pool:
        if self.workers == 0:
            return InProcess(job)
        if self.dask is None:
            count = self.workers or 1
            if count > 1:
                return Workers(job, count, self.timeout, self.place)
            return Worker(job, self.timeout, place=self.place)
        from falsify.execution.cluster import Cluster  # Dask is an extra.

        return Cluster(job, self.dask, self.workers, self.timeout)

    def call(self, function: Callable[..., Any], references: Sequence[str]) -> Any:
        """What a function of these references returns there. Raises `InputError` if that goes wrong."""
        job = SimpleNamespace(start=partial(function, *references))  # It is done once it has started.
        with closing(self.pool(job)) as pool:
            return pool.start()


def choose_executor(
    group: str, settings: Settings, references: Sequence[str], workers: int | None
) -> Executor:
    """For the user's code in this group of the settings, which has a `timeout` and `isolate`.

    An object that the Python API was given runs where it is, unless a setting needs processes.
    """
    config = getattr(settings, group)
    needed = config.timeout or (workers or 1) > 1 or settings.dask.scheduler
    if needed and not config.isolate:
        raise InputError(
            f"{group}.timeout, workers and dask.scheduler need processes. Drop them, or drop {group}.isolate=false."
        )
    if not config.isolate or (not needed and any(map(is_live, references))):
        return Executor(workers=0)
    # Without a timeout, a simulation that hangs would outlast `time_limit`.
    timeout = config.timeout or (settings.time_limit and settings.time_limit + OVERTIME)
    return Executor(workers, timeout, settings.dask if settings.dask.scheduler else None, Place.current())
