"""Problems that a sweep's jobs share, so that a process builds and compiles each once."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

from falsify.core.problem import Problem
from falsify.core.section import Plugin
from falsify.core.settings import Settings

MOST_PROBLEMS = 4
_current: ContextVar[dict[str, Problem] | None] = ContextVar("problems", default=None)


@contextmanager
def sharing(sweep: Hashable) -> Iterator[None]:
    """Outside this, nothing is shared: a notebook must see each edit of the user's code."""
    token = _current.set(_problems(sweep))
    try:
        yield
    finally:
        _current.reset(token)


@lru_cache(maxsize=1)
def _problems(sweep: Hashable) -> dict[str, Problem]:
    """A launcher's process may serve many jobs, and then another sweep."""
    return {}


def take(settings: Settings, digests: dict[str, str]) -> Problem | None:
    return (_current.get() or {}).get(_key(settings, digests))


def put(settings: Settings, digests: dict[str, str], problem: Problem) -> None:
    """The user's code is loaded anew for each job, since it may keep state. A compiled controller keeps none."""
    compiled = settings.controller and problem.system.differentiable
    own_code = (problem.system.runs_user_code and not compiled) or isinstance(settings.prior, Plugin)
    if (problems := _current.get()) is not None and not own_code:
        problems[_key(settings, digests)] = problem
        if len(problems) > MOST_PROBLEMS:
            del problems[next(iter(problems))]


def _key(settings: Settings, digests: dict[str, str]) -> str:
    search = {"sampler", "seed", "analysis", "stop_after", "gate", "out"}
    return repr((settings.model_dump(exclude=search), digests))
