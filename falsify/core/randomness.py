"""The global random generators that users' code may draw from: Python's, NumPy's and PyTorch's."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

Returned = TypeVar("Returned")


def seed_generators(seed: int) -> None:
    """PyTorch is seeded only if the user's code has imported it."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := _torch():
        torch.manual_seed(seed)


def seeded(seed: int, function: Callable[..., Returned], *arguments: Any) -> Returned:
    """Call the function so that it repeats itself in any process and in any order."""
    torch = _torch()
    seed_generators(seed)
    result = function(*arguments)
    if _torch() is not torch:  # It imported PyTorch only just now, and so drew from it unseeded.
        return seeded(seed, function, *arguments)
    return result


def drew_since_seeding(seed: int) -> bool:
    """Whether any generator has been drawn from since it was given this seed."""
    draws = _draw()
    seed_generators(seed)
    return draws != _draw()


@contextmanager
def generators_kept() -> Iterator[None]:
    """Leaves a caller's generators as they were."""
    python, numpy, torch = random.getstate(), np.random.get_state(), _torch()  # noqa: NPY002
    state = torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        if torch:
            torch.set_rng_state(state)


def _draw() -> list[float]:
    torch = _torch()
    return [random.random(), np.random.random(), *([torch.rand(()).item()] if torch else [])]  # noqa: NPY002


def _torch() -> Any:
    return sys.modules.get("torch")
