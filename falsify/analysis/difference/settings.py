"""The settings of `falsify diff`."""

from pydantic import NonNegativeInt

from falsify.core.section import AbsolutePath, Section, setting
from falsify.core.settings import OUT

_VERSION = "a project's folder, a file of settings or a run. The default is this project."


class DiffOptions(Section):
    old: str | None = setting(None, f"The version to compare with: {_VERSION}")
    new: str | None = setting(None, "The version to judge. old.KEY=VALUE and new.KEY=VALUE change only one.")
    budget: int = setting(500, "The scenarios, each of which is run on both.", ge=1, le=1_000_000)
    seed: NonNegativeInt = setting(0, "The same versions and seed give the same results.")
    out: AbsolutePath | None = setting(None, OUT)
