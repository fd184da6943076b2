"""The settings of `falsify diff`."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import NonNegativeInt

from falsify.core.errors import InputError
from falsify.core.section import AbsolutePath, Section, setting
from falsify.core.settings import OUT

SIDES = ("old", "new")
_VERSION = "a project's folder, a file of settings or a run. The default is this project."


class DiffOptions(Section):
    old: str | None = setting(None, f"The version to compare with: {_VERSION}")
    new: str | None = setting(None, "The version to judge. old.KEY=VALUE and new.KEY=VALUE change only one.")
    budget: int = setting(500, "The scenarios, each of which is run on both.", ge=1, le=1_000_000)
    seed: NonNegativeInt = setting(0, "The same versions and seed give the same results.")
    out: AbsolutePath | None = setting(None, OUT)


@contextmanager
def naming(side: str) -> Iterator[None]:
    """Bad input meanwhile is said to be that version's."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In the {side} version: {error}") from error
