"""The base of all settings. A setting's type, range, default and help text are written once, in its class."""

import pkgutil
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from falsify.core.errors import InputError
from falsify.core.nested import MISSING, replaced
from falsify.core.reference import Reference

LONGEST_SHOWN = 200  # The characters of a wrong value that a message repeats.
REQUIRED = ...
"""In place of the default of a setting that has none."""

AbsolutePath = Annotated[
    Path,
    BeforeValidator(lambda value: str(value) if type(value) is int else value),
    AfterValidator(lambda path: path.expanduser().absolute()),
]
"""A path that means the same when a stored config is read from another folder."""


def _split(command: Any) -> Any:
    if isinstance(command, list):
        return [str(word) if type(word) in (int, float) else word for word in command]
    return shlex.split(command) if isinstance(command, str) else command


Command = Annotated[list[str], Field(min_length=1), BeforeValidator(_split)]
"""A program and its arguments, as a list or as one text."""


def setting(default: Any, help: str, **constraints: Any) -> Any:
    """`--help` and the manual's reference are made from these."""
    return Field(default, description=help, **constraints)


class Section(BaseModel):
    """Checked settings: an unknown key, a NaN or a value out of range is refused.

    Modules of settings import neither JAX nor SciPy, so that help and refusals are quick.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True
    )

    @classmethod
    def described(cls, *prefix: str) -> Iterator[tuple[str, Any, str]]:
        """Each setting's dotted key, default and help text."""
        for name, field in cls.model_fields.items():
            if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
                yield from field.annotation.described(*prefix, name)
            elif field.description:
                default = MISSING if field.is_required() else field.get_default()
                yield ".".join((*prefix, name)), default, field.description

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """As a file of settings would hold them."""
        return replaced({}, {tuple(key.split(".")): default for key, default, _ in cls.described()})


class Choice(Section):
    """The settings of one option of a group, such as `sampler=ula2`."""

    name: str
    factory: ClassVar[str]
    """`module:name` of what makes the option from these settings. It is imported only then."""
    tuned_only_by_name: ClassVar[tuple[str, ...]] = ()
    """The settings that `repair` leaves alone unless asked: the driver, the hardware or the world decides them."""
    former_defaults: ClassVar[Mapping[str, Any]] = {}
    """Those of an earlier release, whose runs may resume with today's, since no scenario's result changes."""

    def former_defaults_of(self, stored: Mapping[str, Any]) -> Mapping[str, Any]:
        """Empty unless the `stored` settings are an earlier release's. In today's, such a value was chosen."""
        return self.former_defaults if dict(self).keys() - stored.keys() else {}

    @property
    def label(self) -> str:
        """What results call the option."""
        return self.name

    def files_beside(self, name: str) -> list[Path]:
        """Those that are read with the file that this setting names, though no setting names them."""
        return []

    def build(self, *arguments: Any) -> Any:
        return pkgutil.resolve_name(self.factory)(self, *arguments)


class SystemChoice(Choice):
    """A system also says which other options fit it. The first of each is the default."""

    controllers: ClassVar[tuple[str, ...]] = ()
    priors: ClassVar[Mapping[str, tuple[str, ...]]]
    """By kind of EV."""
    run_defaults: ClassVar[Mapping[str, Any]] = {}
    """Its own defaults for settings outside `system`, such as the budget."""
    disturbable: ClassVar[Mapping[str, Any]] = {}
    """The `Kind` of each of the top-level `disturbances` that it applies, by name."""
    exporter: ClassVar[str | None] = None
    """The module that turns its scenarios into exports, if they can be."""

    def as_found(self, stored: Mapping[str, Any], facts: Mapping[str, Any]) -> "SystemChoice":
        """For stored scenarios: what these settings leave open is as it was when the scenarios were found.

        `stored` is the `system` of their config, and `facts` that of their summary. A suite has no facts.
        """
        return self


class Plugin(Choice):
    """A class of the user's, from a file or an installed package."""

    name: str = "custom"
    source: Reference = setting(REQUIRED, "The class, as FILE.py:NAME or package.module:NAME.")
    params: dict[str, Any] = setting({}, "Keyword arguments for the class.")

    @property
    def label(self) -> str:
        return self.source.rpartition(":")[2]


Checked = TypeVar("Checked", bound=Section)


def check(
    model: type[Checked],
    values: Any,
    prefix: str = "",
    objects: Mapping[str, Any] | None = None,
) -> Checked:
    """`objects` are the Python objects that references among the values stand for."""
    try:
        return model.model_validate(values, context=objects)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in (prefix, *first["loc"]) if part != "")
        reason = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if first["type"] == "extra_forbidden":
            option = f" These are for {prefix}={values['name']}." if issubclass(model, Choice) else ""
            raise InputError(f"Unknown key '{key}'. Known: {', '.join(model.defaults())}.{option}") from error
        value = "" if isinstance(first["input"], dict) else f"={first['input']!r}"
        value = value if len(value) <= LONGEST_SHOWN else f"{value[:LONGEST_SHOWN]}..."
        raise InputError(f"{key}{value}: {reason.rstrip('.')}.".removeprefix(": ")) from error


def damaged(path: Path, error: ValidationError) -> InputError:
    """For a file of ours that no longer fits its model."""
    first = error.errors()[0]
    place = f" at {'.'.join(map(str, first['loc']))}" if first["loc"] else ""
    return InputError(f"{path} is damaged{place}: {first['msg']}.")
