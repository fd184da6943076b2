"""The whole checked config of a run."""

import os
import re
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
)

from falsify.core.environment import Unresolved, escaped, fingerprint
from falsify.core.nested import KeyPath, leaves, mapped
from falsify.core.section import AbsolutePath, Choice, Section, setting

FREE_KEYS = ("budget", "workers", "lookahead", "time_limit", "dask")
"""The settings that change no stored result, so that a resumed run may have others."""

ORDERED: tuple[KeyPath, ...] = (("system", "inputs"), ("ev", "signals"), ("disturbances",))
"""The settings that name inputs. Their order is that of an EV's columns."""

TESTED = ("system", "controller", "ev", "disturbances")
"""The settings that a scenario's result depends on."""

RECORDED = ("origin", "references", "variables", "environment")
"""What falsify notes about the settings. They are not the user's to set."""

HERE = "${here}"
"""In a file of settings, a path that starts with this is relative to that file's folder."""

OUT = "The folder for the results. The default is a new one in outputs/."

Option = SerializeAsAny[Any]
"""The `Config` of whichever option was chosen."""


class Analysis(Section):
    budget: NonNegativeInt = setting(0, "Simulations spent after the search on classifying failures.")
    scope: Literal["modes", "distinct"] = setting(
        "modes", "Classify one of each mode, or all distinct failures."
    )
    causes: bool | None = setting(
        None, "Whether `run` looks briefly for causes. By default it does if simulations are cheap."
    )
    trials: int | None = setting(
        None,
        "The fresh seeds behind each likelihood. By default 20, 40 or 100, as the answer needs.",
        ge=10,
        le=100_000,
    )
    dynamics_noise: NonNegativeFloat = setting(1.0, "The strength of the disturbances to the dynamics.")
    placement_noise: NonNegativeFloat = setting(
        0.1, "The standard error in placing an obstacle, in its radii."
    )


def _address(value: Any) -> Any:
    if not (found := re.fullmatch(r"((tcp|tls)://)?[^/\s]+:(\d{1,5})", str(value))) or int(found[3]) > 65535:
        raise ValueError("write the scheduler's address as tcp://HOST:PORT or tls://HOST:PORT")
    return value


class Dask(Section):
    scheduler: Annotated[str, BeforeValidator(_address)] | None = setting(
        None, "A Dask scheduler that runs your own system's simulations: tcp://HOST:PORT."
    )
    upload: tuple[AbsolutePath, ...] = setting(
        [], "Data that your code reads. The code itself is sent anyway."
    )
    wait: PositiveFloat = setting(60.0, "How long to wait while the scheduler has no worker [s].")


class Origin(Section):
    """Where a run's settings came from, so that they can be read from there again."""

    project: str | None = None
    """The working folder. None if no setting depends on it."""
    inside: bool = False
    """Whether the results were written inside it, and so are copied and moved with it."""
    config: str | None = None
    """The file of settings."""
    standalone: bool = False
    """Whether the run was kept apart from the project's falsify.yaml, as by `config=null`."""
    options: tuple[str, ...] = ()
    """The overrides that chose options, such as `system=motorway` and `+experiment=wet`."""
    overrides: dict[str, str | None] = Field(default_factory=dict)
    """The keys set on the command line, each with a digest of what the user's files said of it, if anything."""


class FromEnvironment(NamedTuple):
    """A setting that reads an environment variable."""

    path: tuple[Any, ...]
    written: Any
    """In OmegaConf's syntax."""
    value: Any


