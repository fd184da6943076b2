"""Where a user's code runs: in this process, in others, or on a Dask cluster."""

from dataclasses import replace
from typing import NamedTuple

from falsify.core.settings import Dask
from falsify.core.user_code import pack
from falsify.systems.blackbox.job import Job
from falsify.systems.blackbox.workers import InProcess, Pool, Workers


class Place(NamedTuple):
    workers: int | None
    """0 is this process. None is one other, or all of a cluster's threads."""
    timeout: float | None = None
    dask: Dask | None = None

    def pool(self, job: Job) -> Pool:
        if self.workers == 0:
            return InProcess(job)
        job = replace(job, provided=pack(job.simulator.references()))
        if self.dask is None:
            return Workers(job, self.workers or 1, self.timeout)
        from falsify.systems.blackbox.cluster import Cluster  # Dask is an extra.

        return Cluster(job, self.dask, self.workers, self.timeout)
