"""The base of every config section. Defaults live in `conf/`; types and ranges live in these classes."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Checked settings: an unknown key, a NaN or a value out of range is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Choice(Section):
    """The settings of one option of a config group. `name` is also the name of its module."""

    name: str
