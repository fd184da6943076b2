"""`system.requirements`: named formulas, as every system takes them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from falsify.core.section import Choice, setting

MAX_REQUIREMENTS = 200


def _named(value: Any) -> Any:
    if isinstance(value, str | list):
        return {f"R{i}": text for i, text in enumerate([value] if isinstance(value, str) else value, 1)}
    if isinstance(value, dict):
        for name in value:
            if not isinstance(name, str) or not re.fullmatch(r"\w[\w -]{0,79}", name):
                raise ValueError(
                    f"the name {name!r} must be text of up to 80 letters, digits, spaces, _ and -"
                )
    return value


Requirements = Annotated[
    dict[str, str], Field(min_length=1, max_length=MAX_REQUIREMENTS), BeforeValidator(_named)
]

BuiltInRequirements = dict[str, str | None]
"""Of a system that has requirements of its own. A null removes one."""


def requirements_over(**defaults: str) -> Any:
    """The setting of a built-in system, with these default requirements."""

    def complete(value: Any) -> Any:
        """A default that was replaced is stored as null, or reading the config back would restore it."""
        if not isinstance(value := _named({} if value is None else value), dict):
            return value
        for name in value.keys() - defaults.keys():
            if value[name] is None:
                raise ValueError(
                    f"there is no requirement '{name}' to remove; the defaults are {', '.join(defaults)}"
                )
        if all(text is None for text in value.values()):
            raise ValueError("at least one requirement must remain")
        return dict.fromkeys(defaults) | value

    field = setting(
        defaults, "NAME=FORMULA adds one, and NAME=null removes one.", max_length=MAX_REQUIREMENTS
    )
    field.metadata.append(BeforeValidator(complete))
    return field


def defaults_of(system: Choice) -> dict[str, str]:
    return dict(type(system).model_fields["requirements"].default)


def in_force(requirements: Mapping[str, str | None]) -> dict[str, str]:
    return {name: text for name, text in requirements.items() if text is not None}
