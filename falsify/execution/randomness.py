"""The global random generators that users' code may draw from: Python's, NumPy's and PyTorch's."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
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
    seed_generators(seed)
    if _torch():
        return function(*arguments)
    sys.meta_path.insert(0, finder := _SeedOnImport(seed))
    try:
        return function(*arguments)
    finally:
        sys.meta_path.remove(finder)


class _SeedOnImport(SourceFileLoader):
    """An import hook that seeds PyTorch as soon as it is loaded.

    PyTorch starts from a random seed, and code may draw a network's weights right after importing it. Importing it
    beforehand would cost seconds in every worker of everyone who merely has it installed.
    """

    def __init__(self, seed: int) -> None:
        self.name, self._seed = "torch", seed

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == self.name else None
        if spec and spec.origin:
            spec.loader, self.path = self, spec.origin
        return spec

    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        module.manual_seed(self._seed)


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
