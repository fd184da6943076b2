"""Nominal performance: how far its measures may move, and how far they did."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations

_ALLOWANCE = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)(%?)")


class Allowance(NamedTuple):
    """The most that a measure's mean may rise or, if negative, fall. The other way it is free."""

    amount: float
    percent: bool

    def __str__(self) -> str:
        return f"{self.amount:+g}{'%' if self.percent else ''}"

    def used(self, before: Array, after: Array, errors: float = 0.0) -> float:
        """The share of it that the change in these scenarios takes, with so many standard errors on top."""
        change = np.sign(self.amount) * (after - before)
        if not len(change) or not np.isfinite(change).all():
            return np.inf
        room = abs(self.amount) * (abs(before.mean()) / 100 if self.percent else 1)
        worse = change.mean() + errors * change.std() / np.sqrt(len(change))
        if not room:
            return np.inf if worse > 0 else 0.0
        return float(worse / room)


def measured(evaluations: Evaluations, name: str) -> Array:
    return np.asarray(evaluations.details[name], dtype=float)


def read_allowances(usual: Mapping[str, str], asked: Mapping[str, Any]) -> dict[str, Allowance]:
    allowances = {}
    for name, text in {**usual, **asked}.items():
        if text is None and name in usual:
            continue
        found = _ALLOWANCE.fullmatch(str(text))
        if not found or not 0 < abs(float(found[1])) < np.inf:
            raise InputError(
                f"keep.{name}={text}: say how far it may rise, as in keep.{name}=+10%, or fall, as in "
                f"keep.{name}=-5%. Without the % it is in the measure's own units. It cannot be 0."
            )
        allowances[name] = Allowance(float(found[1]), bool(found[2]))
    return allowances
