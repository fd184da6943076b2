"""Problems that a sweep's jobs share, so that a process builds and compiles each once."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from falsify.core.problem import Problem
from falsify.core.settings import Settings

MOST_PROBLEMS = 4
Shelf = dict[str, Problem]
_current: ContextVar[Shelf | None] = ContextVar("shelf", default=None)


@contextmanager
def sharing(shelf: Shelf) -> Iterator[None]:
    """Outside this, nothing is shared: a notebook must see each edit of the user's code."""
    token = _current.set(shelf)
    try:
        yield
    finally:
        _current.reset(token)


def take(settings: Settings, digests: dict[str, str]) -> Problem | None:
    return (_current.get() or {}).get(_key(settings, digests))


def put(settings: Settings, digests: dict[str, str], problem: Problem) -> None:
    """Python controllers and black boxes are loaded anew for each job, since they may keep state."""
    own_code = hasattr(settings.system, "isolate") or getattr(settings.controller, "backend", "") == "python"
    if (shelf := _current.get()) is not None and not own_code:
        shelf[_key(settings, digests)] = problem
        if len(shelf) > MOST_PROBLEMS:
            del shelf[next(iter(shelf))]


def _key(settings: Settings, digests: dict[str, str]) -> str:
    search = {"sampler", "seed", "analysis", "stop_after", "gate", "out"}
    return repr((settings.model_dump(exclude=search), digests))
