"""`system.requirements`: named formulas, as every system takes them."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, Field

MAX_REQUIREMENTS = 200


def _named(value: Any) -> Any:
    if isinstance(value, str | list):
        value = {f"R{i}": text for i, text in enumerate([value] if isinstance(value, str) else value, 1)}
    for name in value if isinstance(value, dict) else ():
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w -]{0,79}", name):
            raise ValueError(f"the name {name!r} must be text of up to 80 letters, digits, spaces, _ and -")
    return value


Requirements = Annotated[
    dict[str, str], Field(min_length=1, max_length=MAX_REQUIREMENTS), BeforeValidator(_named)
]

BuiltInRequirements = Annotated[dict[str, str | None], Field(max_length=MAX_REQUIREMENTS)]
"""Of a system that has requirements of its own. A null removes one. Annotate it with `over_defaults`.

The settings in an export, from which only the controller is built, may have none.
"""


@cache
def defaults_of(system: str) -> dict[str, str]:
    text = (files("falsify.conf") / "system" / f"{system}.yaml").read_text(encoding="utf-8")
    return dict(yaml.safe_load(text)["system"]["requirements"])


def over_defaults(system: str) -> BeforeValidator:
    """A default that was replaced is stored as null, or reading the config back would restore it."""

    def complete(value: Any) -> Any:
        names = list(defaults_of(system))
        if not isinstance(value := _named({} if value is None else value), dict):
            return value
        for name in value.keys() - names:
            if value[name] is None:
                raise ValueError(
                    f"there is no requirement '{name}' to remove; the defaults are {', '.join(names)}"
                )
        if all(text is None for text in value.values()):
            raise ValueError("at least one requirement must remain")
        return dict.fromkeys(names) | value

    return BeforeValidator(complete)


def in_force(requirements: Mapping[str, str | None]) -> dict[str, str]:
    return {name: text for name, text in requirements.items() if text is not None}