class Settings(Section):
    system: Option
    controller: Option = None
    ev: Option
    prior: Option
    sampler: SerializeAsAny[Choice]
    disturbances: dict[str, Option] | None = setting(
        None, "Delay, noise, low grip and the like, by name. Each is searched as an input is."
    )
    analysis: Analysis = Field(default_factory=Analysis)
    budget: int = setting(1000, "The simulations that the search may spend.", ge=1, le=100_000_000)
    seed: NonNegativeInt = setting(0, "The same settings and seed give the same results.")
    stop_after: PositiveInt | None = setting(None, "End at this many failures.")
    time_limit: PositiveFloat | None = setting(None, "End after this many seconds of searching.")
    gate: bool = setting(False, "Exit with status 1 on a failure, and 3 if the system was not seen to pass.")
    start_from: AbsolutePath | None = setting(
        None, "A run with fewer obstacles, whose failures start this one."
    )
    history: AbsolutePath | None = setting(
        None,
        "Earlier runs, or a table of inputs and `cost`. They guide the search, and are never its findings.",
    )
    workers: int | None = setting(
        None,
        "Simulations at once. The default is all cores for compiled code or a racer in Python, and else one.",
        ge=1,
        le=1024,
    )
    lookahead: int | None = setting(
        None,
        "Scenarios proposed while results are due. The default is twice the workers, or 0 for one worker.",
        ge=0,
        le=1_000_000,
    )
    out: AbsolutePath | None = setting(None, OUT)
    resume: bool = setting(
        False, "Carry on in `out`, or in the newest run. A larger budget extends it.", exclude=True
    )
    report: Literal["full", "brief"] = setting("full", "With brief, one line and no pictures.", exclude=True)
    dask: Dask = Field(default_factory=Dask, exclude=True)
    """Never stored: `lookahead` has its one effect on results, and opening a run must not send code to a scheduler."""
    origin: Origin | None = Field(default=None, exclude=True)
    references: tuple[FromEnvironment, ...] = Field(default=(), exclude=True, repr=False)
    variables: dict[str, str] = Field(default_factory=dict, exclude=True, repr=False)
    """The environment variables that the settings read, with their values."""
    environment: tuple[str, ...] = Field(default=(), exclude=True)
    """The names of those that results depend on."""

    def stored(self, *groups: str) -> dict[str, Any]:
        """As they are written to a file: all but `out`, or only these groups.

        A setting that reads an environment variable is an `Unresolved`. A whole run also has a fingerprint
        of each variable. A run and a suite, which `replay` reads and which have a prior, have their origin.
        """
        stored = self.model_dump(mode="json", include=set(groups) or None, exclude={"out"})
        for reference in self.references:
            _put_back(stored, reference)
        if self.environment and not groups:
            stored["environment"] = {
                name: fingerprint(name, self.variables[name]) for name in self.environment
            }
        if not self.origin or "prior" not in stored:
            return stored
        stored["origin"] = self._stored_origin(self.origin, stored)
        if not groups or not self.origin.project:
            return stored
        prefix = escaped(self.origin.project) + os.sep

        def relative(text: str) -> str:
            """A suite cannot make a path relative that has a variable in it."""
            return Unresolved(text.removeprefix(prefix)) if isinstance(text, Unresolved) else text

        return dict(mapped(stored, relative))

    def _stored_origin(self, origin: Origin, stored: dict[str, Any]) -> dict[str, Any]:
        texts = (value for _, value in leaves(stored) if isinstance(value, str))
        own_options = origin.project and any(Path(origin.project, "conf").glob("*/*.yaml"))
        # Code is named with a colon, and so is an environment variable.
        needed = (
            origin.config or own_options or any(":" in text or Path(text).is_absolute() for text in texts)
        )
        project = origin.project if needed else None
        return origin.model_dump(mode="json") | {
            "project": project,
            "inside": bool(project and (self.out or Path.cwd()).resolve().is_relative_to(project)),
            "overrides": {
                key: was for key, was in origin.overrides.items() if key.partition(".")[0] in stored
            },
        }


def inputs_section(keys: KeyPath) -> KeyPath:
    """Which of `ORDERED` these keys lie in. Empty if none."""
    return next((section for section in ORDERED if keys[: len(section)] == section), ())


def _put_back(stored: dict[str, Any], reference: FromEnvironment) -> None:
    """Unless the setting has been given another value since, as by a repair."""
    *parents, last = reference.path
    with suppress(LookupError, TypeError):
        section = reduce(getitem, parents, stored)
        if section[last] == reference.value:
            section[last] = mapped(reference.written, Unresolved)
