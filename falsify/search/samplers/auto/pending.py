"""Matching results to proposals by their latent points, so that they may come in any order."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import numpy as np

from falsify.core.arrays import Array

T = TypeVar("T")


def keys(rows: Array) -> list[bytes]:
    return [row.tobytes() for row in rows.astype(float, copy=False)]


class Pending(Generic[T]):
    """A note on each proposed point, kept until its result comes."""

    def __init__(self) -> None:
        self._notes: dict[bytes, T] = {}

    def add(self, latent: Array, notes: Iterable[T]) -> None:
        self._notes.update(zip(keys(latent), notes, strict=True))

    def points(self, dim: int) -> Array:
        """Those whose results are due, oldest first."""
        return np.frombuffer(b"".join(self._notes)).reshape(-1, dim)

    def notes(self) -> list[T]:
        return list(self._notes.values())

    def take(self, latent: Array) -> dict[int, T]:
        """The notes by row, for those rows that were proposed."""
        return {row: self._notes.pop(key) for row, key in enumerate(keys(latent)) if key in self._notes}
