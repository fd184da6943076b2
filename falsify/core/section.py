"""The base of every config section. Defaults live in `conf/`; types and ranges live in these classes."""

import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from falsify.core.errors import InputError

AbsolutePath = Annotated[
    Path,
    BeforeValidator(lambda value: str(value) if type(value) is int else value),
    AfterValidator(lambda path: path.expanduser().absolute()),
]
"""A path that means the same when a stored config is read from another folder."""


class Section(BaseModel):
    """Checked settings: an unknown key, a NaN or a value out of range is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Choice(Section):
    """The settings of one option of a config group. `name` is also the name of its module."""

    name: str

    def build(self, *arguments: Any) -> Any:
        """Call the `build` function of the option's module with these settings."""
        return sys.modules[type(self).__module__].build(self, *arguments)


def damaged(path: Path, error: ValidationError) -> InputError:
    """For a file of ours that no longer fits its model."""
    first = error.errors()[0]
    place = f" at {'.'.join(map(str, first['loc']))}" if first["loc"] else ""
    return InputError(f"{path} is damaged{place}: {first['msg']}.")
