"""The whole checked config of a run."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
)

from falsify.core.section import AbsolutePath, Choice, Section

GROUPS = {
    "system": "falsify.systems",
    "controller": "falsify.controllers",
    "ev": "falsify.ev",
    "prior": "falsify.priors",
    "sampler": "falsify.samplers",
}
"""The package that holds the modules of each config group's options."""

FREE_KEYS = ("budget", "workers", "time_limit", "dask")
"""The settings that change no simulation, so that a resumed run may have others."""

ORDERED = (("system", "inputs"), ("ev", "signals"))
"""The settings that name inputs. Their order is that of an EV's columns."""

HERE = "${here}"
"""In a file of settings, a path that starts with this is relative to that file's folder."""

Option = SerializeAsAny[Any]
"""The `Config` of whichever option was chosen."""


class Analysis(Section):
    budget: NonNegativeInt
    scope: Literal["modes", "distinct"]
    trials: Annotated[int, Field(ge=10, le=100_000)]
    dynamics_noise: NonNegativeFloat
    placement_noise: NonNegativeFloat


def _address(value: Any) -> Any:
    if not (found := re.fullmatch(r"((tcp|tls)://)?[^/\s]+:(\d{1,5})", str(value))) or int(found[3]) > 65535:
        raise ValueError("write the scheduler's address as tcp://HOST:PORT or tls://HOST:PORT")
    return value


class Dask(Section):
    scheduler: Annotated[str, BeforeValidator(_address)] | None = None
    upload: tuple[AbsolutePath, ...] = ()
    wait: PositiveFloat = 60.0


class Settings(Section):
    system: Option
    controller: Option = None
    ev: Option
    prior: Option
    sampler: SerializeAsAny[Choice]
    analysis: Analysis
    budget: Annotated[int, Field(ge=1, le=100_000_000)]
    seed: NonNegativeInt
    stop_after: PositiveInt | None
    time_limit: PositiveFloat | None
    gate: bool
    start_from: AbsolutePath | None
    workers: Annotated[int, Field(ge=1, le=1024)] | None
    out: AbsolutePath | None
    dask: Dask = Field(default=Dask(), exclude=True)
    """Never stored: results do not depend on it, and opening a run must not send code to anyone's scheduler."""
    resume: bool = Field(default=False, exclude=True)
    report: Literal["full", "brief"] = Field(default="full", exclude=True)

    def stored(self, *groups: str) -> dict[str, Any]:
        """As they are written to a file: all but `out`, or only these groups."""
        return self.model_dump(mode="json", include=set(groups) or None, exclude={"out"})
