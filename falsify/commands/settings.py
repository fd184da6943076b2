"""The commands' own settings. Those of a search are `falsify.core.settings.Settings`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, model_validator

from falsify.analysis.difference.settings import DiffOptions
from falsify.analysis.explanation.settings import ExplainOptions
from falsify.commands.init_settings import InitOptions
from falsify.core.section import AbsolutePath, Section, setting
from falsify.core.settings import OUT, Settings
from falsify.export.settings import DriveOptions, Request, ScoreOptions
from falsify.logs.settings import CheckOptions

SEARCHES = ("run", "estimate")
"""The commands that record a search, which can be resumed and compared. They have no settings of their own."""
OF_A_SYSTEM = (*SEARCHES, "lap")
"""Those that choose a system and its options, from the project's file and the command line."""
OF_A_RUN = ("suite", "deploy", "replay", "repair", "explain")
"""Those that start from the settings of the run that `source` names."""
OF_TODAY = ("replay", "repair")
"""Those of them that read the project's files again."""
OF_A_STUDY = ("ask", "tell", "study")
UNSWEPT = ("compare", "init", "drive", *OF_A_STUDY)
"""The commands that take no `-m`."""

Ids = Annotated[
    Annotated[list[StrictInt], Field(min_length=1)] | None,
    BeforeValidator(lambda value: [value] if type(value) is int else value),
]
_Folders = Annotated[
    list[AbsolutePath] | None,
    BeforeValidator(lambda value: value if value is None or isinstance(value, list) else [value]),
]


class ConfigFile(Section):
    config: AbsolutePath | None = setting(
        None, "A file of settings in place of falsify.yaml, or null for none."
    )


class StoredRun(Section):
    source: AbsolutePath | None = setting(None, "A run folder or a suite. The default is the newest run.")
    config: AbsolutePath | None = setting(None, "A file of settings to use, or null for the stored ones.")
    out: AbsolutePath | None = setting(None, OUT)


class CompareOptions(Section):
    source: _Folders = setting(
        None, "Folders with runs at any depth. The default is the newest run or sweep."
    )
    out: AbsolutePath | None = setting(None, OUT)


class LapOptions(Section):
    laps: int = setting(1, "How many to drive. All but the first start at speed.", ge=1, le=20)


class SuiteOptions(Section):
    count: int = setting(
        50, "The most failures to keep: the worst, then those least like it.", ge=1, le=10_000
    )
    passes: int | None = setting(
        None, "The most narrow passes to keep beside them. The default is half of count.", ge=0, le=10_000
    )
    ids: Ids = setting(None, "Keep just these scenarios, passes included, such as [12,40].")
    probes: int = setting(
        8, "Simulations of each with its last bits changed, to find marginal ones.", ge=1, le=100
    )


class ReplayOptions(Section):
    ids: Ids = setting(None, "Replay only these scenarios, passes included, such as [12,40].")
    baseline: AbsolutePath | None = setting(
        None, "An earlier replay.csv, to tell new failures from known ones."
    )
    fail_on: Literal["any", "new"] = setting(
        "any", "Fail on any failure, or on those new since the baseline."
    )
    marginal: Literal["count", "skip"] = setting(
        "count", "With skip, failures within rounding never fail it."
    )
    trials: int = setting(60, "The passes needed of a system that does not repeat itself.", ge=2, le=100_000)
    seeds: int | None = setting(
        None,
        "Fresh seeds that a failure must pass too, if seeds matter. The default is up to 60.",
        ge=0,
        le=100_000,
    )
    input: dict[str, Any] | None = setting(
        None, "What if: input.NAME=VALUE also simulates each scenario with that input changed."
    )
    noise_seed: StrictInt | None = setting(None, "What if: the same with this seed.", ge=0, lt=2**32)
    trace: bool = setting(False, "Write each scenario's trace and picture, as a what-if does.")

    @property
    def traced(self) -> bool:
        return self.trace or bool(self.input) or self.noise_seed is not None

    @model_validator(mode="after")
    def _has_baseline(self) -> Self:
        if self.fail_on == "new" and not self.baseline:
            raise ValueError("fail_on=new needs baseline=FILE, the replay.csv of an earlier replay")
        return self


class RepairOptions(Section):
    tune: Any = setting(
        None, "tune.NAME=[LOW,HIGH], or a list of names. The default is the controller's gains."
    )
    keep: dict[str, Any] | None = setting(None, "How far nominal performance may move, as in keep.speed=-5%.")
    rounds: int = setting(3, "Of tuning and searching again.", ge=1, le=100)
    effort: int | None = setting(
        None,
        "Simulations for tuning in each round. The default is 10 times the budget, or more.",
        ge=200,
        le=10**7,
    )
    fresh: int | None = setting(
        None, "Draws that compare before and after. The default is a fifth of the effort.", ge=10, le=10**6
    )


class _OfAStudy(Section):
    out: AbsolutePath = setting("study", "The study's folder.")


class AskOptions(_OfAStudy):
    count: int = setting(1, "The trials to ask for.", ge=1, le=100_000)


class TellOptions(_OfAStudy):
    id: StrictInt | None = setting(None, "The trial, as `falsify ask` gave it.")
    input: dict[str, Any] | None = setting(
        None, "In place of `id`: input.NAME=VALUE for a scenario of your own."
    )
    cost: Annotated[float, Field(strict=True, allow_inf_nan=True)] | None = setting(
        None, "Its cost, which is above the threshold for a failure."
    )
    log: AbsolutePath | None = setting(
        None, "A table or a bag with its signals, or a program's output as FILE.json."
    )
    error: str | None = setting(None, "Why its simulation broke.", min_length=1, coerce_numbers_to_str=True)
    give_up: bool = setting(False, "It will not be run.")

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if (self.id is None) == (not self.input) or (self.give_up and self.input):
            raise ValueError("name a trial with id=N, or give each input of a scenario as input.NAME=VALUE")
        if sum(value is not None for value in (self.cost, self.log, self.error)) + self.give_up != 1:
            raise ValueError("give one of cost=NUMBER, log=FILE, error=TEXT and give_up=true")
        return self


class StudyOptions(_OfAStudy):
    gate: bool = setting(False, "Exit with status 1 on a failure, and 3 if a trial has no verdict.")


OPTIONS: dict[str, type[Section]] = {
    "compare": CompareOptions,
    "init": InitOptions,
    "lap": LapOptions,
    "suite": SuiteOptions,
    "replay": ReplayOptions,
    "repair": RepairOptions,
    "explain": ExplainOptions,
    "diff": DiffOptions,
    "check": CheckOptions,
    "ask": AskOptions,
    "tell": TellOptions,
    "study": StudyOptions,
    "deploy": Request,
    "drive": DriveOptions,
    "score": ScoreOptions,
}


def sections(command: str) -> list[type[Section]]:
    """All that the command can be given, but for the options of the groups."""
    if command in SEARCHES:
        return [ConfigFile, Settings]
    if command in ("check", "lap"):
        return [ConfigFile, OPTIONS[command], Settings]
    return [StoredRun, OPTIONS[command], Settings] if command in OF_A_RUN else [OPTIONS[command]]
